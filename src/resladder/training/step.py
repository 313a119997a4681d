"""One training step: forward, backward and update."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
from torch import Tensor, nn

from resladder.experiment.solver import Solver
from resladder.models.classifier import Classifier
from resladder.training.device import Device
from resladder.training.layers import frozen_norms
from resladder.training.slots import Slots
from resladder.training.update import Update

Replay = Callable[[Tensor, Tensor, float], Tensor]
_COMPILED_SHAPES = 64


class Step:
    """Make and use it within `layers.freezing`, if the solver freezes any layer."""

    def __init__(self, net: Classifier, solver: Solver, device: Device, slots: Slots) -> None:
        self.net, self.solver, self.device = net, solver, device
        self.update = Update(net, solver, slots, device.bfloat16)
        net.use_winograd(enabled=device.winograd)
        self.forward: Callable[[Tensor], Tensor] = net
        self._unsynchronised: Callable[[], AbstractContextManager[None]] = nullcontext
        if dist.is_initialized():
            self.forward = parallel = nn.parallel.DistributedDataParallel(net)
            self._unsynchronised = parallel.no_sync
        if device.compile:
            self.forward = torch.compile(self.forward, dynamic=False)
            torch._dynamo.config.recompile_limit = _COMPILED_SHAPES
        self._frozen_norms = frozen_norms(net, solver.frozen)
        self._replays: dict[torch.Size, Replay] = {}

    def __call__(self, images: Tensor, labels: Tensor, factor: float) -> Tensor:
        """Train on one batch with every rate multiplied by `factor`, and give the loss."""
        return self._replays.get(images.shape, self._run)(images, labels, factor)

    def gradients(self, images: Tensor, labels: Tensor) -> Tensor:
        if not self.net.training:
            self.net.train()
        for norm in self._frozen_norms:
            norm.eval()
        self.net.zero_grad()
        pieces = min(self.solver.accumulate, len(labels) // 2)  # Batch norm needs two images.
        if pieces <= 1:
            return self._backward(images, labels, 1)
        *first, last = zip(images.tensor_split(pieces), labels.tensor_split(pieces), strict=True)
        with self._unsynchronised():
            losses = [self._backward(x, y, len(y) / len(labels)) for x, y in first]
        return sum(losses, self._backward(*last, len(last[1]) / len(labels)))

    def warm_up(self, images: Tensor, labels: Tensor) -> None:
        """Pay for compilation and kernel selection at this shape, and leave the net as it was."""
        slots = (tensor for slot in self.update.slots.values() for tensor in slot.values())
        state = [*self.net.state_dict().values(), *slots]
        saved = [tensor.clone() for tensor in state]
        if self.device.cuda_graph:
            self._replays[images.shape] = self._capture(images, labels)
        else:
            self._run(images, labels, 1e-9)
        torch._foreach_copy_(state, saved)

    def _backward(self, images: Tensor, labels: Tensor, share: float) -> Tensor:
        with self.device.autocast():
            logits = self.forward(images)
        loss = self.net.task.training_loss(logits.float(), labels, self.solver.label_smoothing)
        if share != 1:
            loss = loss * share
        loss.backward()
        return loss.detach()

    def _run(self, images: Tensor, labels: Tensor, factor: float | Tensor) -> Tensor:
        loss = self.gradients(images, labels)
        self.update.apply(factor)
        return loss

    def _capture(self, images: Tensor, labels: Tensor) -> Replay:
        inputs = images.clone(), labels.clone(), torch.zeros((), device=images.device)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                self._run(*inputs)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            loss = self._run(*inputs)

        def replay(images: Tensor, labels: Tensor, factor: float) -> Tensor:
            inputs[0].copy_(images)
            inputs[1].copy_(labels)
            inputs[2].fill_(factor)
            graph.replay()
            return loss

        return replay
