"""Reading what a model's artifact keeps of its images: features, or validation scores."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from resladder.ensemble.memory import NOTES, Memory, Role
from resladder.ensemble.model import Ensemble
from resladder.ensemble.novelty import Novelty, left_out_familiarities
from resladder.errors import BadInput
from resladder.heads.features import FILE, Features
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.store.artifacts import Artifact, Manifest

_VAL_SCORES = "val-scores.npy"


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


def calibrate_novelty(model: Classifier | Ensemble, artifact: Artifact, share: float) -> Novelty:
    """The threshold at which `share` of the known classes' images are taken for unknown."""
    with TemporaryDirectory(prefix="resladder-") as scratch:
        locate = partial(artifact.fetch, folder=Path(scratch))
        if isinstance(model, ProbedClassifier) and (kept := read_memory(artifact.manifest, locate)):
            return Novelty.rejecting(share, left_out_familiarities(model, kept))
        if _VAL_SCORES in artifact.manifest.files:
            return Novelty.rejecting(share, torch.from_numpy(np.load(locate(_VAL_SCORES))).amax(1))
    raise BadInput(
        "--unknown needs validation figures, which this model does not keep. Use a model from "
        "`resladder train`, or a single net that was trained with data.val_share"
    )
