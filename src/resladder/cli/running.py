"""Commands that run an experiment, or one of its stages again."""

from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt

app = Typer()


@app.command()
@opt.grouped
def run(
    experiment: opt.ExperimentName,
    *,
    name: opt.Name = None,
    changes: opt.Changes,
    fresh: opt.Fresh = False,
    dry_run: opt.DryRun = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run an experiment on this machine."""
    from resladder.cli.starting import start
    from resladder.runs.drafts import new_run
    from resladder.store import Store

    draft = new_run(changes.load(experiment), name, fresh=fresh)
    start(draft, Store(store), as_json=as_json, dry_run=dry_run)


@app.command()
@opt.grouped
def rerun(
    run: opt.RunName,
    stage: Annotated[str, Argument(help="A stage's name, as `show` lists it.")],
    *,
    name: opt.Name = None,
    downstream: Annotated[
        bool, Option("--downstream", help="Also run what depends on it.")
    ] = False,
    settings: opt.Settings = None,
    dry_run: opt.DryRun = False,
    engine: opt.AnyEngine = "local",
    wait: opt.Wait = False,
    place: opt.Place,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run one stage again, in a new run."""
    from resladder import api
    from resladder.cli.starting import start
    from resladder.experiment.loading import parse_settings
    from resladder.runs.rerun import draft_rerun

    parent = api.read_run(run, store)
    changes = parse_settings(settings or ())
    draft = draft_rerun(parent.state, stage, name, with_downstream=downstream, settings=changes)
    target = place.unless_local(engine, draft.run)
    start(draft, parent.store, target, as_json=as_json, dry_run=dry_run, wait=wait)
