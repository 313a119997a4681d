"""Training a net's own weights by the clock: fine-tuning a pretrained one, or from scratch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import torch
import torch.nn.functional as F
from torch import nn

from resladder.errors import BadInput
from resladder.experiment.augmentation import Augmentation
from resladder.experiment.ramp import Ramp
from resladder.experiment.search import Training
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.heads.calibration import calibrate
from resladder.models.classifier import Classifier
from resladder.search.problem import BATCH, Problem
from resladder.search.tail import Tail
from resladder.training.batches import Examples
from resladder.training.loop import fit
from resladder.training.state import State

Layers = Literal["all", "last"]
_TAPER = 0.7
"""Each size gets this share of the images of the size below."""
_HEAD_IMAGES = 256
_FEWEST_STEPS_AN_EPOCH = 20


def train_weights(
    problem: Problem,
    net: Classifier,
    layers: Layers,
    seconds: float,
    *,
    replay: Training | None = None,
    on_step: Callable[[State], bool] = lambda _: True,
) -> Training:
    """Train `net` in place for `seconds`, or as `replay` did. `on_step` says whether to go on."""
    started = time.monotonic()
    if net.pretrained_parameters():
        _start_head(problem, net)
    examples = problem.train.subset(problem.order_N[: problem.most_resident])
    trained = net
    if layers == "last":
        tail = Tail.split(net, next(examples.in_order(2)))
        assert tail
        cached = torch.cat([tail.inputs(batch).half() for batch in examples.in_order(BATCH)])
        trained, examples = tail, Examples(cached, examples.labels_N)

    state = State(trained, segments=list(replay.segments) if replay else [])
    with _without_resizing(net):
        rung = _rung(net, layers, len(examples), seconds)
        steps = fit(
            state, rung, examples, problem.device, problem.seed, lambda: time.monotonic() - started
        )
        for step in steps:
            if not on_step(state) or (replay and step == replay.steps and state.progress < 1):
                break
    net.eval().zero_grad()
    return Training(layers=layers, segments=tuple(state.segments), steps=state.step)


def _rung(net: Classifier, layers: Layers, images: int, seconds: float) -> RungSpec:
    family, size = net.blueprint.net, net.blueprint.size
    batch = max(2, min(images // _FEWEST_STEPS_AN_EPOCH, 128), min(images, 16))
    solver = Solver(optimizer="adamw", batch=batch, balance=True, label_smoothing=0.1, warmup=0.1)
    solver = solver.replace(schedule="cosine", weight_decay=0.05, clip=1.0, rate=1e-3)
    has_norms = any(isinstance(layer, nn.BatchNorm2d) for layer in net.modules())
    if family.weights:
        # Transformers lose what they know at the rates that suit convolutional nets.
        is_transformer = any("attn" in name for name, _ in net.named_modules())
        rate = 5e-5 if is_transformer else 4e-4
        solver = solver.replace(rate=rate, batch=min(batch, 32), depth_decay=0.9)
    elif has_norms:
        solver = solver.replace(optimizer="muon", rate=0.2, muon_rate=0.05, schedule="linear")
        solver = solver.replace(hold=0.4, weight_decay=5e-4, clip=None)
    rung = RungSpec(net=family, size=size, seconds=max(seconds, 1e-3), solver=solver)
    if layers == "last":
        return rung
    sizes = (*(side for side in family.lower_sizes(size) if _takes(net, side)), size)
    shares = tuple(_TAPER**rung for rung in range(len(sizes)))
    return rung.replace(
        ramp=Ramp(sizes=sizes, shares=shares) if len(sizes) > 1 else None,
        augmentation=Augmentation(flip=True, crop=0.6, full_at=size),
    )


@torch.no_grad()
def _takes(net: Classifier, size: int) -> bool:
    if not net.blueprint.net.takes_any_size:
        return False
    try:
        net.blueprint.net.check_size(size)
        net.eval()(torch.zeros(1, net.blueprint.channels, size, size, device=net.mean.device))
    except BadInput:
        return False
    return True


@contextmanager
def _without_resizing(net: Classifier) -> Iterator[None]:
    """A net that resizes its input would undo the ladder, so here it takes images as they come."""
    blueprint = net.blueprint
    side = blueprint.net.side(blueprint.size)
    net.blueprint = blueprint.replace(net=blueprint.net.at_resolution(side, side), size=side)
    try:
        yield
    finally:
        net.blueprint = blueprint


@torch.no_grad()
def _start_head(problem: Problem, net: Classifier) -> None:
    """Fit an untrained head by ridge regression, so that its errors do not upset the backbone."""
    head = [layer for layer in net.modules() if isinstance(layer, nn.Linear)][-1]
    if head.weight.any():
        return
    classes = len(problem.classes)
    sample = problem.train.subset(problem.order_N[: max(_HEAD_IMAGES, 2 * classes)])
    batches = (Classifier.features(net.eval(), batch, 1)[0] for batch in sample.in_order(BATCH))
    features_ND, labels_N = torch.cat([*batches]).cpu(), sample.labels_N.cpu()
    mean_D = features_ND.mean(0)
    centred_ND, targets_NK = features_ND - mean_D, F.one_hot(labels_N, classes) - 1 / classes
    gram_NN = centred_ND @ centred_ND.T
    gram_NN.diagonal().add_(gram_NN.diagonal().mean() + 1e-6)
    inverse_NN = torch.linalg.inv(gram_NN)
    left_out_NK = targets_NK - inverse_NN @ targets_NK / inverse_NN.diagonal()[:, None]
    gain = calibrate(left_out_NK, labels_N, torch.ones(classes)).gain
    weight_DK = gain * centred_ND.T @ inverse_NN @ targets_NK
    head.load_state_dict({"weight": weight_DK.T, "bias": -mean_D @ weight_DK})
