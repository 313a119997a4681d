"""Checking each fast path against the plain step, on the device at hand."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from resladder.training import ranks
from resladder.training.device import Device, FastPath

StepFactory = Callable[[Device], Callable[[], Tensor]]

CHECKED_STEPS = 3
LOSS_TOLERANCE = 0.05
UPDATE_TOLERANCE = 0.5
"""Relative to the plain update. Rounding to bfloat16 stays below it, and a lost update gives 1."""
WORTHWHILE = 0.95
"""A path is taken only if its step takes less than this share of the best step so far."""
COMPILE_FROM_SECONDS = 300
"""Compiling takes about a minute, so it is not tried for less training than this."""
_TIMED_ROUNDS, _TIMED_STEPS = 3, 3

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    losses: Tensor
    update: Tensor
    """How far every weight moved in the checked steps."""
    seconds: float
    """Of one step."""

    def update_error(self, plain: "Trial") -> float:
        return float((self.update - plain.update).norm() / plain.update.norm())

    def agrees_with(self, plain: "Trial") -> bool:
        is_close = self.losses.allclose(plain.losses, rtol=LOSS_TOLERANCE, atol=0.01)
        return is_close and self.update_error(plain) <= UPDATE_TOLERANCE


def choose(device: Device, net: nn.Module, make_step: StepFactory, steps: int) -> Device:
    """`device`, with those of its `candidates` turned on that agree and are faster.

    `make_step(device)` gives a function that trains `net` on the next batch and returns the loss.
    Each such function must be warmed up (compiled, captured), own a copy of the optimiser's state,
    use a rate above zero, and draw the same batches, at least 13 of them. `steps` is how many
    steps the choice is for.

    `net` must be on the device. Its tensors and torch's random state are left as they were. All
    processes call this together, and get the same answer. With no candidates, as on a CPU, it
    returns at once. The result has none, so choose from the original device for each size.
    """
    if not device.candidates:
        return device
    plain = measure(device, net, make_step)
    best, (best_seconds,) = device, ranks.maximum([plain.seconds])
    for path in device.candidates:
        if path == "compile" and steps * best_seconds < COMPILE_FROM_SECONDS:
            continue
        (seconds,) = ranks.maximum([_seconds_if_sound(best, path, plain, net, make_step)])
        _log.info("%s: %.3g s a step, against %.3g s", path, seconds, best_seconds)
        if seconds < WORTHWHILE * best_seconds:
            best, best_seconds = best.taking(path), seconds
    return replace(best, candidates=())


def _seconds_if_sound(
    device: Device, path: FastPath, plain: Trial, net: nn.Module, make_step: StepFactory
) -> float:
    """A step's seconds with `path` added, or infinity if it fails or disagrees."""
    try:
        if path == "cuda_graph" and device.torch.type == "cuda":
            # A capture that fails leaves CUDA's generator unusable, so find the usual cause first.
            with _restored(device, net), _host_waits_refused(net):
                make_step(replace(device, compile=False))()
        trial = measure(device.taking(path), net, make_step)
    except Exception as error:  # A user's net, the compiler or the driver may raise anything.
        _log.info("%s failed: %s", path, error)
        return math.inf
    if not trial.agrees_with(plain):
        _log.info("%s disagrees with the plain step", path)
        return math.inf
    return trial.seconds


def measure(device: Device, net: nn.Module, make_step: StepFactory) -> Trial:
    """Take a few steps without dropout, and put the net back as it was."""
    with _restored(device, net), _dropout_off(net):
        step = make_step(device)
        step()  # Muon's first step rescales the weights, which would dwarf what is learned.
        before = _weights(net)
        losses = torch.tensor([float(step()) for _ in range(CHECKED_STEPS)])
        update = _weights(net) - before
        rounds = []
        for _ in range(_TIMED_ROUNDS):
            device.synchronize()
            start = time.perf_counter()
            for _ in range(_TIMED_STEPS):
                step()
            device.synchronize()
            rounds.append(time.perf_counter() - start)
    return Trial(losses, update, min(rounds) / _TIMED_STEPS)


def _weights(net: nn.Module) -> Tensor:
    return torch.cat([w.detach().flatten().cpu() for w in net.parameters() if w.requires_grad])


@contextmanager
def _restored(device: Device, net: nn.Module) -> Iterator[None]:
    saved = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    kind = device.torch.type
    gpus = [] if kind == "cpu" else [device.torch]
    with torch.random.fork_rng(gpus, device_type="cuda" if kind == "cpu" else kind):
        try:
            yield
        finally:
            net.load_state_dict(saved)
            net.zero_grad()


@contextmanager
def _dropout_off(net: nn.Module) -> Iterator[None]:
    """Each path draws its own masks from the same seed, which would look like disagreement."""
    rates = [
        (layer, name, getattr(layer, name))
        for layer in net.modules()
        for name in ("p", "drop_prob")  # torch's name, and timm's
        if "Drop" in type(layer).__name__ and hasattr(layer, name)
    ]
    for layer, name, _ in rates:
        setattr(layer, name, 0.0)
    try:
        yield
    finally:
        for layer, name, rate in rates:
            setattr(layer, name, rate)


@contextmanager
def _host_waits_refused(net: nn.Module) -> Iterator[None]:
    """Within the block, a forward pass raises if it waits for the GPU, as `.item()` does."""
    set_mode = torch.cuda.set_sync_debug_mode
    with (
        net.register_forward_pre_hook(lambda *_: set_mode("error")),
        net.register_forward_hook(lambda *_: set_mode("default"), always_call=True),
    ):
        yield
