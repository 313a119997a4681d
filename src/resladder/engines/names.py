"""Users' text in the forms that engines accept."""

import hashlib
import re
from urllib.parse import quote


def literal(text: str) -> str:
    """Percent-encoded, so that no engine finds a template in it. Tasks decode it."""
    return quote(text, safe="/:")


def object_name(text: str, longest: int = 40) -> str:
    """A valid name in Kubernetes, Argo and KFP. Different texts give different names."""
    plain = "-".join(re.findall("[a-z0-9]+", text.lower()))
    if plain == text and len(plain) <= longest and plain[0].isalpha():
        return plain
    stem = plain if plain[:1].isalpha() else f"x-{plain}"
    return f"{stem[: longest - 9].rstrip('-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def task_name(stage: str, node: int = 0) -> str:
    """The name of the task that runs a stage, or one of its further nodes."""
    return object_name(f"{stage}/node {node}" if node else stage, 63)
