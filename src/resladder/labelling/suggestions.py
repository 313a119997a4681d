"""Reading a pool of unlabelled images, and suggesting which of them to label."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from resladder.data.decode import DamagedImage, decode_all
from resladder.data.groups import identity
from resladder.decoding import Decoding
from resladder.errors import BadInput
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features, standardised
from resladder.labelling.picking import pick
from resladder.labels.text import packed, shown
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.runtime import lineage
from resladder.runtime.pretrained import pretrained_net
from resladder.serving.inputs import Input, list_inputs
from resladder.serving.net import as_input
from resladder.serving.predictor import Predictor
from resladder.serving.torch_net import TorchNet

FIRST_NET, _FIRST_SIZE = "vit_small_patch14_dinov2.lvd142m", 112
MOST_IMAGES = 100_000
"""Of a pool, whose features are held in memory."""


class Suggestion(NamedTuple):
    path: Path
    labels: list[str] | None = None
    """The model's guess, which is one class unless it is multi-label. None with no model."""
    confidence: float | None = None

    @property
    def guess(self) -> str:
        return "" if self.labels is None else shown(packed(self.labels))


def suggest(
    pool: str | PathLike[str],
    count: int,
    model: Predictor | None = None,
    *,
    net: str = FIRST_NET,
    weights: str | PathLike[str] | None = None,
    seed: int = 0,
    warn: Callable[[str], None] = lambda _: None,
) -> list[Suggestion]:
    """The images below a folder that are most worth labelling, the best first.

    Copies, and images that `model` was given labels for, are passed over. With no model, timm's
    `net` picks a varied first batch.
    """
    inputs = list_inputs(pool)
    if count < 1 or len(inputs) > MOST_IMAGES:
        raise BadInput(f"give a count of at least 1, and a pool of at most {MOST_IMAGES:,} images")
    if model:
        module, known = _module(model)
    else:
        module, known = pretrained_net(net, _FIRST_SIZE, Path(weights) if weights else None), set()
    module.to("cuda" if torch.cuda.is_available() else "cpu").eval()
    body = module.body if isinstance(module, ProbedClassifier) else module
    depth = (
        len(module.probe.widths) if isinstance(module, ProbedClassifier) else body.feature_depths
    )
    extractor, paths, parts, logits = Extractor(body, depth), [], [], []
    images = _new_images(
        inputs, known, module, model.card.decoding if model else Decoding(fit="squash"), warn
    )
    while batch := list(islice(images, extractor.batch)):
        paths += [path for path, _ in batch]
        images_NCHW = torch.cat([pixels for _, pixels in batch])
        parts.append(extractor(images_NCHW))
        logits += [_logits(module, parts[-1], images_NCHW)] if model else []
    if not paths:
        raise BadInput(f"{pool} has no readable image that is new to the model")
    rows = Features.join(parts)
    values_ND = standardised(rows.read(), rows.widths)
    if not model:
        return [Suggestion(paths[row]) for row in pick(values_ND, None, count, seed)]
    task, logits_NK = module.task, torch.cat(logits)
    picked = pick(values_ND, task.margins(logits_NK), count, seed)
    given_CK, confidences_C = task.given(logits_NK[picked]), task.certainty(logits_NK[picked])
    return [
        Suggestion(paths[row], [model.classes[at] for at in given_K.nonzero()], float(confidence))
        for row, given_K, confidence in zip(picked, given_CK, confidences_C, strict=True)
    ]


def _module(model: Predictor) -> tuple[Classifier, set[int]]:
    """Its net, and the identities of the images that it has had labels for."""
    if not (origin := model.find_origin()):
        raise BadInput(f"suggest needs the run that {model.name} came from. Give --store")
    if not isinstance(module := TorchNet(origin.model).module, Classifier):
        raise BadInput("suggest needs a single net, and this model is an ensemble")
    return module, lineage.labelled_for(origin.model, origin.dataset)


def _new_images(
    inputs: Sequence[Input],
    known: set[int],
    net: Classifier,
    decoding: Decoding,
    warn: Callable[[str], None],
) -> Iterator[tuple[Path, Tensor]]:
    size = net.blueprint.size
    for each in inputs:
        if isinstance(content := each.read(), bytes):
            if (key := identity(content)) in known:
                continue
            known.add(key)
        (image,) = decode_all([content], [size], decoding)
        if isinstance(image, DamagedImage):
            warn(f"{each.name} is passed over: {image}")
        else:
            pixels_1HWC = image.pixels(size, decoding.pixel_range)[np.newaxis]
            yield Path(each.name), torch.from_numpy(as_input(pixels_1HWC, net.blueprint.channels))


@torch.no_grad()
def _logits(net: Classifier, rows: Features, images_NCHW: Tensor) -> Tensor:
    device = next(net.buffers()).device
    if isinstance(net, ProbedClassifier):
        return net.head.forward(rows.read().to(device)).cpu()
    return net.forward(images_NCHW.to(device)).cpu()
