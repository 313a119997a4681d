"""The stages as Kubeflow Pipelines components. `make components` writes them to components/."""

import sys
from pathlib import Path
from typing import Any

from kfp import compiler, dsl
from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

from resladder.engines.launch import Target
from resladder.engines.pods import COMMAND
from resladder.experiment.plan import KINDS


def stage_component(kind: str, image: str) -> Any:
    """The component of one kind of stage. All take the same four parameters."""

    def container(store: str, run: str, result: Any) -> Any:
        # The task reads `stage`, `spec` and `source` from the executor input. They may be left
        # to their defaults, and KFP 2.17 fails on a placeholder for a parameter that was.
        arguments = ["task", "stage", "--store", store, "--run", run, "--kind", kind]
        arguments += ["--result", result.path]
        arguments += ["--kubeflow", dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]
        return dsl.ContainerSpec(image=image, command=COMMAND, args=arguments)

    def dataset(
        store: str,
        run: str,
        result: Output[Dataset],
        metrics: Output[Metrics],
        stage: str = "dataset",
        spec: str = "{}",
        source: str = "",
    ) -> Any:
        """Decodes the images at `source`, and stores them at each of the spec's sizes."""
        return container(store, run, result)

    def weights(
        store: str,
        run: str,
        stage: str,
        result: Output[Model],
        metrics: Output[Metrics],
        spec: str = "{}",
    ) -> Any:
        """Finds the pretrained weights that the spec names in the store."""
        return container(store, run, result)

    def train(
        store: str,
        run: str,
        stage: str,
        result: Output[Model],
        metrics: Output[Metrics],
        spec: str = "{}",
        dataset: Input[Dataset] = None,
        model: Input[Model] = None,
    ) -> Any:
        """Trains at one rung, from `model` or from scratch."""
        return container(store, run, result)

    def upscale(
        store: str,
        run: str,
        stage: str,
        result: Output[Model],
        metrics: Output[Metrics],
        spec: str = "{}",
        dataset: Input[Dataset] = None,
        model: Input[Model] = None,
    ) -> Any:
        """Carries a model's parameters up to the next rung."""
        return container(store, run, result)

    def timing(
        store: str,
        run: str,
        result: Output[Artifact],
        metrics: Output[Metrics],
        stage: str = "timing",
        spec: str = "{}",
        dataset: Input[Dataset] = None,
    ) -> Any:
        """Times the steps of the spec's rungs, turn about."""
        return container(store, run, result)

    def learn(
        store: str,
        run: str,
        stage: str,
        result: Output[Model],
        metrics: Output[Metrics],
        spec: str = "{}",
        dataset: Input[Dataset] = None,
        model: Input[Model] = None,
    ) -> Any:
        """Adds one batch to the ensemble in `model`, or starts one."""
        return container(store, run, result)

    def evaluate(
        store: str,
        run: str,
        stage: str,
        result: Output[Artifact],
        metrics: Output[Metrics],
        spec: str = "{}",
        dataset: Input[Dataset] = None,
        model: Input[Model] = None,
    ) -> Any:
        """Scores a model on the test split."""
        return container(store, run, result)

    def report(
        store: str,
        run: str,
        result: Output[HTML],
        metrics: Output[Metrics],
        stage: str = "report",
        spec: str = "{}",
    ) -> Any:
        """Compares the trials that the spec lists. Run it `.after` their evaluations."""
        return container(store, run, result)

    functions: list[Any] = [dataset, weights, train, upscale, timing, learn, evaluate, report]
    return _component(next(function for function in functions if function.__name__ == kind))


def open_component(image: str, arguments: list[str]) -> Any:
    def open_run(uid: str, run: dsl.OutputPath(str)) -> Any:  # type: ignore[valid-type]
        """Records the run in the store, and gives its name."""
        identity = ["--handle", uid, "--uid", uid, "--out", run]
        return dsl.ContainerSpec(image=image, command=COMMAND, args=[*arguments, *identity])

    return _component(open_run)


def close_component(image: str, arguments: list[str]) -> Any:
    def close_run(uid: str) -> Any:
        """Records the failure of a run that ended before its stages did."""
        identity = ["--handle", uid, "--uid", uid]
        return dsl.ContainerSpec(image=image, command=COMMAND, args=[*arguments, *identity])

    return _component(close_run)


def node_component(image: str) -> Any:
    def node(store: str, run: str, stage: str) -> Any:
        """Joins a train stage as one of its further nodes."""
        arguments = ["task", "stage", "--store", store, "--run", run, "--stage", stage]
        return dsl.ContainerSpec(image=image, command=COMMAND, args=arguments)

    return _component(node)


def check_component(image: str, arguments: list[str]) -> Any:
    def check() -> Any:
        """Fails if this run is a regression."""
        return dsl.ContainerSpec(image=image, command=COMMAND, args=list(arguments))

    return _component(check)


def _component(function: Any) -> Any:
    del function.__annotations__["return"]  # KFP would take it for one more output.
    return dsl.container_component(function)


def write_components(folder: Path) -> None:
    for kind in KINDS:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        component = stage_component(kind, Target().image(kind))
        compiler.Compiler().compile(component, str(folder / kind / "component.yaml"))


if __name__ == "__main__":
    write_components(Path(sys.argv[1]))
