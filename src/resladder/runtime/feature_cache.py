"""Features that are known already, by image content, net and size.

The cache is the store's own `select` and `features` artifacts. Each names its table after the
extractor that made it, so nothing has to be indexed, and `gc` removes a table with its run.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from resladder.data.database import Description
from resladder.data.order import Integers
from resladder.errors import DamagedArtifact
from resladder.experiment.loop import Loop
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features
from resladder.runtime.code import code_digest
from resladder.runtime.context import Context
from resladder.runtime.user_code import read_code
from resladder.store.artifacts import Artifact, file_digest

_PIECE_ROWS = 8192


def table_name(extractor: Extractor, dataset: Description) -> str:
    """Covers all that decides an image's features but for its pixels' digest, and the depth."""
    net = extractor.net
    digest = hashlib.sha256()
    for name, tensor in net.state_dict().items():
        # A new head is all zeros, in a shape that depends on the classes and changes no feature.
        if tensor.any():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    settings = net.blueprint.net.model_dump(mode="json", exclude={"file"})
    code = (
        read_code(settings["factory"]).parts if "factory" in settings else code_digest("features")
    )
    versions = torch.__version__, metadata.version("timm")
    sizes = net.blueprint.size, net.blueprint.channels, max(dataset.sizes), dataset.pixel_range
    digest.update(json.dumps([settings, code, versions, sizes, extractor.bfloat16]).encode())
    return f"features-{digest.hexdigest()[:24]}.npy"


def tables_of(context: Context, stem: str) -> Features:
    """The rows of the features stages whose roles begin with `stem`."""
    roles = [role for role in context.inputs if role.startswith(stem)]
    files = ((role, name) for role in roles for name in context.inputs[role].manifest.files)
    return Features.join([Features.open(context.locate(role)(name)) for role, name in files])


class FeatureCache:
    """The rows of one table that a stage wants, and those that it adds.

    A cache that `is_fresh` takes nothing from other runs.
    """

    def __init__(
        self, context: Context, name: str, depth: int, wanted: Integers, *, is_fresh: bool = False
    ) -> None:
        self._is_fresh = is_fresh
        self._context, self._name, self._depth, self._wanted = context, name, depth, wanted
        self._parts: list[Features] = []
        self._unsaved: list[Features] = []
        self._saved_at = time.monotonic()
        for path in self._checkpointed():
            self._take(path)
        # Newest first, so that the last run usually has all that any has.
        for artifact in self._holders():
            if not self.lacks(wanted).any():
                break
            with suppress(DamagedArtifact):
                self._take(artifact.fetch(name, context.scratch / Path(artifact.address).name))

    def lacks(self, keys: Integers) -> NDArray[np.bool_]:
        known = [part.index["identity"] for part in (*self._parts, *self._unsaved)]
        return ~np.isin(keys, np.concatenate([keys[:0], *known]))

    def count(self, depth: int) -> int:
        """How many of the wanted rows it has down to a depth."""
        known = [part.index["identity"] for part in self._parts if len(part.widths) >= depth]
        return int(np.isin(self._wanted, np.concatenate([self._wanted[:0], *known])).sum())

    def add(self, batch: Features, loop: Loop) -> None:
        self._unsaved.append(batch)
        is_late = time.monotonic() - self._saved_at > loop.checkpoint_seconds
        is_full = len(self._unsaved) >= (loop.checkpoint_every or _PIECE_ROWS // len(batch))
        if is_late or is_full:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Move the new rows from memory to the store, where a restarted stage finds them."""
        if self._unsaved:
            path = self._context.scratch / f"piece-{len(self._parts)}.npy"
            Features.join(self._unsaved).save(path)
            key = f"{self._context.checkpoint}/piece-{file_digest(path)}.npy"
            self._context.store.storage.upload(key, path)
            self._parts.append(Features.open(path))
        self._unsaved, self._saved_at = [], time.monotonic()

    @contextmanager
    def saved_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:  # SIGTERM raises it too.
            self.checkpoint()
            raise

    def save(self) -> None:
        """Write the wanted rows that it has as the stage's table, and drop the checkpoint."""
        if parts := [*self._parts, *self._unsaved]:
            rows = Features.join(parts).down_to(self._depth)
            places = rows.places_of(np.unique(self._wanted))
            rows[places[places >= 0]].save(self._context.out / self._name)
        for key in self._piece_keys():
            self._context.store.storage.unlink(key)

    def _take(self, path: Path) -> None:
        rows = Features.open(path)
        if len(rows.widths) >= self._depth:
            self._parts.append(rows[np.isin(rows.index["identity"], self._wanted)])

    def _piece_keys(self) -> list[str]:
        entries = self._context.store.storage.walk(self._context.checkpoint)
        return [entry.key for entry in entries if Path(entry.key).match("piece-*.npy")]

    def _checkpointed(self) -> Iterator[Path]:
        """A piece is named by its digest. One that is damaged is extracted again."""
        for key in self._piece_keys():
            self._context.store.storage.download(
                key, path := self._context.scratch / Path(key).name
            )
            if path.stem == f"piece-{file_digest(path)}":
                yield path

    def _holders(self) -> list[Artifact]:
        store, run = self._context.store, self._context.store.runs.find(self._context.run)
        found = (
            artifact
            for kind in ("features", "select")
            for key in store.storage.folders(f"artifacts/{kind}")
            for artifact in store.artifacts.with_key(kind, key)
            if self._name in artifact.manifest.files
        )
        if self._is_fresh and run:
            found = (artifact for artifact in found if artifact.manifest.run == run.id)
        return sorted(found, key=lambda artifact: Path(artifact.address).name, reverse=True)
