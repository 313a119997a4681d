"""Naming the kinds of step, so that one timing prices every arm's steps of that kind."""

import hashlib
import json

from resladder.experiment.loop import Loop
from resladder.experiment.specs import RungSpec

_BETWEEN_STEPS = {"test_every", "checkpoint_seconds", "checkpoint_every"}


def cost_key(rung: RungSpec, size: int, loop: Loop) -> str:
    """A digest of whatever decides the cost of the rung's steps at `size`, on one dataset.

    Rates, lengths and strengths are left out, since they change no step's work.
    """
    solver, varied = rung.solver, rung.augmentation_at(size)
    work = {
        "net": rung.net.model_dump(mode="json"),
        "images": [size, rung.size, rung.stored_size, rung.batch_at(size)],
        "solver": [solver.optimizer, solver.accumulate, solver.frozen or 0],
        "extras": [bool(solver.clip), bool(solver.average)],
        "moves": bool(varied.flip or varied.flip_vertical or varied.shift),
        "changes": [varied.crop < 1, bool(varied.colour), bool(varied.mixup)],
        "loop": loop.model_dump(mode="json", exclude=_BETWEEN_STEPS),
    }
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:12]
