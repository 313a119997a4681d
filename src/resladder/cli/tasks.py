"""What runs inside pods. Names and addresses arrive percent-encoded."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from typer import Option, Typer

from resladder.cli import output
from resladder.errors import BadInput, RunFailed

app = Typer(help="The commands that engines run in pods.")
Text = Annotated[str, Option(parser=unquote, metavar="TEXT")]
Plain = Annotated[str, Option()]


@app.command()
def stage(
    store: Text,
    run: Text,
    stage: Text,
    kind: str = "",
    spec: str = "{}",
    source: Text = "",
    result: Path | None = None,
    kubeflow: str | None = None,
) -> None:
    """Run one stage of a recorded run. The last five options are for KFP's components."""
    from resladder.cli.progress import show_stages
    from resladder.engines.kubeflow_task import KubeflowTask
    from resladder.stages.runner import run_stage
    from resladder.store import Store

    opened = Store(store)
    task = KubeflowTask(json.loads(kubeflow)) if kubeflow else None
    if task:
        recorded, planned = task.stage(opened, run, stage, _spec(spec, kind, source))
    elif (found := opened.runs.find(run)) and (
        named := [s for s in found.stages if s.name == stage]
    ):
        recorded, planned = found, named[0]
    else:
        raise BadInput(f"{opened.uri} has no run {run!r} with a stage {stage!r}")
    with show_stages() as observe:
        record = run_stage(opened, recorded, planned, observe)
    if task and result:
        task.publish(opened, run, record, result)


@app.command("open")
def open_(
    store: Text, opening: Plain, handle: Plain, uid: Plain, out: Annotated[Path, Option()]
) -> None:
    """Record a run, and write its name for the tasks that follow."""
    from resladder.engines.launch import literal
    from resladder.engines.request import Opening
    from resladder.store import Store

    run = Opening.model_validate_json(opening).record(Store(store), handle, uid)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(literal(run.name))
    output.say(f"Run: {run.name}")


@app.command()
def drive(store: Text, handle: Plain, uid: Plain, run: Text = "", opening: str = "") -> None:
    """Start a run's stages as Jobs, each when its inputs are there."""
    from resladder.engines.driver import Driver
    from resladder.engines.request import Opening
    from resladder.store import Store

    opened = Store(store)
    if opening:
        recorded = Opening.model_validate_json(opening).record(opened, handle, uid)
    else:
        recorded = opened.runs.state(run).run
    output.say(f"Run: {recorded.name}")
    Driver(opened, recorded, handle, uid, output.say).drive()
    if recorded.series:
        check(store, recorded.series)


@app.command()
def check(store: Text, series: Text) -> None:
    """Fail if the latest night is a regression."""
    from resladder.analysis.history import nights, regressions
    from resladder.store import Store

    if worse := regressions(nights(Store(store).runs.all(), series)):
        raise RunFailed("regression: " + "; ".join(worse))
    output.say("No regression.")


def _spec(text: str, kind: str, source: str) -> dict[str, Any]:
    try:
        spec = {**json.loads(text), "kind": kind}
    except (ValueError, TypeError) as error:
        raise BadInput(f"the spec is not a JSON object: {error}") from None
    return spec | ({"data": {**spec.get("data", {}), "source": source}} if source else {})
