"""A stage's key: a digest of everything that decides its result, and of nothing else."""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from resladder.errors import BadInput
from resladder.experiment.factories import factories_in, search_also
from resladder.experiment.specs import DatasetSpec, Spec, UpscaleSpec, WeightsSpec
from resladder.runtime.code import code_digest
from resladder.runtime.digests import dataset_contents, source_digest
from resladder.runtime.user_code import read_code
from resladder.store.artifacts import Artifact, UserCode, file_digest

_LIBRARIES = {
    "dataset": ("numpy", "pillow", "pillow-heif", "scipy", "lmdb"),
    "report": ("jinja2",),
    "weights": (),
}
_INCIDENTAL = {"loop": {"checkpoint_seconds", "checkpoint_every", "memory_mb"}}
"""Settings that cannot change a result."""
_CARD = "model.json"


def stage_key(spec: Spec, inputs: Mapping[str, Artifact]) -> str:
    if isinstance(spec, WeightsSpec):
        return _digest(_weights_identity(spec))
    identities: dict[str, object] = {role: artifact.address for role, artifact in inputs.items()}
    if reads_images(spec, inputs):
        identities["dataset"] = dataset_contents(inputs["dataset"], _sizes_read(spec, inputs))
    parts = {
        "spec": spec.model_dump(mode="json", exclude=_INCIDENTAL),
        "inputs": identities,
        "code": code_digest(spec.kind),
        "user code": {factory: code.parts for factory, code in user_code(spec, inputs).items()},
        "libraries": libraries(spec, inputs),
    }
    if isinstance(spec, DatasetSpec) and not inputs:
        parts["source"] = source_digest(spec.data.source)
    return _digest(parts)


def reads_images(spec: Spec, inputs: Mapping[str, Artifact]) -> bool:
    """Such a stage depends on the dataset's pixels, and not on which artifact holds them."""
    return "dataset" in inputs and spec.kind not in ("dataset", "report")


def libraries(spec: Spec, inputs: Mapping[str, Artifact]) -> dict[str, str]:
    names = list(_LIBRARIES.get(spec.kind, ("torch", "numpy")))
    model = _model(spec, inputs)
    if any(net.family == "timm" for net in spec.nets) or (
        model and "timm" in model.manifest.libraries
    ):
        names.append("timm")
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python, **{name: version for name in names if (version := _version(name))}}


def user_code(spec: Spec, inputs: Mapping[str, Artifact]) -> dict[str, UserCode]:
    """The code of each `module:factory` net that the stage builds, or loads from its input."""
    factories = factories_in([net.model_dump() for net in spec.nets])
    if model := _model(spec, inputs):
        factories += model.manifest.user_code
    return {factory: read_code(factory) for factory in sorted(set(factories))}


def find_user_code(spec: Spec, inputs: Mapping[str, Artifact], folders: tuple[str, ...]) -> None:
    """Let Python import the stage's nets from where its run, or its input model, found them."""
    known = model.manifest.user_code if (model := _model(spec, inputs)) else {}
    factories = [*factories_in([net.model_dump() for net in spec.nets]), *known]
    search_also(factories, [*folders, *(f for code in known.values() for f in code.folders)])


def _model(spec: Spec, inputs: Mapping[str, Artifact]) -> Artifact | None:
    return None if spec.kind == "report" else inputs.get("trained") or inputs.get("model")


def _sizes_read(spec: Spec, inputs: Mapping[str, Artifact]) -> set[int] | None:
    def sizes() -> Iterator[int]:
        yield from spec.dataset_sizes or ()
        if isinstance(spec, UpscaleSpec):
            yield spec.size
        if spec.dataset_sizes is None and (model := _model(spec, inputs)):
            yield json.loads(model.read(_CARD))["blueprint"]["size"]

    return set(sizes()) or None


def _weights_identity(spec: WeightsSpec) -> dict[str, Any]:
    """No code or library is part of it, so that weights are fetched once for every machine."""
    if spec.file is None:
        return {"weights": spec.name}
    try:
        return {"weights": spec.name, "file": file_digest(Path(spec.file))}
    except OSError as error:
        raise BadInput(f"net.file: cannot read {spec.file}: {error.strerror}") from error


@cache
def _version(library: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return None


def _digest(parts: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
