"""Labelled images, and the seeded batches drawn from them."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import torch
from torch import Tensor

from resladder.data.database import ImageFile
from resladder.experiment.solver import Solver


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


@dataclass(frozen=True)
class Examples:
    """`uint8` N×H×W×C images that are resident on the device, or else stream from LMDB."""

    images: Tensor | ImageFile
    labels_N: Tensor

    def __len__(self) -> int:
        return len(self.labels_N)

    def take(self, indices: Tensor) -> Tensor:
        device = self.labels_N.device
        if isinstance(self.images, Tensor):
            return self.images.index_select(0, indices.to(device))
        return torch.from_numpy(self.images.take(indices.tolist())).to(device)

    def subset(self, indices: Tensor) -> Self:
        labels = self.labels_N[indices.to(self.labels_N.device)]
        return replace(self, images=self.take(indices), labels_N=labels)

    def load(self, batches: Iterable[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's indices and images. Streamed ones are read a batch ahead."""
        if isinstance(self.images, Tensor):
            yield from ((indices, self.take(indices)) for indices in batches)
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = []
            for indices in batches:
                ahead.append(reader.submit(lambda rows: (rows, self.take(rows)), indices))
                if len(ahead) > 1:
                    yield ahead.pop(0).result()
            yield from (future.result() for future in ahead)

    def in_order(self, batch: int) -> Iterator[Tensor]:
        """All the images, in N×C×H×W batches."""
        for _, images in self.load(torch.arange(len(self)).split(batch)):
            yield images.permute(0, 3, 1, 2)


def training_batches(
    examples: Examples, solver: Solver, seed: int, start: int, rank: int = 0, world: int = 1
) -> Iterator[tuple[Tensor, Tensor]]:
    """One process's N×C×H×W images and labels for each step, from `start` on.

    A batch is a function of the seed and the step alone, so a resumed run needs no saved random
    state. So is dropout, since the step also seeds torch's own generator.
    """
    batch = min(solver.batch, len(examples) // world * world)
    per_epoch = len(examples) // batch
    device = examples.labels_N.device
    mirrored = torch.rand(len(examples), generator=_generator(seed, "flip")) < 0.5

    def indices() -> Iterator[Tensor]:
        for epoch in count(start // per_epoch):
            order = torch.randperm(len(examples), generator=_generator(seed, "epoch", epoch))
            rows = order[: per_epoch * batch].view(per_epoch, batch)[:, rank::world]
            yield from rows[max(0, start - epoch * per_epoch) :]

    for step, (rows, images) in enumerate(examples.load(indices()), start):
        step_seed = derive_seed(seed, step, rank)
        torch.default_generator.manual_seed(step_seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(step_seed)
        reach = round(solver.shift * images.shape[1])
        if solver.flip or reach:
            flips = (mirrored[rows] ^ bool(step // per_epoch % 2)) & solver.flip
            offsets = torch.randint(-reach, reach + 1, (2, len(rows)), device=device)
            images = augment(images, flips.to(device), offsets)
        yield images.permute(0, 3, 1, 2), examples.labels_N[rows.to(device)]


def augment(images_NHWC: Tensor, flips_N: Tensor, offsets_2N: Tensor) -> Tensor:
    """Mirror and shift each image, in one gather. Edge pixels fill what a shift uncovers."""
    images, side, _, channels = images_NHWC.shape
    line = torch.arange(side, device=images_NHWC.device)
    rows, columns = (line + offsets_2N[:, :, None]).clamp_(0, side - 1)
    columns = torch.where(flips_N[:, None], side - 1 - columns, columns)
    rows = rows + torch.arange(images, device=line.device)[:, None] * side
    pixels = (rows[:, :, None] * side + columns[:, None, :]).flatten()
    return images_NHWC.reshape(-1, channels).index_select(0, pixels).view(images_NHWC.shape)


def _generator(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))
