"""One training step: forward, backward and update."""

from collections.abc import Callable, Mapping

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from resladder.experiment.solver import Solver
from resladder.models.classifier import Classifier
from resladder.training.device import Device
from resladder.training.update import Update


class Step:
    def __init__(
        self, net: Classifier, solver: Solver, device: Device, momentum: Mapping[str, Tensor]
    ) -> None:
        self.net, self.solver, self.device = net, solver, device
        self.update = Update(net.body, solver, momentum, device.bfloat16)
        net.use_winograd(enabled=device.winograd)
        self.forward: Callable[[Tensor], Tensor] = net
        if dist.is_initialized():
            self.forward = nn.parallel.DistributedDataParallel(net)
        if device.compile:
            torch.compiler.reset()
            self.forward = torch.compile(self.forward, dynamic=False)
        self._replay: Callable[[Tensor, Tensor, float], Tensor] | None = None

    def __call__(self, images: Tensor, labels: Tensor, factor: float) -> Tensor:
        """Train on one batch with every rate multiplied by `factor`, and give the loss."""
        return (self._replay or self._run)(images, labels, factor)

    def gradients(self, images: Tensor, labels: Tensor) -> Tensor:
        self.net.zero_grad()
        with self.device.autocast():
            logits = self.forward(images)
        loss = F.cross_entropy(logits.float(), labels, label_smoothing=self.solver.label_smoothing)
        loss.backward()
        return loss.detach()

    def warm_up(self, images: Tensor, labels: Tensor) -> None:
        """Pay for compilation and kernel selection now, and leave the net as it was."""
        state = [*self.net.state_dict().values(), *self.update.momentum.values()]
        saved = [tensor.clone() for tensor in state]
        if self.device.cuda_graph:
            self._replay = self._capture(images, labels)
        else:
            self._run(images, labels, 1e-9)
        torch._foreach_copy_(state, saved)

    def _run(self, images: Tensor, labels: Tensor, factor: float | Tensor) -> Tensor:
        loss = self.gradients(images, labels)
        self.update.apply(factor)
        return loss

    def _capture(self, images: Tensor, labels: Tensor) -> Callable[[Tensor, Tensor, float], Tensor]:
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
