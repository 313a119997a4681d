"""The geometry of line charts and of the DAG. The templates turn it into SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from resladder.report.graph import direct_inputs
from resladder.store.records import StageRecord

WIDTH, HEIGHT = 560, 320
LEFT, RIGHT, TOP, BOTTOM = 56, 544, 14, 272
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#7f5fc4", "#6b6b6b")
DIGIT, LINE = 7, 13  # The room that a label takes.

XY = tuple[float, float]
Mark = tuple[float, float, str]


@dataclass(frozen=True)
class Series:
    name: str
    points: list[XY]
    dashed: bool = False
    marks: list[Mark] = field(default_factory=list)
    """Points to draw as dots, each with a label."""


@dataclass(frozen=True)
class Chart:
    """Series and ticks in pixels."""

    x_title: str
    y_title: str
    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    def label_places(self) -> dict[Mark, float]:
        """The height of each mark's label: the nearest to its dot that covers no other label."""
        places: dict[Mark, float] = {}
        for mark in dict.fromkeys(mark for line in self.series for mark in line.marks if mark[2]):
            x, y, label = mark
            taken = [
                height
                for (other_x, _, other), height in places.items()
                if abs(x - other_x) < DIGIT * (len(label + other) + 1) / 2
            ]
            heights = (h for n in count() for h in (y - 7 - n * LINE, y + 16 + n * LINE) if h > 10)
            places[mark] = next(h for h in heights if all(abs(h - t) >= LINE for t in taken))
        return places


def line_chart(
    series: Sequence[Series], x_title: str, y_title: str, *, log_x: bool = False
) -> Chart:
    xs, ys = zip(*(point for line in series for point in line.points), strict=True)
    x_at, x_ticks = _axis(min(xs), max(xs), LEFT, RIGHT, log_x)
    y_at, y_ticks = _axis(min(ys), max(ys), BOTTOM, TOP, False)
    placed = [
        Series(
            line.name,
            [(x_at(x), y_at(y)) for x, y in line.points],
            line.dashed,
            [(x_at(x), y_at(y), label) for x, y, label in line.marks],
        )
        for line in series
    ]
    return Chart(x_title, y_title, placed, x_ticks, y_ticks)


def _axis(
    low: float, high: float, start: float, end: float, log: bool
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    warp: Callable[[float], float] = math.log10 if log else float
    margin = 0.06 * (warp(high) - warp(low)) or 0.5
    first, last = warp(low) - margin, warp(high) + margin

    def position(value: float) -> float:
        return round(start + (warp(value) - first) / (last - first) * (end - start), 1)

    if log:
        decades = range(math.floor(first), math.ceil(last))
        ticks = [m * 10.0**d for d in decades for m in ((1, 2, 5) if len(decades) < 5 else (1,))]
    else:
        unit = 10.0 ** math.floor(math.log10((last - first) / 7))
        step = next(m * unit for m in (1, 2, 5, 10) if (last - first) / (m * unit) <= 7)
        ticks = [n * step for n in range(math.ceil(first / step), math.floor(last / step) + 1)]
    return position, [
        (position(tick), f"{tick:g}") for tick in ticks if first <= warp(tick) <= last
    ]


class Cell(NamedTuple):
    column: int
    row: int
    parents: list[str]


def dag_cells(records: Mapping[str, StageRecord]) -> dict[str, Cell]:
    """Where each stage that was not skipped is drawn. A chain of stages keeps to one row."""
    hidden = {name for name, record in records.items() if record.status == "skipped"}
    cells: dict[str, Cell] = {}
    continued, rows = set(), count()
    for name, parents in direct_inputs([r.stage for r in records.values()], hidden).items():
        lead = max(parents, key=lambda parent: cells[parent].column, default=None)
        row = next(rows) if lead is None or lead in continued else cells[lead].row
        cells[name] = Cell(0 if lead is None else cells[lead].column + 1, row, parents)
        continued.add(lead)
    return cells
