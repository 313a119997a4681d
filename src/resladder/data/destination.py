"""Putting a dataset into a folder of the user's, replacing nothing but an earlier dataset."""

import json
import os
from pathlib import Path

from resladder.data.database import DESCRIPTION, NOTES, Description
from resladder.errors import BadInput
from resladder.store.artifacts import MANIFEST


def earlier_files(folder: Path) -> set[str]:
    """The files of the dataset in `folder`, which must hold one, be empty, or not exist."""
    if not folder.is_file() and not any(folder.glob("*")):
        return set()
    path = folder / DESCRIPTION
    try:
        names = Description.parse(path.read_bytes(), path).files()
    except (OSError, BadInput):
        raise BadInput(
            f"{folder} holds something other than a dataset of this release or an earlier one. "
            "Choose another folder"
        ) from None
    if (folder / MANIFEST).exists() and folder.parent.parent.match("artifacts/dataset"):
        raise BadInput(f"{folder} is an artifact that runs rely on. Choose another folder")
    return names if _are_our_notes(folder / NOTES) else names - {NOTES}


def move_into(folder: Path, built: Path, earlier: set[str]) -> None:
    """Replace the `earlier` files of `folder` with those in `built`, or change nothing."""
    names = {file.name for file in built.iterdir()}
    if foreign := sorted(name for name in names - earlier if os.path.lexists(folder / name)):
        raise BadInput(
            f"{folder / foreign[0]} would be replaced, and is not part of the dataset there. "
            "Move it, or choose another folder"
        )
    folder.mkdir(exist_ok=True)
    for name in earlier - names:
        (folder / name).unlink(missing_ok=True)
    for name in names:
        (built / name).replace(folder / name)


def _are_our_notes(path: Path) -> bool:
    """Its name is one that people give their own files, so its content must show it."""
    try:
        return {"format", "damaged", "unused"}.issubset(json.loads(path.read_bytes()).keys())
    except (OSError, ValueError, AttributeError):
        return False
