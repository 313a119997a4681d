"""The command that picks images to label."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

app = Typer()


@app.command()
def suggest(
    given: Annotated[
        list[str],
        Argument(metavar="[RUN] POOL", help="The latest model, if any, and a folder of images."),
    ],
    count: Annotated[int, Option(min=1, help="How many images to pick.")] = 100,
    out: Annotated[
        Path, Option(metavar="FILE", help="The CSV. Label Studio's .json goes beside it.")
    ] = Path("suggestions.csv"),
    net: Annotated[str | None, Option(help="With no run: the timm:NAME that picks.")] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Local .safetensors weights for that net.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the choice.")] = 0,
    store: opt.StoreUri = None,
) -> None:
    """Pick the unlabelled images that are most worth labelling."""
    from resladder.labelling import files

    *runs, pool = given
    if len(runs) > 1 or not Path(pool).is_dir():
        raise BadInput(f"give at most one run, and then a folder of images. {pool} is the last")
    if (runs and (net or weights)) or not (net or "timm:").startswith("timm:"):
        raise BadInput("--net timm:NAME and --weights are for the first batch, which has no run")
    files.destinations(out)
    from resladder.labelling.suggestions import FIRST_NET, suggest
    from resladder.serving.loading import load_model

    model = load_model(runs[0], store=store) if runs else None
    first = net.removeprefix("timm:") if net else FIRST_NET
    picked = suggest(
        pool, count, model, net=first, weights=weights, seed=seed, warn=lambda w: output.warn([w])
    )
    table, tasks = files.write(picked, Path(pool), out)
    print(f"{len(picked):,} images. Fill in the label column of {table},")
    print(f"or import {tasks} into Label Studio.")
