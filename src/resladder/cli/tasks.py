"""What runs inside pods. Names and addresses arrive percent-encoded.

Documents and schedules outlive the release that compiled them, so no option here may be dropped.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

from typer import Option, Typer

from resladder.cli import output
from resladder.errors import ResladderError, RunFailed

if TYPE_CHECKING:
    from resladder.store import Store
    from resladder.store.records import Run

app = Typer(help="The commands that engines run in pods.")
Text = Annotated[str, Option(parser=unquote, metavar="TEXT")]
Plain = Annotated[str, Option()]
Request = Annotated[str, Option("--request", "--opening", help="A run to record, as JSON.")]


@app.callback()
def prepare() -> None:
    from resladder.engines import in_pod
    from resladder.engines.kfp.cluster_side import PID_FILE, SETS_RETRY_POLICY, set_retry_policy

    in_pod.adopt_own_settings()
    if "KFP_POD_NAME" in os.environ:
        PID_FILE.write_text(str(os.getpid()))
    if os.environ.get(SETS_RETRY_POLICY):
        try:
            set_retry_policy()
        except ResladderError as error:
            output.warn([f"KFP may not retry a stage whose pod is evicted: {error}"])


@app.command()
def stage(
    store: Text,
    run: Text,
    stage: Text = "",
    kind: str = "",
    spec: str = "",
    source: Text = "",
    result: Path | None = None,
    kubeflow: str | None = None,
) -> None:
    """Run one stage of a recorded run. The last five options are for KFP's components."""
    from resladder.cli.progress import show_stages
    from resladder.engines import in_pod
    from resladder.engines.kfp.task import KubeflowTask
    from resladder.store import Store

    opened = Store(store)
    task = KubeflowTask(json.loads(kubeflow)) if kubeflow else None
    if task:
        stage = stage or unquote(task.parameter("stage")) or kind
    if in_pod.is_spare(opened, run, stage):
        return
    with in_pod.final_failures(), show_stages() as observe:
        if task:
            recorded, planned = task.stage(opened, run, stage, kind, spec, source)
        else:
            recorded, planned = in_pod.planned_stage(opened, run, stage)
        record = in_pod.carry_out(opened, recorded, planned, observe)
    if task and result:
        task.publish(opened, run, record, result)


@app.command()
def reuse(
    store: Text, run: Text, image: Text, out: Path | None = None, kubeflow: str | None = None
) -> None:
    """Record the stages that are reused or skipped, and write the tasks that are left."""
    from resladder.engines import in_pod
    from resladder.engines.kfp.task import KubeflowTask
    from resladder.store import Store

    left = in_pod.pass_gate(Store(store), run, image) if run else []
    output.say(f"Left to run: {', '.join(task.name for task in left) or 'nothing'}")
    if out:
        _write(out, ",".join(["", *(task.name for task in left), ""]))
    if kubeflow:
        KubeflowTask(json.loads(kubeflow)).publish_needs(left)


@app.command("open")
def open_(
    store: Text, request: Request, handle: Plain, uid: Plain, out: Annotated[Path, Option()]
) -> None:
    """Record a run, and write its name for the tasks that follow."""
    from resladder.engines import in_pod
    from resladder.engines.names import literal
    from resladder.store import Store

    with in_pod.final_failures():
        run = _recorded(Store(store), "", request, handle, uid)
    _write(out, literal(run.name) if run else "")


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
    if recorded := _recorded(opened, run, request, handle, uid):
        driver = Driver(opened, recorded, handle, uid, deadline, output.say)
        driver.drive()
        if driver.launch.checks_history:
            check(store, recorded.series or "")


@app.command()
def close(
    store: Text,
    handle: Plain,
    uid: Plain,
    run: Text = "",
    request: Request = "",
    deadline: int | None = None,
    elapsed: float = 0,
    argo_failures: str = "",
) -> None:
    """The exit handler: record the failure of a run that ended before its stages did."""
    from resladder.engines.argo.failures import failure_causes
    from resladder.engines.failures import record_failure
    from resladder.engines.kfp.cluster_side import examine
    from resladder.store import Store

    opened = Store(store)
    recorded = _recorded(opened, run, request, handle, uid, is_over=True)
    # A run with another handle has been submitted again since.
    if not recorded or recorded.placement.get("handle") != handle:
        return
    causes = failure_causes(argo_failures) if argo_failures else {}
    if recorded.engine == "kfp" and opened.runs.state(recorded.name).status != "succeeded":
        with suppress(ResladderError, OSError):  # Its account may not be allowed to see pods.
            causes, elapsed = examine(handle)
    reason = f"{recorded.engine} ended the run before this stage finished. See its status there"
    is_late = bool(deadline and elapsed >= deadline)
    record_failure(opened, recorded.name, causes, reason, is_late=is_late)


@app.command()
def check(store: Text, series: Text) -> None:
    """Fail if the latest scheduled run is a regression."""
    from resladder.analysis.history import regressions, runs_of
    from resladder.store import Store

    if worse := regressions(runs_of(Store(store).runs.all(), series)):
        raise RunFailed("regression: " + "; ".join(worse))
    output.say("No regression.")


def _recorded(
    store: "Store", name: str, request: str, handle: str, uid: str, *, is_over: bool = False
) -> "Run | None":
    """The named run, or the requested one, which is recorded if no earlier task has done so."""
    from resladder.engines.request import RunRequest

    run: Run | None
    if request:
        wanted = RunRequest.model_validate_json(request)
        run = wanted.find(store, uid)
        if not (run or (is_over and wanted.learning)):
            run = wanted.record(store, handle, uid)
    else:
        run = store.runs.state(name).run
    output.say(f"Run: {run.name}" if run else "There is nothing new to learn.")
    return run


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
