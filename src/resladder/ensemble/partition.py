"""Splitting one training set into batches, to try incremental learning on it."""

import torch
from torch import Tensor

from resladder.errors import BadInput
from resladder.experiment.arms import Batches


def split_into_batches(labels_N: Tensor, batches: Batches, seed: int) -> list[Tensor]:
    """The indices in each batch. No image is in two."""
    order = torch.randperm(len(labels_N), generator=torch.Generator().manual_seed(seed))
    classes = labels_N.unique()
    available = len(labels_N) if batches.classes == "random" else len(classes)
    if batches.count > available:
        raise BadInput(f"batches.count: {available} cannot be split into {batches.count} batches")
    if batches.classes == "random":
        return [part[: batches.images] for part in order.tensor_split(batches.count)]

    parts: list[list[Tensor]] = [[] for _ in range(batches.count)]
    for first, group in enumerate(classes.tensor_split(batches.count)):
        takers = parts[first : None if batches.classes == "accumulate" else first + 1]
        for label in group:
            shares = order[labels_N[order] == label].tensor_split(len(takers))
            for part, share in zip(takers, shares, strict=True):
                part.append(share)
    return [_in_turn(part)[: batches.images] for part in parts]


def _in_turn(shares: list[Tensor]) -> Tensor:
    """One of each class, then a second of each, so that any first part is balanced."""
    turns = torch.cat([torch.arange(len(share)) for share in shares])
    return torch.cat(shares)[turns.argsort(stable=True)]
