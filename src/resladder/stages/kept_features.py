"""Reading the features that a model's artifact keeps."""

from collections.abc import Callable
from pathlib import Path

import torch

from resladder.ensemble.memory import NOTES, Memory, Role
from resladder.heads.features import FILE, Features
from resladder.store.artifacts import Manifest


def read_memory(made: Manifest, locate: Callable[[str], Path]) -> Memory | None:
    """None if it keeps none. A search's rows have no guesses, since it stored none."""
    if NOTES in made.files:
        return Memory.load(locate(FILE), locate(NOTES))
    if FILE not in made.files:
        return None
    # A search keeps its training rows, and then those of its validation split.
    memory = Memory.of(Features.load(locate(FILE)), Role.UNSEEN)
    if not made.metrics["is_frozen"]:
        memory.roles_N[torch.arange(len(memory)) < fitted_rows(made)] = Role.TRAINED_ON
    return memory


def fitted_rows(search: Manifest) -> int:
    return int(search.metrics["choice"]["images"])
