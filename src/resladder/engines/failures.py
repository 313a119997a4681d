"""Recording that an engine has given up on a run, which its pods may not have been able to do."""

from collections.abc import Mapping

from resladder.engines.names import task_name
from resladder.store import Store


def record_failure(store: Store, name: str, causes: Mapping[str, str], reason: str) -> None:
    """Mark as failed the stages that were under way, so that the run does not seem to go on.

    `causes` holds what is known about each task, and `reason` is about the run as a whole.
    """
    state = store.runs.state(name)
    if state.cancelled:
        return
    tasks = {task_name(stage): record for stage, record in state.records.items()}
    reason = next((f"{task}: {text}" for task, text in causes.items() if task not in tasks), reason)
    unfinished = [task for task, r in tasks.items() if r.status in ("pending", "running", "failed")]
    begun = [task for task in unfinished if tasks[task].status != "pending" or task in causes]
    for task in begun or unfinished[:1]:
        record, cause = tasks[task], causes.get(task)
        if record.status != "failed":
            message = cause or reason
        elif cause and cause not in record.message and not record.is_bad_input:
            message = f"{record.message} ({cause})"
        else:
            continue
        store.runs.write_stage(name, record.replace(status="failed", message=message))
