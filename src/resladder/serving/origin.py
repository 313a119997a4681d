"""A model's place in its store: its artifact, its dataset, and the export that is kept there."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Self

from resladder.errors import DamagedArtifact
from resladder.scratch import scratch_folder
from resladder.store.artifacts import Artifact, Artifacts, Manifest, new_address

EXPORT = "model.onnx"


@dataclass(frozen=True)
class Origin:
    model: Artifact
    dataset: Artifact | None
    """None once it has been deleted, since a model does not need it."""

    @classmethod
    def find(cls, artifacts: Artifacts, address: str | None) -> Self | None:
        """The origin of an exported file, if this store has the model that the file names."""
        is_address = address and re.fullmatch(r"artifacts(/[\w-]+){3}", address)
        model = open_if_there(artifacts, address if is_address else None)
        if model is None:
            return None
        return cls(model, open_if_there(artifacts, model.manifest.inputs.get("dataset")))

    def describe(self) -> dict[str, Any]:
        """Fields of the model's card. Of the source's path, only the last part is given."""
        data = {}
        if self.dataset:
            made = self.dataset.manifest
            source = re.split(r"[/\\]", made.spec["data"]["source"].rstrip("/\\"))[-1]
            counts = {split: made.metrics.get(split, 0) for split in ("train", "val", "test")}
            data = {"source": source, **counts}
        return {"artifact": self.model.address, "licence": self._licence(), "data": data}

    def stored_export(self) -> Artifact | None:
        with scratch_folder() as scratch:
            found = Artifacts(self.model.storage).with_key("export", self._export_key)
            return next((artifact for artifact in found if artifact.is_whole(scratch)), None)

    def store_export(self, write: Callable[[Path], object]) -> Artifact:
        """Keep the file that `write` makes, as an artifact that lasts as long as the model."""
        started = perf_counter()
        with scratch_folder() as scratch:
            write(scratch / EXPORT)
            manifest = Manifest(
                spec={"kind": "export"},
                inputs={"model": self.model.address},
                run=self.model.manifest.run,
                libraries={},
                device="",
                seconds=perf_counter() - started,
                metrics={},
            )
            address = new_address("export", self._export_key)
            return Artifacts(self.model.storage).write(address, scratch, manifest)

    @property
    def _export_key(self) -> str:
        return hashlib.sha256(self.model.address.encode()).hexdigest()[:24]

    def _licence(self) -> str | None:
        """From the nearest stage that recorded one, going back to the pretrained weights."""
        artifact: Artifact | None = self.model
        while artifact and not artifact.manifest.metrics.get("licence"):
            inputs = artifact.manifest.inputs
            earlier = inputs.get("weights") or inputs.get("model")
            artifact = open_if_there(Artifacts(artifact.storage), earlier)
        return artifact.manifest.metrics["licence"] if artifact else None


def open_if_there(artifacts: Artifacts, address: str | None) -> Artifact | None:
    with suppress(DamagedArtifact):
        return artifacts.open(address) if address else None
    return None
