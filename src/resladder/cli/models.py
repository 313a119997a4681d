"""Commands that use a trained model: predict, evaluate and export."""

import csv
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.serving import Prediction

app = Typer()


@app.command()
def predict(
    run: opt.RunName,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files or folders.")],
    arm: opt.Arm = None,
    top_k: Annotated[int, Option(min=1, help="Give this many classes an image.")] = 1,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Classify images with a run's model."""
    from resladder import api

    if as_csv and as_json:
        raise BadInput("give --csv or --json, not both")
    everything = list(api.load_model(api.read_run(run, store), arm).predict(images, top_k))
    predictions = [prediction for prediction in everything if not prediction.fault]
    rows = [(p.path, label, f"{score:.4f}") for p in predictions for label, score in p.ranking]
    if as_json:
        output.print_json([_document(prediction, top_k) for prediction in predictions])
    elif as_csv:
        _print_csv([("path", "label", "confidence"), *rows])
    else:
        output.print_table(["path", "label", "confidence"], rows)
    if faults := [f"\n  {p.path}: {p.fault}" for p in everything if p.fault]:
        raise BadInput(f"{len(faults)} file(s) could not be classified:{''.join(faults)}")


@app.command()
def evaluate(
    run: opt.RunName,
    data: Annotated[str, Option(metavar="SOURCE", help="Labelled images.")],
    arm: opt.Arm = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Score a run's model on other labelled images."""
    from resladder import api

    scored = api.load_model(api.read_run(run, store), arm).evaluate(data)
    output.warn(f"skipped {name}: {cause}" for name, cause in scored["damaged"])
    output.warn(
        f"the model has no class {name!r}, so gets it wrong" for name in scored["unknown_classes"]
    )
    if as_json:
        output.print_json(scored)
    else:
        print("top-1 {top1:.2%}, top-5 {top5:.2%}, on {images:,} images".format_map(scored))


@app.command()
def export(
    run: opt.RunName,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .onnx, .pt2 or .safetensors.")],
    arm: opt.Arm = None,
    store: opt.StoreUri = None,
) -> None:
    """Write a run's model for use without resladder."""
    from resladder import api

    print(*api.load_model(api.read_run(run, store), arm).export(out), sep="\n")


def _document(prediction: "Prediction", top_k: int) -> dict[str, object]:
    ranking = [{"label": label, "confidence": score} for label, score in prediction.ranking]
    return {"path": prediction.path, **ranking[0], **({"top": ranking} if top_k > 1 else {})}


def _print_csv(rows: Sequence[Sequence[str]]) -> None:
    """A spreadsheet would run a cell that looks like a formula, so that gets an apostrophe."""
    formula = re.compile(r"^(?![-+]?[\d.]+$)(?=[-=+@\t\r])")
    csv.writer(sys.stdout).writerows([formula.sub("'", cell) for cell in row] for row in rows)
