"""Labelled feature vectors. They stay in their files until read, so there may be any number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

NO_GUESS = -1
COLUMNS = ("identity", "label", "group", "role", "batch", "guess")
"""What is known of each row.

`batch` counts the `learn` runs before the one that it came with. `guess` is the label that the
model gives it when it is not fitted to its group, or `NO_GUESS`.
"""
_PLACE = ("table", "row")
_BLOCK_ROWS = 1024

Table = Path | NDArray[Any]
"""A structured array, or its .npy file, with the `COLUMNS` and a half-precision field a depth."""


class Role(IntEnum):
    UNSEEN = 0
    """The head is fitted to it and the net was not, so leaving it out judges the model fairly."""
    TRAINED_ON = 1
    """The net was trained on it, so leaving it out of the head would still flatter."""
    TEST = 2
    """From a validation or test split. It is scored, and nothing is fitted to it."""
    STAND_IN = 3
    """Made up from a net's last layer, since the real images were gone."""


@dataclass(frozen=True)
class Features:
    """A row for each image. Indexing, joining and relabelling move no vector."""

    widths: tuple[int, ...]
    """The length of the vector from each depth of the net, shallowest first."""
    tables: tuple[Table, ...]
    index: NDArray[Any]
    """The `COLUMNS`, and each row's place in `tables`."""

    @classmethod
    def of(cls, depths: Sequence[Tensor], **columns: ArrayLike) -> Self:
        """From an N×D tensor for each depth. Columns that are not given are zero."""
        table = np.zeros(len(depths[0]), _layout([part.shape[1] for part in depths]))
        largest = torch.finfo(torch.half).max
        for depth, part in enumerate(depths):
            table[f"depth{depth}"] = part.float().clamp(-largest, largest).half().numpy(force=True)
        table["guess"] = NO_GUESS
        return cls.open(table).having(**columns)

    @classmethod
    def open(cls, table: Table) -> Self:
        layout, count = _mapped(table).dtype, len(_mapped(table))
        index = np.zeros(count, [(name, np.int64) for name in (*COLUMNS, *_PLACE)])
        for start in range(0, count, 16 * _BLOCK_ROWS):
            rows = slice(start, start + 16 * _BLOCK_ROWS)
            index[list(COLUMNS)][rows] = _mapped(table)[list(COLUMNS)][rows]
        index["row"] = np.arange(count)
        widths = (layout[name].shape[0] for name in layout.names or () if name not in COLUMNS)
        return cls(tuple(widths), (table,), index)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Down to the depth that all of them have."""
        tables: list[Table] = []
        indices = []
        for part in parts:
            indices.append(part.having(table=part.index["table"] + len(tables)).index)
            tables += part.tables
        widths = min((part.widths for part in parts), key=len)
        return cls(widths, tuple(tables), np.concatenate(indices))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Tensor | NDArray[Any] | slice) -> Self:
        return replace(self, index=self.index[rows.numpy() if isinstance(rows, Tensor) else rows])

    def column(self, name: str) -> Tensor:
        return torch.from_numpy(self.index[name].copy())

    @property
    def labels_N(self) -> Tensor:
        return self.column("label")

    @property
    def groups_N(self) -> Tensor:
        return self.column("group")

    def having(self, **columns: ArrayLike) -> Self:
        """The same vectors, with new values in some columns."""
        index = self.index.copy()
        for name, values in columns.items():
            index[name] = np.asarray(values)
        return replace(self, index=index)

    def down_to(self, depth: int) -> Self:
        return replace(self, widths=self.widths[:depth])

    def last(self, depths: int) -> Self:
        """The same rows with only their last depths. This reads them."""
        return self.of(self._depths()[-depths:], **self._columns())

    def beside(self, partner: Self, depths: int) -> Self:
        """With another net's last depths of the same images, deepest first, as a pair gives."""
        return self.of([*self._depths(), *partner._depths()[::-1][:depths]], **self._columns())

    def places_of(self, identities_M: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each identity, a row that has it, or −1."""
        if not len(self):
            return np.full(len(identities_M), -1)
        order = self.index["identity"].argsort(kind="stable")
        ordered = self.index["identity"][order]
        found = ordered.searchsorted(identities_M).clip(max=len(self) - 1)
        return np.where(ordered[found] == identities_M, order[found], -1)

    def read(self) -> Tensor:
        """N×D: each row's vectors from every depth, side by side."""
        values_ND = np.empty((len(self), sum(self.widths)), np.float16)
        for table in np.unique(self.index["table"]):
            (rows,) = np.nonzero(self.index["table"] == table)
            found = _mapped(self.tables[table])[self.index["row"][rows]]
            values_ND[rows] = np.hstack([found[f"depth{at}"] for at in range(len(self.widths))])
        return torch.from_numpy(values_ND).float()

    def blocks(self) -> Iterator[Self]:
        """Consecutive runs of rows, each small enough to read."""
        return (self[start : start + _BLOCK_ROWS] for start in range(0, len(self), _BLOCK_ROWS))

    def save(self, path: Path) -> None:
        """Write one table, a block at a time."""
        layout = _layout(self.widths)
        header = {"descr": layout.descr, "fortran_order": False, "shape": (len(self),)}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for block in self.blocks():
                table = _mapped(self.of(block._depths()).tables[0])
                table[list(COLUMNS)] = block.index[list(COLUMNS)]
                table.tofile(file)

    def _depths(self) -> Sequence[Tensor]:
        return torch.split(self.read(), list(self.widths), 1)

    def _columns(self) -> dict[str, NDArray[np.int64]]:
        return {name: self.index[name] for name in COLUMNS}


def spread(values_ND: Tensor, widths: Sequence[int]) -> Tensor:
    """Each feature's standard deviation, with a floor that keeps a dead unit's noise small."""
    parts = values_ND.std(0, correction=0).split(list(widths))
    return torch.cat([part + 0.05 * part.mean() + 1e-8 for part in parts])


def standardised(values_ND: Tensor, widths: Sequence[int]) -> Tensor:
    return (values_ND - values_ND.mean(0)) / spread(values_ND, widths)


def _layout(widths: Sequence[int]) -> np.dtype[Any]:
    depths = [(f"depth{depth}", np.float16, (width,)) for depth, width in enumerate(widths)]
    return np.dtype([*((name, np.int64) for name in COLUMNS), *depths])


def _mapped(table: Table) -> NDArray[Any]:
    """A file is mapped anew for each read, so that pages that were read do not stay resident."""
    return np.load(table, mmap_mode="r") if isinstance(table, Path) else table
