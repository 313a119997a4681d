"""Labelled feature vectors: extracting them, and keeping them for later learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from resladder.models.classifier import Classifier
from resladder.schema import Document

FILE = "features.safetensors"
MOST_KEPT = 20_000
ROUNDING_NOISE = 0.01
"""How far bfloat16 may move images, as a mean squared difference of standardised features.

Two different images are about 2 apart.
"""
_LARGEST_HALF = torch.finfo(torch.half).max


class _Header(Document):
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Features:
    """A row for each image: its features from every depth side by side, shallowest first."""

    values_ND: Tensor
    labels_N: Tensor
    widths: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.labels_N)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.values_ND[rows], self.labels_N[rows], self.widths)

    def spread(self) -> Tensor:
        """Each feature's standard deviation, with a floor that keeps a dead unit's noise small."""
        parts = self.values_ND.std(0, correction=0).split(self.widths)
        return torch.cat([part + 0.05 * part.mean() + 1e-8 for part in parts])

    def down_to(self, depth: int) -> Self:
        widths = self.widths[:depth]
        return type(self)(self.values_ND[:, : sum(widths)], self.labels_N, widths)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        values = torch.cat([part.values_ND for part in parts])
        return cls(values, torch.cat([part.labels_N for part in parts]), parts[0].widths)

    def save(self, path: Path) -> None:
        """Write the first `MOST_KEPT` rows, in half precision."""
        kept = self[:MOST_KEPT]
        values = kept.values_ND.half().contiguous()
        header = _Header(widths=self.widths).model_dump_json()
        save_file({"values": values, "labels": kept.labels_N.clone()}, path, {"header": header})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            header = _Header.parse(file.metadata()["header"], path.name)
            return cls(file.get_tensor("values").float(), file.get_tensor("labels"), header.widths)


@torch.no_grad()
def extract(
    net: Classifier, depth: int, images_NCHW: Tensor, labels_N: Tensor, *, bfloat16: bool = False
) -> Features:
    with torch.autocast(images_NCHW.device.type, torch.bfloat16, bfloat16):
        parts = [part.float() for part in net.eval().features(images_NCHW, depth)]
    widths = tuple(part.shape[1] for part in parts)
    # Rounded as they will be stored, so that a head fitted later is the one that is fitted now.
    values_ND = torch.cat(parts, 1).clamp(-_LARGEST_HALF, _LARGEST_HALF).half().float()
    return Features(values_ND.cpu(), labels_N.cpu(), widths)


def survives_bfloat16(net: Classifier, images_NCHW: Tensor) -> bool:
    """Whether rounding moves these images' features far less than the images differ.

    It does not where they are nearly alike, as on a production line, nor for some nets.
    """
    given = net, net.feature_depths, images_NCHW, torch.zeros(len(images_NCHW))
    exact, rounded = extract(*given), extract(*given, bfloat16=True)
    errors_ND = (rounded.values_ND - exact.values_ND) / exact.spread()
    return bool(errors_ND.square().mean() < ROUNDING_NOISE)


def balanced_order(labels_N: Tensor, seed: int) -> Tensor:
    """A shuffle that takes an image of each class in turn, so that every prefix is balanced."""
    order = torch.randperm(len(labels_N), generator=torch.Generator().manual_seed(seed))
    by_class = order[labels_N[order].argsort(stable=True)]
    return by_class[turns(labels_N[by_class]).argsort(stable=True)]


def turns(labels_N: Tensor) -> Tensor:
    """For each image, how many of its class come before it."""
    counted = torch.cat([torch.arange(count) for count in labels_N.bincount().tolist()])
    return torch.empty_like(counted).scatter_(0, labels_N.argsort(stable=True), counted)
