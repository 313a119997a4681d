"""Rewriting documents that earlier releases stored into today's form.

`Document.parse` calls `migrate`, so no other module needs to know an old form. A document keeps its
`format` number, and may be stored again under it, so each migration must be safe to repeat.
"""

import re
from collections.abc import Iterator
from typing import Any

Fields = dict[str, Any]

MOVED_TO_AUGMENTATION = {"flip": False, "shift": 0.0}
"""The keys that `solver` had up to format 2, with their defaults."""
_MOVED_PATH = re.compile(r"\bsolver\.(flip|shift)$")
_HOLDING_SETTINGS = ("experiment", "stages", "stage", "spec", "rungs", "sweep", "trials")


def migrate(document: Fields) -> None:
    """Change the decoded JSON of any stored document in place."""
    if document["format"] < 2:
        _list_finished_segments(document)
    if document["format"] < 3:
        for key in _HOLDING_SETTINGS:
            _move_to_augmentation(document.get(key), MOVED_TO_AUGMENTATION, MOVED_TO_AUGMENTATION)
        _rename_swept_paths(document)
        _keep_timm_features(document)


def slot_name(stored: str, format: int, optimizer: str) -> str:
    """Format 1 called a checkpoint's one optimiser slot "momentum", whatever it held."""
    return "curvature" if (format, optimizer) == (1, "levenberg-marquardt") else stored


def _list_finished_segments(checkpoint: Fields) -> None:
    """Each rung had one size, so its summary says which steps it took."""
    if {"rungs", "finished"} <= checkpoint.keys():
        done = zip(checkpoint["rungs"], checkpoint["finished"], strict=False)
        taken = [[(rung["size"], rung["solver"]["batch"], own["steps"])] for rung, own in done]
        checkpoint.setdefault("taken", taken)


def _move_to_augmentation(node: Any, solver: Fields, augmentation: Fields) -> None:
    """The solver's value applied wherever the augmentation's was off.

    Arms and rungs inherited the two separately, so the arguments carry both down to them.
    """
    if isinstance(node, dict):
        own_solver, own = (node.get(key) or {} for key in ("solver", "augmentation"))
        moved = {key: own_solver.pop(key) for key in MOVED_TO_AUGMENTATION if key in own_solver}
        solver, augmentation = solver | moved, augmentation | own
        if given := MOVED_TO_AUGMENTATION.keys() & (moved | own):
            node["augmentation"] = own | {key: augmentation[key] or solver[key] for key in given}
    for child in _children(node):
        _move_to_augmentation(child, solver, augmentation)


def _rename_swept_paths(sweep: Fields) -> None:
    for paths in _mappings([sweep.get("sweep"), sweep.get("trials")]):
        for old in [path for path in paths if _MOVED_PATH.search(path)]:
            paths[_MOVED_PATH.sub(r"augmentation.\1", old)] = paths.pop(old)


def _keep_timm_features(card: Fields) -> None:
    """A kernel head must go on reading the features that it was fitted to."""
    blueprint = card.get("blueprint", {})
    if blueprint.get("probe") and blueprint["net"]["family"] == "timm":
        blueprint["net"].setdefault("feature_version", 1)


def _mappings(node: Any) -> Iterator[Fields]:
    if isinstance(node, dict):
        yield node
    for child in _children(node):
        yield from _mappings(child)


def _children(node: Any) -> list[Any]:
    return list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []
