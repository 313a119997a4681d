"""Labelled examples, and reading them in batches."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from resladder.data.database import ImageFile


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def seeded_generator(*parts: object) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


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
            return self.images.index_select(0, send(indices, device))
        return send(torch.from_numpy(self.images.take(indices.tolist())), device)

    def subset(self, indices: Tensor) -> Self:
        labels = self.labels_N[send(indices, self.labels_N.device)]
        return replace(self, images=self.take(indices), labels_N=labels)

    def load(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        """The images at each batch of indices. Streamed ones are read a batch ahead."""
        if isinstance(self.images, Tensor):
            yield from map(self.take, batches)
            return
        file = self.images
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(file.take, indices.tolist()) for indices in batches)
            ahead = next(reads, None)
            while ahead:
                current, ahead = ahead, next(reads, None)
                yield send(torch.from_numpy(current.result()), self.labels_N.device)

    def inputs(self, batches: Iterable[Tensor]) -> Iterator[Tensor]:
        """The same as N×C×H×W, which is what a net takes."""
        return (images_NHWC.permute(0, 3, 1, 2) for images_NHWC in self.load(batches))

    def in_order(self, batch: int) -> Iterator[Tensor]:
        return self.inputs(torch.arange(len(self)).split(batch))
