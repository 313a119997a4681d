"""Our training step beside a plain PyTorch loop, on the same net and batch.

    python benchmarks/step.py

Each loop runs in a process of its own, since ours tunes the memory allocator. They take turns,
and the median of the rounds counts.
"""

import multiprocessing
import statistics
import time
from collections.abc import Iterator
from itertools import cycle, islice
from multiprocessing.connection import Connection

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from resladder.experiment.loop import Loop
from resladder.experiment.solver import Solver
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.models.resnet.settings import ResNet
from resladder.models.thesis.settings import Conv, ThesisNet
from resladder.training.batches import Examples
from resladder.training.device import Device, cpu_has_bfloat16
from resladder.training.loop import fit
from resladder.training.state import State

IMAGES, CLASSES, ROUNDS, SECONDS = 8192, 10, 5, 0.7
THESIS = Solver(batch=256, rate=1e-5)
MUON = Solver(optimizer="muon", batch=128, schedule="linear")


def thesis(filters: int, size: int) -> RungSpec:
    net = ThesisNet(convs=(Conv(filters=filters, kernel=2),), hidden=512)
    return RungSpec(net=net, size=size, steps=10**6, solver=THESIS)


CASES = {
    "12(2) at 8 px": thesis(12, 8),
    "24(8) at 32 px": thesis(24, 32),
    "resnet at 64 px": RungSpec(net=ResNet(depth=(0, 1, 2)), size=64, steps=10**6, solver=MUON),
}


class Pairs(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, examples: Examples) -> None:
        assert isinstance(examples.images, Tensor)
        self.images = examples.images.permute(0, 3, 1, 2).contiguous()
        self.labels, self.mean = examples.labels_N, self.images.float().mean(0)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.images[index].float() - self.mean, self.labels[index]


def stock_net(rung: RungSpec) -> nn.Module:
    if isinstance(rung.net, ResNet):  # Its groups are made of stock layers already.
        body = our_net(rung).body.to(memory_format=torch.contiguous_format)
        return nn.Sequential(*body.groups, nn.AdaptiveAvgPool2d(1), nn.Flatten(), body.head)
    (conv,), (shape,) = rung.net.convs, rung.net.shapes(rung.size)
    return nn.Sequential(
        nn.Conv2d(3, conv.filters, shape.kernel),
        nn.ReLU(),
        nn.LocalResponseNorm(5),
        nn.Flatten(),
        nn.Linear(conv.filters * shape.side**2, rung.net.hidden),
        nn.ReLU(),
        nn.Dropout(),
        nn.Linear(rung.net.hidden, CLASSES),
    )


def our_net(rung: RungSpec) -> Classifier:
    classes = tuple(map(str, range(CLASSES)))
    blueprint = Blueprint(net=rung.net, size=rung.size, channels=3, classes=classes)
    return build_classifier(blueprint, torch.full((3, rung.size, rung.size), 127.5))


def plain_steps(rung: RungSpec, examples: Examples) -> Iterator[int]:
    """With SGD even where ours pays for Muon."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = stock_net(rung).to(device)
    optimizer = torch.optim.SGD(net.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
    loader = DataLoader(Pairs(examples), rung.solver.batch, shuffle=True, drop_last=True)
    for step, (images, labels) in enumerate(b for epoch in cycle([loader]) for b in epoch):
        optimizer.zero_grad()
        F.cross_entropy(net(images.to(device)), labels.to(device)).backward()
        optimizer.step()
        yield step


def serve(pipe: Connection, rung: RungSpec, loop: Loop | None) -> None:
    """Answers each message with the seconds that a step takes."""
    torch.manual_seed(0)
    images = torch.randint(256, (IMAGES, rung.size, rung.size, 3), dtype=torch.uint8)
    labels = torch.randint(CLASSES, (IMAGES,))
    if loop:
        device = Device.choose(loop)
        resident = Examples(images.to(device.torch), labels.to(device.torch))
        steps = fit(State(our_net(rung)), rung, resident, device, seed=0)
    else:
        steps = plain_steps(rung, Examples(images, labels))
    *_, step = islice(steps, 3)
    while pipe.recv():
        start, first = time.perf_counter(), step
        while time.perf_counter() - start < SECONDS:
            step = next(steps)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        pipe.send((time.perf_counter() - start) / (step - first))


def step_seconds(rung: RungSpec, loops: dict[str, Loop | None]) -> dict[str, float]:
    spawn = multiprocessing.get_context("spawn")
    pipes = {}
    for name, loop in loops.items():
        pipes[name], far_end = spawn.Pipe()
        spawn.Process(target=serve, args=(far_end, rung, loop), daemon=True).start()
    timings: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(1 + ROUNDS):
        for name, pipe in pipes.items():
            pipe.send(True)
            timings[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    # The first round overlaps the other processes' start.
    return {name: statistics.median(rounds[1:]) for name, rounds in timings.items()}


def main() -> None:
    loops: dict[str, Loop | None] = {
        "plain": None,
        "float32": Loop(precision="float32", cuda_graph=False, compile=False),
        "float32, no Winograd": Loop(
            precision="float32", winograd=False, cuda_graph=False, compile=False
        ),
    }
    if torch.cuda.is_available() or cpu_has_bfloat16():
        loops["bfloat16"] = Loop(precision="bfloat16", cuda_graph=False, compile=False)
    if torch.cuda.is_available():
        loops["bfloat16, graph"] = Loop(precision="bfloat16", cuda_graph=True, compile=False)
    print(Device.choose(Loop()).describe())
    for case, rung in CASES.items():
        seconds = step_seconds(rung, loops)
        plain = seconds.pop("plain")
        ratios = "; ".join(f"{name} {plain / ours:.2f}×" for name, ours in seconds.items())
        print(f"{case}: plain {1000 * plain:.1f} ms; {ratios}")


if __name__ == "__main__":
    main()
