"""The command that removes old runs from a store."""

from dataclasses import asdict
from typing import Annotated

from typer import Option, Typer

from resladder.cli import options as opt
from resladder.cli import output

app = Typer()


@app.command()
def gc(
    keep_last: Annotated[
        int | None, Option(min=0, metavar="N", help="Keep the newest N runs.")
    ] = None,
    keep_days: Annotated[
        float | None, Option(min=0, metavar="D", help="Keep runs under D days old.")
    ] = None,
    dry_run: opt.DryRun = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Remove old runs, and what no remaining run uses.

    Without --keep-last or --keep-days, every run is kept. The newest successful run always stays,
    as do a run that a name points at, and any file that resladder did not write.
    """
    from resladder.store import Store
    from resladder.store.gc import collect

    garbage = collect(Store(store), keep_last=keep_last, keep_days=keep_days, dry_run=dry_run)
    if as_json:
        output.print_json(asdict(garbage) | {"dry_run": dry_run})
        return
    for name, reason in garbage.spared.items():
        output.say(f"Keeping {name}: {reason}.")
    for folder in [*(f"runs/{name}" for name in garbage.runs), *garbage.folders]:
        print(folder)
    print(
        f"{'Would remove' if dry_run else 'Removed'} {len(garbage.runs)} run(s) and "
        f"{sum(garbage.folders.values()) / 1e6:,.1f} MB of artifacts, checkpoints and uploads."
    )
