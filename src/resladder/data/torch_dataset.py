"""A stored dataset for use in one's own PyTorch code."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from resladder.data.database import DESCRIPTION, StoredDataset
from resladder.errors import BadInput
from resladder.experiment.data import SPLITS, Split
from resladder.labels.sets import truths


class ImageDataset(Dataset[tuple[Tensor, Any]]):
    """Pairs of a `uint8` C×H×W image and its index in `classes`.

    With several labels an image, the second is a float for each of `classes`: one or zero.
    """

    def __init__(self, stored: StoredDataset, size: int, split: Split) -> None:
        self.classes = list(stored.description.classes)
        self._images = stored.images(split, size)
        self._labels = stored.labels(split)
        sets = stored.description.label_sets
        self._targets_SK = None if sets is None else truths(sets, len(self.classes))
        self.mean = torch.from_numpy(stored.mean(size))

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Any]:
        position = range(len(self))[index]
        image = torch.from_numpy(self._images.take([position])[0])
        label = int(self._labels[position])
        target = label if self._targets_SK is None else torch.tensor(self._targets_SK[label])
        return image.permute(2, 0, 1).contiguous(), target


def open_dataset(path: str | os.PathLike[str], size: int, split: Split = "train") -> ImageDataset:
    """Open one size and split of what `resladder dataset` wrote."""
    folder = Path(path).resolve()
    if split not in SPLITS:
        raise BadInput(f"the split must be 'train', 'val' or 'test', not {split!r}")
    if not (folder / DESCRIPTION).is_file():
        raise BadInput(f"{path} holds no dataset. Make one with `resladder dataset`")
    return ImageDataset(StoredDataset(folder.joinpath), size, split)
