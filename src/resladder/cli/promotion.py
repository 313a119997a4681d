"""The command that points a name at a run."""

from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

app = Typer()


@app.command()
def promote(
    run: Annotated[str | None, Argument(help="The run that is to get the name.")] = None,
    name: Annotated[
        str | None, Option("--as", metavar="NAME", help="The name, used as @NAME afterwards.")
    ] = None,
    data: Annotated[
        str | None, Option(metavar="SOURCE", help="Labelled images to score both models on.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Move the name without comparing.")] = False,
    back: Annotated[bool, Option("--back", help="Undo the name's latest move.")] = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Point @NAME at a run, unless it is clearly worse than the run that has the name.

    A refusal exits with status 1. `resladder history @NAME` lists the moves.
    """
    from resladder.runs.results import Results
    from resladder.serving import promotion
    from resladder.store import Store

    if back:
        if data or force or bool(run) == bool(name):
            raise BadInput("--back takes only the name: resladder promote --back --as NAME")
        move = promotion.go_back(Store(store), name or run or "")
    elif not (run and name):
        raise BadInput("give a run and a name: resladder promote RUN --as NAME")
    elif force and data:
        raise BadInput("--force compares nothing, so it takes no --data")
    else:
        move = promotion.promote(Results.read(Store(store), run), name, data, force=force)
    output.warn(move.warnings)
    if as_json:
        output.print_json(move.model_dump(mode="json"))
    else:
        print(f"@{move.name} points at {move.run}. {move.reason}")
