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
    from resladder.analysis.comparison import is_one_model, trials_of
    from resladder.report import tables

    comparison = results.comparison
    arms = comparison.arms
    shown = [tables.accuracies(arms), tables.times(arms), tables.speed_ups(arms)]
    if is_one_model(trials_of(results.state.records)):
        shown = shown[:1] if arms and len(arms[0].rungs) > 1 else []
    for heads, rows in [*shown, tables.retention(arms)]:
        if rows:
            print_table(heads, rows)
            print()
    if arms:
        print(comparison.verdict, *comparison.notes, sep="\n")
    models = (results.state.records[trial.model] for trial in trials_of(results.state.records))
    licences = (record.metrics.get("licence") for record in models)
    for licence in dict.fromkeys(filter(None, licences)):
        print(f"Licence of the pretrained weights: {licence}")
    for found in (record.metrics for record in results.state.records.values()):
        if "promoted" in found:
            print(f"Promoted to @{found['promoted']}. {found['reason']}")
    if results.report:
        print(f"Report: {results.report}")
