"""Printing. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from resladder.runs.results import Results

_UNWRAPPED = 10_000


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1))


def console(*, stderr: bool = False) -> "Console":
    """Users' names are never read as markup, and a pipe gets whole lines."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    from rich.table import Column, Table

    made = Table(*(Column(head, overflow="fold") for head in heads), box=None, pad_edge=False)
    for row in rows:
        made.add_row(*("" if cell is None else str(cell) for cell in row))
    return made


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (printer := console()).capture() as captured:
        printer.print(table(heads, rows))
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.1f} s"


def print_comparison(results: "Results") -> None:
    from resladder.analysis.comparison import accuracy

    comparison = results.comparison
    rows = [
        [
            arm.name,
            arm.kind,
            accuracy(arm),
            seconds(arm.train_seconds),
            arm.speed_up,
            " → ".join(
                [f"{size} px {top1:.1%}" for size, top1 in arm.rungs.items() if len(arm.rungs) > 1]
                + [f"{top1:.1%}" for top1 in arm.after_batch if len(arm.after_batch) > 1]
            ),
        ]
        for arm in comparison.arms
    ]
    if rows:
        print_table(["arm", "kind", "top-1", "training", "speed-up", "on the way"], rows)
        print("", comparison.verdict, *comparison.notes, sep="\n")
    if results.report:
        print(f"Report: {results.report}")
