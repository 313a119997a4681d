"""Recording that an engine has given up on a run, which its pods may not have been able to do."""

from collections.abc import Mapping

from resladder.engines.names import task_name
from resladder.engines.problems import LOST, TIMED_OUT
from resladder.store import Store
from resladder.store.records import PAST_DEADLINE, StageRecord


def record_failure(
    store: Store, name: str, causes: Mapping[str, str], reason: str, *, is_late: bool = False
) -> None:
    """Mark as failed the stages that were under way, so that the run does not seem to go on.

    `causes` holds what is known about each task, and `reason` is about the run as a whole.
    `is_late` says that the run has passed its deadline.
    """
    state = store.runs.state(name)
    if state.cancelled:
        for record in (r for r in state.records.values() if r.status == "running"):
            store.runs.write_stage(name, record.replace(status="cancelled", message=""))
        return
    if state.status == "succeeded":
        return
    tasks = {task_name(stage): record for stage, record in state.records.items()}
    reason = next((f"{task}: {text}" for task, text in causes.items() if task not in tasks), reason)
    unfinished = [task for task, r in tasks.items() if r.status in ("pending", "running", "failed")]
    begun = [t for t in tasks if t in causes or (t in unfinished and _has_begun(tasks[t]))]
    for task in begun or unfinished[:1]:
        record, cause = tasks[task], causes.get(task, "")
        if record.status == "failed" and record.message != PAST_DEADLINE:
            continue  # The stage has said why, or an earlier observer has.
        if is_late or record.message == PAST_DEADLINE:
            is_explained = cause in ("", LOST, TIMED_OUT, PAST_DEADLINE)
            message = PAST_DEADLINE if is_explained else f"{PAST_DEADLINE} ({cause})"
        else:
            message = cause or (LOST if _has_begun(record) else reason)
        store.runs.write_stage(name, record.replace(status="failed", message=message))


def _has_begun(record: StageRecord) -> bool:
    """A stage that has lost its pod is pending again, and keeps the time of its first start."""
    return record.status != "pending" or record.started is not None
