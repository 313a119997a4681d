"""The thesis's ladder as a Kubeflow pipeline, wired by hand from components/.

    python pipeline.py    # writes pipeline.yaml

`resladder compile EXPERIMENT --engine kfp` makes such a pipeline from any experiment. Start from
this one to put the stages into a pipeline of your own.
"""

import json
from pathlib import Path

from kfp import compiler, components, dsl, kubernetes

HERE = Path(__file__).parent
S3_KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION"]
LADDER = [(8, 12, 20, 0.01), (16, 16, 4, 0.001), (32, 24, 1, 0.001)]  # px, filters, epochs, rate
BASELINE_EPOCHS = [2, 6]


def net(filters: int) -> dict[str, object]:
    """net-3, described at 8 px. Its kernels grow with the image."""
    return {"convs": [{"filters": filters, "kernel": 2}], "hidden": 512}


def rung(size: int, filters: int, epochs: int, rate: float) -> dict[str, object]:
    solver = {"rate": rate, "schedule": "linear", "warmup": 0.05}
    return {"rung": {"net": net(filters), "size": size, "epochs": epochs, "solver": solver}}


@dsl.pipeline(name="thesis-ladder")
def thesis_ladder(source: str, store: str):  # type: ignore[no-untyped-def]
    """Trains at 8, 16 and 32 px, and compares that with training from scratch.

    Args:
        source: The s3:// address of the labelled images.
        store: The s3:// address that takes artifacts and the run's record.
    """

    def stage(kind: str, name: str, spec: object, **inputs: object) -> dsl.PipelineTask:
        component = components.load_component_from_file(f"{HERE}/components/{kind}/component.yaml")
        # A spec travels as one JSON string, since KFP would turn its integers into floats.
        task = component(
            store=store,
            run=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
            stage=name,
            spec=json.dumps(spec),
            **inputs,
        )
        # The store reuses a stage only if its data and code are unchanged. KFP's cache cannot tell.
        task.set_display_name(name).set_caching_options(False)
        # By default KFP ends every try an hour after the first began.
        task.set_retry(3, backoff_duration="10s", backoff_max_duration="720h")
        if kind == "dataset":  # Have KFP retry both failed and lost pods, and never bad input.
            task.set_env_variable("RESLADDER_SET_RETRY_POLICY", "1")
        # Under their own names, these would also steer KFP's launcher to our store.
        keys = {key: f"RESLADDER_{key}" for key in S3_KEYS}
        return kubernetes.use_secret_as_env(task, "resladder-s3", keys, optional=True)

    sizes = [size for size, *_ in LADDER]
    dataset = stage("dataset", "dataset", {"sizes": sizes}, source=source).outputs["result"]
    trials, evaluations = [], []

    def arm(name: str, rungs: list[tuple[int, int, int, float]]) -> None:
        names: list[str] = []
        inputs = {"dataset": dataset}

        def then(kind: str, label: str, spec: object) -> dsl.PipelineTask:
            names.append(f"{kind}-{label}")
            task = stage(kind, names[-1], spec, **inputs)
            inputs["model"] = task.outputs["result"]
            return task

        for size, filters, epochs, rate in rungs:
            if names:
                then("upscale", f"{name}-{size}", {"net": net(filters), "size": size})
            then("train", f"{name}-{size}", rung(size, filters, epochs, rate))
        evaluations.append(then("evaluate", name, {}))
        trials.append({"arm": name, "kind": "ladder" if rungs[1:] else "scratch", "stages": names})

    arm("added", LADDER)
    for epochs in BASELINE_EPOCHS:
        arm(f"scratch-{epochs}", [(32, 24, epochs, 0.001)])
    stage("report", "report", {"title": "thesis-ladder", "trials": trials}).after(*evaluations)


if __name__ == "__main__":
    compiler.Compiler().compile(thesis_ladder, "pipeline.yaml")
