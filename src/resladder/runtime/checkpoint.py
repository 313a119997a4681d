"""A training stage's unfinished work, as one safetensors file that is replaced whole."""

import hashlib
import json
from collections.abc import Mapping

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, frombuffer, uint8

from resladder.experiment.ramp import Segment
from resladder.experiment.specs import RungSpec
from resladder.migrations import slot_name
from resladder.runtime.bundle import storable
from resladder.schema import Document
from resladder.store.backends import Storage
from resladder.training.device import FastPath
from resladder.training.slots import RULES
from resladder.training.state import State

_FILE = "checkpoint.safetensors"


class Schedule(Document):
    """The steps that a stage took at each rung. Given to `fit` again, they repeat it exactly."""

    rungs: tuple[RungSpec, ...]
    segments: tuple[tuple[Segment, ...], ...]


class Position(Document):
    """Where a stage is, and what it has measured. The random state follows from the step."""

    rungs: tuple[RungSpec, ...]
    finished: tuple[dict[str, int | float], ...] = ()
    """A summary of each size that is done."""
    taken: tuple[tuple[Segment, ...], ...] = ()
    """The steps of each rung that is done. The next rung is in progress."""
    segments: tuple[Segment, ...] = ()
    """Those of the rung in progress. If there are none, they follow from the rung."""
    fast_paths: tuple[FastPath, ...] | None = None
    curve: tuple[dict[str, int | float], ...] = ()
    step: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    progress: float = 0.0
    eval_seconds: float = 0.0

    def schedule(self) -> Schedule:
        return Schedule(rungs=self.rungs, segments=self.taken)


def write_checkpoint(storage: Storage, folder: str, position: Position, state: State) -> None:
    position = position.replace(
        format=Position.NEWEST_FORMAT,
        segments=tuple(state.segments),
        fast_paths=state.fast_paths,
        step=state.step,
        progress=state.progress,
        loss=state.loss,
        seconds=state.seconds,
        setup_seconds=state.setup_seconds,
    )
    tensors = storable(
        {f"net/{name}": tensor for name, tensor in state.net.state_dict().items()}
        | {f"{slot}/{name}": t for slot, held in state.slots.items() for name, t in held.items()}
        | {"position": frombuffer(bytearray(position.encode()), dtype=uint8)}
    )
    tensors["sha256"] = frombuffer(bytearray(_digest(tensors)), dtype=uint8)
    storage.write(f"{folder}/{_FILE}", save(tensors))


def read_checkpoint(storage: Storage, folder: str) -> tuple[Position, dict[str, Tensor]] | None:
    """A damaged checkpoint counts as none, and the stage starts over."""
    try:
        tensors = load(storage.read(f"{folder}/{_FILE}"))
        if tensors.pop("sha256").numpy().tobytes() != _digest(tensors):
            return None
    except (FileNotFoundError, SafetensorError, KeyError):
        return None
    return Position.parse(tensors.pop("position").numpy().tobytes(), folder), tensors


def restore(state: State, position: Position, tensors: Mapping[str, Tensor]) -> None:
    def part(prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

    state.net.load_state_dict(part("net/"))
    optimizer = position.rungs[len(position.taken)].solver.optimizer
    slots = {slot: held for slot in RULES if (held := part(f"{slot}/"))}
    state.slots = {slot_name(slot, position.format, optimizer): slots[slot] for slot in slots}
    state.segments, state.fast_paths = list(position.segments), position.fast_paths
    state.step, state.loss, state.progress = position.step, position.loss, position.progress
    state.seconds, state.setup_seconds = position.seconds, position.setup_seconds


def _digest(tensors: Mapping[str, Tensor]) -> bytes:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.shape]).encode())
        digest.update(tensor.flatten().view(uint8).numpy().data)
    return digest.digest()
