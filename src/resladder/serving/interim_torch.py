"""Until runtime.bundle has these."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from resladder.ensemble.novelty import left_out_familiarities
from resladder.errors import BadInput
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle
from resladder.runtime.kept_features import read_memory
from resladder.scratch import scratch_folder
from resladder.store.artifacts import Artifact


def judge(model: Any, images: Any) -> Any:
    if not isinstance(model, ProbedClassifier):
        scores = model.confidences(images)
        return scores, scores.amax(1)
    features = torch.cat(model.body.features(images, len(model.probe.widths)), 1)
    return model.head(features).softmax(1), model.head.similarities(features).amax(1)


def exportable(artifact: Artifact) -> Any:
    with scratch_folder() as scratch:
        return bundle.load_model(partial(artifact.fetch, folder=scratch))[0]


def held_out(artifact: Artifact) -> Any:
    with scratch_folder() as scratch:
        locate = partial(artifact.fetch, folder=scratch)
        model = exportable(artifact)
        if isinstance(model, ProbedClassifier) and (kept := read_memory(artifact.manifest, locate)):
            try:
                familiarity = left_out_familiarities(model, kept).numpy()
            except BadInput:
                return None
        elif "val-scores.npy" in artifact.manifest.files:
            familiarity = np.load(locate("val-scores.npy")).max(1)
        else:
            return None
    none = np.zeros(0)
    return SimpleNamespace(confidence_N=none, correct_N=none, familiarity_N=familiarity)
