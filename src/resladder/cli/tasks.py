"""What runs inside pods. Names and addresses arrive percent-encoded.

Documents and schedules outlive the release that compiled them, so no option here may be dropped.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from typer import Option, Typer

from resladder.cli import output
from resladder.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from resladder.store import Store
    from resladder.store.records import Run

app = Typer(help="The commands that engines run in pods.")
Text = Annotated[str, Option(parser=unquote, metavar="TEXT")]
Plain = Annotated[str, Option()]
Request = Annotated[str, Option("--request", "--opening", help="A run to record, as JSON.")]


@app.command()
def stage(
    store: Text,
    run: Text,
    stage: Text = "",
    retries: Annotated[int, Option(envvar="RESLADDER_RETRIES", help="Within this pod.")] = 0,
    kind: str = "",
    spec: str = "",
    source: Text = "",
    result: Path | None = None,
    kubeflow: str | None = None,
) -> None:
    """Run one stage of a recorded run. The last five options are for KFP's components."""
    from resladder.cli.progress import show_stages
    from resladder.engines.kfp.task import KubeflowTask, with_retries
    from resladder.runtime.nodes import run_node
    from resladder.store import Store

    opened = Store(store)
    task = KubeflowTask(json.loads(kubeflow)) if kubeflow else None
    if task:
        stage = stage or unquote(task.parameter("stage")) or kind
        source = source or unquote(task.parameter("source"))
        spec = spec or task.parameter("spec") or "{}"

    def attempt() -> None:
        if task:
            recorded, planned = task.stage(opened, run, stage, _spec(spec, kind, source))
        elif (found := opened.runs.find(run)) and (
            named := [s for s in found.stages if s.name == stage]
        ):
            recorded, planned = found, named[0]
        else:
            raise BadInput(f"{opened.uri} has no run {run!r} with a stage {stage!r}")
        with show_stages() as observe:
            record = run_node(opened, recorded, planned, observe)
        if task and result:
            task.publish(opened, run, record, result)

    with_retries(attempt, retries, output.say)


@app.command("open")
def open_(
    store: Text, request: Request, handle: Plain, uid: Plain, out: Annotated[Path, Option()]
) -> None:
    """Record a run, and write its name for the tasks that follow."""
    from resladder.engines.names import literal
    from resladder.store import Store

    run = _recorded(Store(store), "", request, handle, uid)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(literal(run.name))


@app.command()
def drive(
    store: Text,
    handle: Plain,
    uid: Plain,
    run: Text = "",
    request: Request = "",
    deadline: int | None = None,
) -> None:
    """Start a run's stages as Jobs, each when its inputs are there."""
    from resladder.engines.kubernetes.driver import Driver
    from resladder.store import Store

    opened = Store(store)
    recorded = _recorded(opened, run, request, handle, uid)
    Driver(opened, recorded, handle, uid, deadline, output.say).drive()
    if recorded.series:
        check(store, recorded.series)


@app.command()
def close(
    store: Text,
    handle: Plain,
    uid: Plain,
    run: Text = "",
    request: Request = "",
    argo_failures: str = "",
) -> None:
    """The exit handler: record the failure of a run that ended before its stages did."""
    from resladder.engines.argo.failures import failure_causes
    from resladder.engines.failures import record_failure
    from resladder.store import Store

    opened = Store(store)
    recorded = _recorded(opened, run, request, handle, uid)
    if recorded.placement.get("handle") == handle:  # If not, it has been submitted again since.
        causes = failure_causes(argo_failures) if argo_failures else {}
        reason = f"{recorded.engine} ended the run before this stage finished. See its status there"
        record_failure(opened, recorded.name, causes, reason)


@app.command()
def check(store: Text, series: Text) -> None:
    """Fail if the latest scheduled run is a regression."""
    from resladder.analysis.history import regressions, runs_of
    from resladder.store import Store

    if worse := regressions(runs_of(Store(store).runs.all(), series)):
        raise RunFailed("regression: " + "; ".join(worse))
    output.say("No regression.")


def _recorded(store: "Store", name: str, request: str, handle: str, uid: str) -> "Run":
    """The named run, or the requested one, which is recorded if no earlier task has done so."""
    from resladder.engines.request import RunRequest

    if request:
        run = RunRequest.model_validate_json(request).record(store, handle, uid)
    else:
        run = store.runs.state(name).run
    output.say(f"Run: {run.name}")
    return run


def _spec(text: str, kind: str, source: str) -> dict[str, Any]:
    try:
        spec = {**json.loads(text), "kind": kind}
    except (ValueError, TypeError) as error:
        raise BadInput(f"the spec is not a JSON object: {error}") from None
    return spec | ({"data": {**spec.get("data", {}), "source": source}} if source else {})
