"""Commands that read a source and train nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.experiment.data import Data

app = Typer()
_TABLE_ROWS = 50

Source = Annotated[str, Argument(help="A folder, archive or s3:// address.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Say how to read it, as in data.labels=tags.csv."),
]


@app.command()
def inspect(source: Source, settings: Settings = None, as_json: opt.AsJson = False) -> None:
    """Say how a source is read, and what is wrong with it."""
    from resladder.data.inspection import inspect_source

    inspection = inspect_source(_data(settings, source=source))
    if as_json:
        output.print_json(inspection.model_dump(mode="json"))
        return
    print(*inspection.lines(), "", sep="\n")
    rows = [[name, *counts.values()] for name, counts in inspection.class_counts.items()]
    output.print_table(["class", *inspection.counts], rows[:_TABLE_ROWS])
    if len(rows) > _TABLE_ROWS:
        print(f"and {len(rows) - _TABLE_ROWS:,} more classes, which --json lists")


@app.command()
def dataset(
    source: Source,
    out: Annotated[Path, Option(help="The folder to write.")],
    sizes: Annotated[str, Option(help="Sides in pixels.")] = "8,16,32",
    fit: Annotated[Literal["squash", "crop"], Option(help="How images become square.")] = "squash",
    max_damaged: Annotated[
        float, Option(min=0, max=0.99, help="The share that may be skipped.")
    ] = 0.01,
    settings: Settings = None,
    as_json: opt.AsJson = False,
) -> None:
    """Decode images into LMDB at several sizes, for `open_dataset`."""
    from resladder import limits
    from resladder.cli.progress import say_findings
    from resladder.data.build import build_dataset

    sides = [int(side) if side.strip().isdecimal() else 0 for side in sizes.split(",")]
    if not all(0 < side <= limits.RUNG_PIXELS for side in sides):
        raise BadInput(
            f"--sizes takes numbers up to {limits.RUNG_PIXELS}, like 8,16,32, not {sizes!r}"
        )
    data = _data(settings, source=source, fit=fit, max_damaged=max_damaged)
    summary = build_dataset(data, sides, out)
    say_findings(summary)
    if as_json:
        output.print_json(summary)
    else:
        val = f", {summary['val']:,} validation" if summary["val"] else ""
        print(
            f"{summary['train']:,} training{val} and {summary['test']:,} test images "
            f"in {summary['classes']:,} classes"
        )


def _data(settings: list[str] | None, **fields: Any) -> "Data":
    from difflib import get_close_matches

    from pydantic import ValidationError

    from resladder.experiment.data import Data
    from resladder.experiment.loading import parse_settings

    known = [f"data.{name}" for name in Data.model_fields if name != "source"]
    for path, value in parse_settings(settings or ()).items():
        if path not in known:
            close = get_close_matches(f"data.{path.removeprefix('data.')}", known, n=1, cutoff=0.75)
            advice = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(known)}"
            raise BadInput(f"--set cannot change {path} here. {advice}")
        fields[path.removeprefix("data.")] = value
    try:
        return Data.model_validate(fields)
    except ValidationError as error:
        cause = error.errors()[0]
        message = cause["msg"].removeprefix("Value error, ")
        raise BadInput(f"data.{cause['loc'][0]}: {message} (given {cause['input']!r})") from None
