"""Commands that use a trained model: predict, evaluate, export and serve."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.serving.predictor import Predictor

app = Typer()

Model = Annotated[str, Argument(metavar="MODEL", help="A run's name, an @NAME or an ONNX file.")]
Unknown = Annotated[
    float | None,
    Option(metavar="SHARE", help="Mark images of no known class, and this share of the rest."),
]
Precision = Annotated[
    float | None,
    Option(metavar="SHARE", help="Mark unsure answers, so this share of the rest is right."),
]


@app.command()
def predict(
    model: Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Files or folders.")],
    arm: opt.Arm = None,
    top_k: Annotated[int, Option(min=1, help="Give this many classes an image.")] = 1,
    unknown: Unknown = None,
    precision: Precision = None,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Draw where each image's evidence lies, in DIR.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Classify images."""
    if as_csv and as_json:
        raise BadInput("give --csv or --json, not both")
    predictor = _load(model, store, arm)
    if threshold := predictor.threshold(precision):
        output.say(str(threshold))
    everything = predictor.predict(images, top_k, unknown=unknown, precision=precision)
    output.warn(f"{p.path}: {p.warning}" for p in everything if p.warning)
    predictions = [prediction for prediction in everything if not prediction.fault]
    marks = [mark for mark, asked in (("unknown", unknown), ("unsure", threshold)) if asked]
    header = ["path", "label", "confidence", *marks]
    rows = [
        [p.path, label, f"{score:.4f}", *("yes" if getattr(p, mark) else "no" for mark in marks)]
        for p in predictions
        for label, score in (p.ranking if top_k > 1 else [(p.label, p.confidence)])
    ]
    if explain:
        output.say(f"{len(predictor.explain(images, explain)):,} picture(s) are in {explain}")
    if as_json:
        output.print_json([prediction.document() for prediction in predictions])
    elif as_csv:
        from resladder.report.csv_text import as_csv as csv_text

        print(csv_text([header, *rows]), end="")
    else:
        output.print_table(header, rows)
    if faults := [f"\n  {p.path}: {p.fault}" for p in everything if p.fault]:
        raise BadInput(f"{len(faults)} file(s) could not be classified:{''.join(faults)}")


@app.command()
def evaluate(
    model: Model,
    data: Annotated[str, Option(metavar="SOURCE", help="Labelled images.")],
    arm: opt.Arm = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Score a model on labelled images, leaving out those that it learned from."""
    from resladder.cli.progress import say_findings

    scored = _load(model, store, arm).evaluate(data)
    del scored["per_image"]
    say_findings({key: scored[key] for key in ("reading", "warnings")})
    if as_json:
        output.print_json(scored)
        return
    which = "the source's test split" if scored["split"] == "test" else "the whole source"
    print(f"{_headline(scored) if scored['images'] else 'No image is new to the model'} ({which})")
    if seen := scored["training_images"]:
        print(
            f"{seen:,} of the images are the model's own training images, or related to them. "
            f"With them: {_headline(scored['with_training_images'])}"
        )
    if not scored["images"]:
        return
    other = (
        "micro F1 {micro_f1:.2%}"
        if "micro_f1" in scored
        else "balanced accuracy {balanced_accuracy:.2%}"
    )
    print((other + ", macro F1 {macro_f1:.2%}\n").format_map(scored))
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
    model: Model,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="An .onnx, .pt2 or .safetensors. The default is the store."),
    ] = None,
    arm: opt.Arm = None,
    precision: Precision = None,
    int8: Annotated[bool, Option("--int8", help="Quantise an ONNX file, and compare it.")] = False,
    data: Annotated[
        str | None, Option(metavar="SOURCE", help="Images for --int8, if not the run's own.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Write a run's model for use without resladder, or without torch."""
    if out is None and (int8 or data or precision is not None):
        raise BadInput("--int8, --data and --precision need --out")
    predictor = _load(model, store, arm)
    if out is None:
        files, compared = [f"{predictor.store_export().uri}/model.onnx"], None
    else:
        written = predictor.export(out, int8=int8, data=data, precision=precision)
        files, compared = [*map(str, written)], written.int8
    output.warn(compared.warnings if compared else ())
    if threshold := predictor.threshold(precision):
        output.say(str(threshold))
    if as_json:
        found = {"int8": compared, "precision": threshold}
        figures = {name: value and asdict(value) for name, value in found.items()}
        output.print_json({"model": predictor.name, "files": files, **figures})
        return
    print(*files, sep="\n")
    if compared:
        rows = [
            [name, f"{each.top1:.2%}", f"{each.milliseconds:.2f} ms", f"{each.megabytes:.2f} MB"]
            for name, each in (("float32", compared.before), ("int8", compared.after))
        ]
        accuracy = f"accuracy on {compared.images:,} {compared.split} images"
        output.print_table(["", accuracy, "latency on one core", "size"], rows)


@app.command()
def serve(
    model: Model,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines connect.")] = "127.0.0.1",
    arm: opt.Arm = None,
    unknown: Unknown = None,
    precision: Precision = None,
    poll: Annotated[float, Option(min=0.05, help="Seconds between looks at an @NAME.")] = 2,
    store: opt.StoreUri = None,
) -> None:
    """Answer the Open Inference Protocol, and POST /predict with an image file."""
    from resladder.serving.server.listening import listen, make_server
    from resladder.serving.server.live import Live
    from resladder.store import Store

    live = Live(model, Store(store), arm, unknown, precision)
    with listen(host, port) as listener, live.following(poll, output.say):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        output.say(f"serving {live.current.model.name} as {live.name!r} at {address}")
        with suppress(KeyboardInterrupt):  # The server passes a signal on once it has shut down.
            make_server(live).run([listener])


def _load(model: str, store: str | None, arm: str | None) -> "Predictor":
    from resladder.serving.loading import load_model

    predictor = load_model(model, arm, store=store)
    output.say(f"model: {predictor.name}")
    return predictor


def _headline(scored: dict[str, Any]) -> str:
    from resladder.serving.card import describe

    if scored.get("mean_average_precision") is None:
        figures = f"top-1 {describe(scored)}, top-5 {scored['top5']:.2%}"
    else:
        figures = f"mean average precision {describe(scored, 'mean_average_precision')}"
        figures += f", exact match {scored['top1']:.2%}"
    return f"{figures}, on {scored['images']:,} images"
