"""A stage's key: a digest of everything that decides its result."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata, util
from pathlib import Path

from resladder.errors import BadInput
from resladder.experiment.nets import CustomNet
from resladder.experiment.specs import DatasetSpec, LearnSpec, Spec, TrainSpec, UpscaleSpec
from resladder.store.artifacts import Artifact

PACKAGE = Path(__file__).parent.parent
_EVERY_STAGE = ("errors.py", "limits.py", "schema.py", "experiment", "stages/context.py")
_TORCH_STAGE = (
    "data",
    "models",
    "training",
    "ensemble",
    "stages/files.py",
    "stages/model_files.py",
)
CODE = {
    "dataset": ("data",),
    "train": (*_TORCH_STAGE, "stages/checkpoint.py", "stages/distributed.py"),
    "upscale": _TORCH_STAGE,
    "learn": _TORCH_STAGE,
    "evaluate": _TORCH_STAGE,
    "report": ("report", "analysis"),
}
"""What each kind runs besides its own module. A test holds this against the import graph."""
_LIBRARIES = {"dataset": ("numpy", "pillow", "lmdb"), "report": ("jinja2",)}


def stage_key(spec: Spec, inputs: Mapping[str, Artifact]) -> str:
    parts = {
        "spec": spec.model_dump(mode="json"),
        "inputs": {role: artifact.address for role, artifact in inputs.items()},
        "code": _code_digest(spec.kind),
        "own code": [_digest(_module_files(factory)) for factory in _factories(spec)],
        "libraries": libraries(spec.kind),
    }
    if isinstance(spec, DatasetSpec) and not inputs:
        from resladder.data.sources.reading import listing_digest

        parts["listing"] = listing_digest(spec.data.source)
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@cache
def libraries(kind: str) -> dict[str, str]:
    names = _LIBRARIES.get(kind, ("torch", "numpy"))
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python, **{name: metadata.version(name) for name in names}}


def code_files(kind: str) -> list[Path]:
    places = (PACKAGE / name for name in (*_EVERY_STAGE, *CODE[kind], f"stages/{kind}.py"))
    files = (file for place in places for file in (place.rglob("*") if place.is_dir() else [place]))
    return sorted(file for file in files if file.is_file() and "__pycache__" not in file.parts)


@cache
def _code_digest(kind: str) -> str:
    return _digest(code_files(kind))


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def _factories(spec: Spec) -> list[str]:
    match spec:
        case TrainSpec():
            nets = [spec.rung.net]
        case UpscaleSpec():
            nets = [spec.net]
        case LearnSpec():
            nets = [rung.net for rung in spec.rungs]
        case _:
            nets = []
    return [net.factory for net in nets if isinstance(net, CustomNet)]


def _module_files(factory: str) -> Iterator[Path]:
    """The whole package that holds a user's net, or a lone module and those beside it."""
    module = util.find_spec(factory.partition(":")[0].partition(".")[0])
    if module is None:
        raise BadInput(f"net: cannot import {factory}. Install its module, or set PYTHONPATH")
    for folder in module.submodule_search_locations or ():
        yield from sorted(Path(folder).rglob("*.py"))
    if module.origin and not module.submodule_search_locations:
        yield from sorted(Path(module.origin).parent.glob("*.py"))
