"""A learn stage's checkpoint: the pieces of work that it has finished, as named tensors."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, frombuffer, uint8

from resladder.experiment.loop import Loop
from resladder.runtime.bundle import storable
from resladder.runtime.context import Context
from resladder.schema import Document
from resladder.store.ownership import CHECKPOINT

Piece = dict[str, Tensor]


class _Position(Document):
    pieces: int
    seconds: float


class PartialWork:
    """A stage makes its pieces in a fixed order, so one that starts again takes them from here."""

    def __init__(self, context: Context, loop: Loop) -> None:
        self._storage, self._key = context.store.storage, f"{context.checkpoint}/{CHECKPOINT}"
        self._loop = loop
        self.pieces: list[Piece] = []
        self._started = self._written = time.monotonic()
        self._read()

    @property
    def seconds(self) -> float:
        """With those that the resumed pieces took."""
        return time.monotonic() - self._started

    def add(self, piece: Mapping[str, Tensor]) -> None:
        self.pieces.append(storable(piece))
        every = self._loop.checkpoint_every
        is_late = time.monotonic() - self._written >= self._loop.checkpoint_seconds
        if is_late or (every and len(self.pieces) % every == 0):
            self._write()

    @contextmanager
    def saved_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:  # SIGTERM raises it too.
            self._write()
            raise

    def _write(self) -> None:
        position = _Position(pieces=len(self.pieces), seconds=self.seconds)
        tensors = {f"{at}/{n}": t for at, piece in enumerate(self.pieces) for n, t in piece.items()}
        tensors["position"] = frombuffer(bytearray(position.encode()), dtype=uint8)
        tensors["sha256"] = frombuffer(bytearray(_digest(tensors)), dtype=uint8)
        self._storage.write(self._key, save(tensors))
        self._written = time.monotonic()

    def _read(self) -> None:
        """A damaged checkpoint counts as none."""
        try:
            tensors = load(self._storage.read(self._key))
            if tensors.pop("sha256").numpy().tobytes() != _digest(tensors):
                return
        except (FileNotFoundError, SafetensorError, KeyError):
            return
        position = _Position.parse(tensors.pop("position").numpy().tobytes(), self._key)
        self.pieces = [{} for _ in range(position.pieces)]
        for path, tensor in tensors.items():
            at, _, name = path.partition("/")
            self.pieces[int(at)][name] = tensor
        self._started -= position.seconds


def _digest(tensors: Mapping[str, Tensor]) -> bytes:
    return hashlib.sha256(save(dict(sorted(tensors.items())))).digest()
