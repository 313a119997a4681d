"""The stages as Kubeflow Pipelines components. `make components` writes them to components/."""

import sys
from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from resladder.engines.kfp.kinds import KINDS
from resladder.engines.launch import Target
from resladder.engines.pods import COMMAND

_ROLES = {"dataset": dsl.Dataset, "model": dsl.Model}
_EXECUTOR_INPUT = ["--kubeflow", dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]


def stage_component(kind: str, image: str) -> Any:
    """The component of one kind of stage. All take the same four parameters."""
    about = KINDS[kind]

    def arguments(given: dict[str, Any]) -> list[Any]:
        # The task reads `stage`, `spec` and `source` from the executor input. They may be left
        # to their defaults, and KFP 2.17 fails on a placeholder for a parameter that was.
        where = ["--store", given["store"], "--run", given["run"], "--kind", kind]
        return ["task", "stage", *where, "--result", given["result"].path, *_EXECUTOR_INPUT]

    roles = (*about.needed, *about.optional)
    types = dict.fromkeys(["store", "run", "stage", "spec"], str) | {
        **({"source": str} if kind == "dataset" else {}),
        **{role: dsl.Input[_ROLES.get(role, dsl.Artifact)] for role in roles},
        "result": dsl.Output[getattr(dsl, about.result)],
        "metrics": dsl.Output[dsl.Metrics],
    }
    defaults = {"spec": "{}", "source": "", **dict.fromkeys(roles)}
    defaults |= {"stage": kind} if about.is_single else {}
    return _component(kind, about.description, image, arguments, types, defaults)


def open_component(image: str, fixed: list[str]) -> Any:
    def arguments(given: dict[str, Any]) -> list[Any]:
        return [*fixed, "--handle", given["uid"], "--uid", given["uid"], "--out", given["run"]]

    types = {"uid": str, "run": dsl.OutputPath(str)}
    return _component("open_run", "Records the run, and gives its name.", image, arguments, types)


def close_component(image: str, fixed: list[str]) -> Any:
    def arguments(given: dict[str, Any]) -> list[Any]:
        return [*fixed, "--handle", given["uid"], "--uid", given["uid"]]

    about = "Records the failure of a run that ended before its stages did."
    return _component("close_run", about, image, arguments, {"uid": str})


def gate_component(image: str, fixed: list[str], with_gpus: list[str]) -> Any:
    """It gives the tasks that are `left`, and what each task in `with_gpus` needs of a node."""

    def arguments(given: dict[str, Any]) -> list[Any]:
        return [*fixed, "--run", given["run"], "--out", given["left"], *_EXECUTOR_INPUT]

    types = {"run": str, "left": dsl.OutputPath(str)}
    for task in with_gpus:
        types[need("gpus", task)] = dsl.OutputPath(str)
        types[need("nodes", task)] = dsl.OutputPath(dict)
    about = "Records the stages that are reused or skipped."
    return _component("reuse", about, image, arguments, types)


def need(what: str, task: str) -> str:
    """The name of a gate's output."""
    return f"{what}_{task}".replace("-", "_")


def node_component(image: str) -> Any:
    def arguments(given: dict[str, Any]) -> list[Any]:
        return ["task", "stage", *(word for k, v in given.items() for word in (f"--{k}", v))]

    types = dict.fromkeys(["store", "run", "stage"], str)
    about = "Joins a train stage as one of its further nodes."
    return _component("node", about, image, arguments, types)


def check_component(image: str, fixed: list[str]) -> Any:
    return _component("check", "Fails if this run is a regression.", image, lambda _: fixed, {})


def _component(
    name: str,
    description: str,
    image: str,
    arguments: Callable[[dict[str, Any]], list[Any]],
    types: dict[str, Any],
    defaults: dict[str, Any] | None = None,
) -> Any:
    """`types` declares the inputs and outputs. `arguments` is given a placeholder for each."""

    def container(*placeholders: Any) -> dsl.ContainerSpec:
        given = dict(zip(types, placeholders, strict=True))
        return dsl.ContainerSpec(image=image, command=COMMAND, args=list(arguments(given)))

    declared = [
        Parameter(key, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for key, kind in types.items()
        for default in [(defaults or {}).get(key, Parameter.empty)]
    ]
    container.__name__, container.__doc__ = name, description
    container.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    return dsl.container_component(container)


def write_components(folder: Path) -> None:
    for kind in KINDS:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        component = stage_component(kind, Target().image(kind))
        compiler.Compiler().compile(component, str(folder / kind / "component.yaml"))


if __name__ == "__main__":
    write_components(Path(sys.argv[1]))
