"""Reading {{workflow.failures}} in the exit handler, whose image has no Hera."""

import json
import re


def failure_causes(text: str) -> dict[str, str]:
    """What Argo says about each failed task's last try. It passes its JSON as a quoted string."""
    nodes = json.loads(json.loads(text)) or []
    causes: dict[str, str] = {}
    # A try is named TASK(N), and says more than the task, which says only that it gave up.
    for node in sorted(nodes, key=lambda n: (n["displayName"][-1] == ")", n["finishedAt"] or "")):
        is_dag = re.fullmatch(r"stages|part-\d+", node["templateName"])
        if node["message"] and not is_dag:
            causes[node["displayName"].partition("(")[0]] = f"Argo says: {node['message']}"
    return causes
