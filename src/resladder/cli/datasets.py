"""Commands that read a source and train nothing."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

app = Typer()


@app.command()
def dataset(
    source: Annotated[str, Argument(help="A folder, archive or s3:// address.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    sizes: Annotated[str, Option(help="Sides in pixels.")] = "8,16,32",
    fit: Annotated[Literal["squash", "crop"], Option(help="How images become square.")] = "squash",
    max_damaged: Annotated[
        float, Option(min=0, max=0.99, help="The share that may be skipped.")
    ] = 0.01,
    as_json: opt.AsJson = False,
) -> None:
    """Decode images into LMDB at several sizes, for `open_dataset`."""
    from resladder import limits
    from resladder.data.build import build_dataset
    from resladder.experiment.data import Data

    sides = [int(side) if side.strip().isdecimal() else 0 for side in sizes.split(",")]
    if not all(0 < side <= limits.RUNG_PIXELS for side in sides):
        raise BadInput(
            f"--sizes takes numbers up to {limits.RUNG_PIXELS}, like 8,16,32, not {sizes!r}"
        )
    summary = build_dataset(Data(source=source, fit=fit, max_damaged=max_damaged), sides, out)
    output.warn(summary["warnings"])
    if as_json:
        output.print_json(summary)
    else:
        print(
            "{train:,} training and {test:,} test images in {classes:,} classes".format_map(summary)
        )
