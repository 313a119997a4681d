"""Commands that use a trained model: predict, evaluate and export."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.serving import Prediction, Predictor

app = Typer()


@app.command()
def predict(
    run: opt.RunName,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files or folders.")],
    arm: opt.Arm = None,
    top_k: Annotated[int, Option(min=1, help="Give this many classes an image.")] = 1,
    unknown: Annotated[
        float | None,
        Option(metavar="SHARE", help="Mark images of no known class, and this share of the rest."),
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Classify images with a run's model."""
    from resladder.report.tables import as_csv as csv_text

    if as_csv and as_json:
        raise BadInput("give --csv or --json, not both")
    everything = list(_load(run, store, arm).predict(images, top_k, unknown=unknown))
    output.warn(f"{p.path}: {p.warning}" for p in everything if p.warning)
    predictions = [prediction for prediction in everything if not prediction.fault]
    header = ["path", "label", "confidence", *(["unknown"] if unknown else [])]
    rows = [
        [p.path, label, f"{score:.4f}", "yes" if p.unknown else "no"][: len(header)]
        for p in predictions
        for label, score in p.ranking
    ]
    if as_json:
        output.print_json([_document(prediction, top_k) for prediction in predictions])
    elif as_csv:
        print(csv_text([header, *rows]), end="")
    else:
        output.print_table(header, rows)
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
    from resladder.cli.progress import say_findings

    scored = _load(run, store, arm).evaluate(data)
    say_findings(scored)
    if as_json:
        output.print_json(scored)
        return
    which = "the source's test split" if scored["split"] == "test" else "the whole source"
    print(f"{_headline(scored)} ({which})")
    if seen := scored["training_images"]:
        others = scored["without_training_images"]
        rest = f" Without them: {_headline(others)}" if others else ""
        print(f"{seen:,} of them are the model's own training images.{rest}")
    print("balanced accuracy {balanced_accuracy:.2%}, macro F1 {macro_f1:.2%}\n".format_map(scored))
    columns = zip(
        *(scored[key] for key in ("classes", "support", "precision", "recall")), strict=True
    )
    rows = [
        [name, f"{images:,}", *(None if share is None else f"{share:.1%}" for share in shares)]
        for name, images, *shares in columns
    ]
    output.print_table(["class", "images", "precision", "recall"], rows)


@app.command()
def export(
    run: opt.RunName,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .onnx, .pt2 or .safetensors.")],
    arm: opt.Arm = None,
    int8: Annotated[bool, Option("--int8", help="Quantise an ONNX file, and compare it.")] = False,
    data: Annotated[
        str | None, Option(metavar="SOURCE", help="Images for --int8, if not the run's own.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Write a run's model for use without resladder."""
    model = _load(run, store, arm)
    files = model.export(out, int8=int8, data=data)
    compared = files.int8
    output.warn(compared.warnings if compared else ())
    if as_json:
        figures = asdict(compared) if compared else None
        output.print_json({"model": model.name, "files": [*map(str, files)], "int8": figures})
        return
    print(*files, sep="\n")
    if compared:
        rows = [
            [name, f"{each.top1:.2%}", f"{each.milliseconds:.2f} ms", f"{each.megabytes:.2f} MB"]
            for name, each in (("float32", compared.before), ("int8", compared.after))
        ]
        accuracy = f"accuracy on {compared.images:,} {compared.split} images"
        output.print_table(["", accuracy, "latency on one core", "size"], rows)


def _load(run: str, store: str | None, arm: str | None) -> "Predictor":
    from resladder import api

    model = api.load_model(api.read_run(run, store), arm)
    output.say(f"model: {model.name}")
    return model


def _headline(scored: dict[str, Any]) -> str:
    return "top-1 {top1:.2%}, top-5 {top5:.2%}, on {images:,} images".format_map(scored)


def _document(prediction: "Prediction", top_k: int) -> dict[str, object]:
    ranking = [{"label": label, "confidence": score} for label, score in prediction.ranking]
    asked = {"top": ranking if top_k > 1 else None, "unknown": prediction.unknown}
    extra = {name: value for name, value in asked.items() if value is not None}
    return {"path": prediction.path, **ranking[0], **extra}
