"""Running a net over a split, to score it or to measure its norms."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from resladder.experiment.solver import Frozen
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.training import ranks
from resladder.training.augmentation import resize
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.layers import BatchNorm, frozen_norms

_PIXELS_PER_BATCH = 256 * 32 * 32
_NORM_BATCHES = 8
_CHECKED_IMAGES = 16


@torch.no_grad()
def apply(function: Callable[[Tensor], Tensor], examples: Examples, batch: int = 0) -> Tensor:
    """A function of N×C×H×W images, applied to a whole split. The batch defaults by their size."""
    return torch.cat([*map(function, examples.in_order(batch or _batch(examples)))])


def scores(net: nn.Module, examples: Examples) -> Tensor:
    """The net's N×K outputs, in float32 and evaluation mode."""
    was_training = net.training
    outputs = apply(net.eval(), examples)
    net.train(was_training)
    return outputs


def accuracy(net: Classifier, examples: Examples, device: Device, size: int | None = None) -> float:
    """Top-1 in the precision of training, at `size` if given. Every process scores a share."""
    with device.autocast():
        logits_NK = _shared_out(net, lambda inputs: net(inputs).float(), examples, size)
    return share(net.task.is_right(logits_NK, examples.labels_N))


def share(flags_N: Tensor) -> float:
    return int(flags_N.sum()) / len(flags_N)


def confidences(net: Classifier, examples: Examples) -> Tensor:
    """What `predict` would give, as N×K scores. Every process scores a share."""
    return _shared_out(net, net.confidences, examples, None)


@torch.no_grad()
def screened_confidences(
    net: ProbedClassifier, examples: Examples, rounded_NK: Tensor | None = None
) -> Tensor:
    """N×K confidences from features in bfloat16, with the close calls made again in float32.

    A call is close if its margin is under twice the most that rounding changed one in a sample. So
    an answer differs from `predict`'s only where rounding does far more than it did there.
    `rounded_NK` is the logits from bfloat16, if they are known already.
    """
    batch, rounded = net.batch, partial(net.logits, bfloat16=True)
    logits_NK = apply(rounded, examples, batch) if rounded_NK is None else rounded_NK.clone()
    sample = torch.arange(len(examples))[:: -(-len(examples) // _CHECKED_IMAGES)]
    margins_N = net.task.margins(logits_NK)
    changes_S = net.task.margins(apply(net, examples.subset(sample), batch)) - margins_N[sample]
    if len(close := (margins_N < 2 * changes_S.abs().max()).nonzero()[:, 0].cpu()):
        batches = examples.inputs(close.split(batch))
        logits_NK[close] = torch.cat([*map(net, batches)])
    return net.task.confidences(logits_NK)


def spaced_sample(examples: Examples, most: int) -> Examples:
    """Evenly spaced examples, which cover all the classes of a split that is sorted by class."""
    count = min(most, len(examples))
    return examples.subset(torch.arange(count) * len(examples) // count)


@torch.no_grad()
def reestimate_norms(net: Classifier, examples: Examples, frozen: Frozen = 0) -> None:
    """Batch-norm statistics shift with the images' size, so measure them anew at the net's."""
    kept = frozen_norms(net, frozen)
    norms = (layer for layer in net.modules() if isinstance(layer, BatchNorm))
    momenta = {norm: norm.momentum for norm in norms if norm not in kept}
    if not momenta:
        return
    was_training = net.training
    net.eval()
    for norm in momenta:
        norm.reset_running_stats()
        norm.train().momentum = None  # A plain mean over the batches.
    order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))
    batches = tuple(rows for rows in order.split(64)[:_NORM_BATCHES] if len(rows) > 1)
    for inputs in _inputs(examples, batches, net.blueprint.size):
        net(inputs)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    net.train(was_training)


@torch.no_grad()
def _shared_out(
    net: nn.Module, function: Callable[[Tensor], Tensor], examples: Examples, size: int | None
) -> Tensor:
    def compute(rows: Tensor) -> Tensor:
        batches = _inputs(examples, rows.split(_batch(examples)), size)
        return torch.cat([function(inputs) for inputs in batches])

    was_training = net.training
    ranks.share_buffers(net.eval())
    outputs = ranks.divided(len(examples), compute)
    net.train(was_training)
    return outputs


def _inputs(examples: Examples, batches: tuple[Tensor, ...], size: int | None) -> Iterator[Tensor]:
    for inputs in examples.inputs(batches):
        yield resize(inputs, size) if size else inputs


def _batch(examples: Examples) -> int:
    return max(16, _PIXELS_PER_BATCH // math.prod(examples.images.shape[1:3]))
