"""A trained model as the files of an artifact: net, head, classes, decoding and calibration."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor

from resladder.data.database import DESCRIPTION, DecodedDocument, Description
from resladder.ensemble.model import Ensemble, EnsembleBlueprint
from resladder.heads.features import Role
from resladder.heads.fitting import FittedHead, fit_head
from resladder.labels.decisions import certainty
from resladder.models.classifier import Blueprint, Classifier, Probe, build_classifier
from resladder.models.head import KernelHead
from resladder.models.probe import ProbedClassifier
from resladder.runtime.context import Context
from resladder.runtime.kept_features import read_kept
from resladder.runtime.lineage import write_lineage
from resladder.scratch import scratch_folder
from resladder.store.artifacts import Artifact

CARD = "model.json"
WEIGHTS = "model.safetensors"
HELD_OUT = "held-out.npz"
_VAL_SCORES = "val-scores.npy"
_ITSELF = 0.9999
"""A similarity above this is that of a kernel's centre to its own image."""


class Card(DecodedDocument):
    """The network that a model's weights belong to, and how its images are decoded."""

    blueprint: Blueprint | EnsembleBlueprint


class HeldOut(NamedTuple):
    """What a model says of images that it did not learn from. Thresholds are set on these."""

    confidence_N: NDArray[np.float32]
    correct_N: NDArray[np.bool_] | None
    familiarity_N: NDArray[np.float32]

    @classmethod
    def of(cls, fitted: FittedHead) -> Self | None:
        """None if some classes are known only from stand-ins."""
        if Role.STAND_IN in fitted.judged.index["role"]:
            return None
        logits_NK, task = fitted.kin_logits_JK, fitted.task
        correct_N = task.is_right(logits_NK, fitted.judged.labels_N)
        columns = task.certainty(logits_NK), correct_N, fitted.familiarities_J
        return cls(*(column[fitted.is_fair_J].numpy() for column in columns))

    def save(self, folder: Path) -> None:
        np.savez(folder / HELD_OUT, **self._asdict())


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Separate, contiguous copies: safetensors refuses channels-last and shared tensors."""
    layout = torch.contiguous_format
    return {
        name: t.detach().to("cpu", memory_format=layout, copy=True) for name, t in tensors.items()
    }


def save_model(model: Classifier | Ensemble, context: Context) -> None:
    """Write a stage's model. It is decoded as the stage's dataset is, or else as its parent."""
    if "dataset" in context.inputs:
        like: DecodedDocument = Description.parse(context.inputs["dataset"].read(DESCRIPTION), "")
    else:
        like = Card.parse(context.inputs["model"].read(CARD), CARD)
    decoding = like.model_dump(include={"fit", "decoding_version", "pixel_range"})
    (context.out / CARD).write_bytes(Card(blueprint=model.blueprint, **decoding).encode())
    save_file(storable(model.state_dict()), context.out / WEIGHTS)
    write_lineage(context)


def load_model(locate: Callable[[str], Path]) -> tuple[Classifier | Ensemble, Card]:
    card = Card.parse(locate(CARD).read_bytes(), CARD)
    blueprint = card.blueprint
    model = build_classifier(blueprint) if isinstance(blueprint, Blueprint) else Ensemble(blueprint)
    model.load_state_dict(load_file(locate(WEIGHTS)))
    return model.eval(), card


def net_of(model: Classifier | Ensemble) -> Classifier:
    """The net under any head. For an ensemble that is its last member, as in a `joint` arm."""
    net = model.members[-1] if isinstance(model, Ensemble) else model
    assert isinstance(net, Classifier)
    return net.body if isinstance(net, ProbedClassifier) else net


def thresholds_of(blueprint: Blueprint | EnsembleBlueprint) -> tuple[float, ...] | None:
    return blueprint.thresholds if isinstance(blueprint, Blueprint) else None


def probe_of(model: Classifier | Ensemble) -> Probe | None:
    return model.probe if isinstance(model, ProbedClassifier) else None


def exportable(artifact: Artifact) -> Classifier | Ensemble:
    """The model in a form that holds no image's vector. A format 2 head is fitted again."""
    return _exported(artifact)[0]


def held_out(artifact: Artifact, *, exported: bool = False) -> HeldOut | None:
    """For the model as it is stored, or as `exportable` gives it. None if it keeps none."""
    files = artifact.manifest.files
    if HELD_OUT in files:
        return HeldOut(**np.load(io.BytesIO(artifact.read(HELD_OUT))))
    blueprint = Card.parse(artifact.read(CARD), CARD).blueprint
    if isinstance(blueprint, Blueprint) and blueprint.probe:
        _, scores, familiarity_N = _exported(artifact)
        return scores and (scores if exported else scores._replace(familiarity_N=familiarity_N))
    if _VAL_SCORES in files:
        scores_NK = np.load(io.BytesIO(artifact.read(_VAL_SCORES)))
        return HeldOut(certainty(scores_NK, thresholds_of(blueprint)), None, scores_NK.max(1))
    return None


@torch.no_grad()
def _exported(
    artifact: Artifact,
) -> tuple[Classifier | Ensemble, HeldOut | None, NDArray[np.float32]]:
    """Also gives a refitted head's held-out scores, and the old head's familiarities."""
    with scratch_folder() as scratch:
        locate = partial(artifact.fetch, folder=scratch)
        model, _ = load_model(locate)
        if not (isinstance(model, ProbedClassifier) and isinstance(model.head, KernelHead)):
            return model, None, np.zeros(0, np.float32)
        kept = read_kept(artifact.manifest, locate)
    assert kept
    fitted = fit_head(kept[kept.index["role"] != Role.TEST], model.task)
    similarities_NM = model.head.similarities(fitted.judged[fitted.is_fair_J].read())
    familiarity_N = similarities_NM.masked_fill(similarities_NM > _ITSELF, 0).amax(1).numpy()
    classes, probe = model.blueprint.classes, model.probe
    again = model.assemble(model.body, fitted.head, probe.widths, classes, bfloat16=probe.bfloat16)
    return again, HeldOut.of(fitted), familiarity_N
