"""Argo's messages about failed tasks, in our own words. Pods use this, and have no Hera."""

import json
import re

from resladder.engines import problems
from resladder.engines.pods import FINAL
from resladder.errors import BadInput, RunFailed
from resladder.store.records import PAST_DEADLINE

RETRY_EXPRESSION = (
    f'lastRetry.exitCode not in ["{BadInput.exit_status}", "{RunFailed.exit_status}"]'
    f' && !(lastRetry.message matches "OOMKilled|is invalid|{FINAL}")'
)
"""Whether another try could do better. KFP hides a task's exit status, but not its last message."""
_INITLESS = (
    "Argo's controller has initlessPod on, so its pods have other containers than this Workflow "
    "expects. Start the run with --set cluster.argo_initless=true"
)
_CAUSES = {
    "OOMKilled": problems.OUT_OF_MEMORY,
    "|".join(problems.DISK_SIGNS): problems.OUT_OF_DISK,
    "Step exceeded its deadline|workflow deadline": PAST_DEADLINE,
    "longer than the specified deadline|^timeout$|[mM]ax duration limit": problems.TIMED_OUT,
    r"pod deleted|exit code 143|node was low on": problems.LOST,
    r"is invalid: .*initContainers\[\d+\]\.image: Required": _INITLESS,
}


def explained(message: str) -> str:
    known = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, message))
    return next(known, f"Argo says: {message}")


def failure_causes(text: str) -> dict[str, str]:
    """Why each failed task's last try ended, from {{workflow.failures}}: a quoted JSON list."""
    nodes = json.loads(json.loads(text)) or []
    causes: dict[str, str] = {}
    # A try is named TASK(N), and says more than the task, which says only that it gave up.
    for node in sorted(nodes, key=lambda n: (n["displayName"][-1] == ")", n["finishedAt"] or "")):
        is_ours = not re.fullmatch(r"stages|part-\d+|alarm", node["templateName"])
        if node["message"] and is_ours:
            causes[node["displayName"].partition("(")[0]] = explained(node["message"])
    return causes
