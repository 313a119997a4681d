"""Telling an earlier export, which may be replaced, from any other file."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from safetensors import safe_open

from resladder.errors import BadInput
from resladder.extras import require

_SUFFIXES = (".onnx", ".pt2", ".safetensors")
_IN_EVERY_EXPORT = {"format", "classes", "size", "channels", "fit"}


def check_replaceable(path: Path) -> None:
    """Refuse a path that is no export's name, or where an export would replace another file.

    An empty file passes, since scripts reserve a temporary name by making one.
    """
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise BadInput(f"--out must end in {', '.join(_SUFFIXES)}, not {path.name!r}")
    if suffix == ".onnx":
        require("onnx")
    for file in [path, path.with_suffix(".json")] if suffix == ".safetensors" else [path]:
        if os.path.lexists(file) and not (file.is_file() and _is_empty_or_exported(file)):
            raise BadInput(
                f"{file} would be replaced, and is not an earlier export. "
                "Move it, or give --out another name"
            )


def _is_empty_or_exported(path: Path) -> bool:
    try:
        return not path.stat().st_size or _description_in(path).keys() >= _IN_EVERY_EXPORT
    except Exception:  # Each format's reader has errors of its own for a foreign file.
        return False


def _description_in(path: Path) -> Any:
    match path.suffix.lower():
        case ".onnx":
            import onnx

            model = onnx.load(path, load_external_data=False)
            return {entry.key: entry.value for entry in model.metadata_props}
        case ".pt2":
            with zipfile.ZipFile(path) as archive:
                (name,) = (n for n in archive.namelist() if n.endswith("/description.json"))
                return json.loads(archive.read(name))
        case ".safetensors":
            with safe_open(path, "np") as tensors:
                return json.loads(tensors.metadata()["description"])
        case _:
            return json.loads(path.read_bytes())
