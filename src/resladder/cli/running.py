"""Commands that do the work: run, rerun, learn and dataset."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

app = Typer()


@app.command()
def run(
    experiment: opt.ExperimentName,
    data: opt.Source = None,
    name: opt.Name = None,
    seed: opt.Seed = None,
    length: opt.Length = None,
    settings: opt.Settings = None,
    fresh: opt.Fresh = False,
    dry_run: opt.DryRun = False,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run an experiment on this machine."""
    from resladder.cli.starting import start
    from resladder.runs import new_run
    from resladder.store import Store

    draft = new_run(opt.load(experiment, data, seed, length, settings), name, fresh=fresh)
    start(draft, Store(store), as_json=as_json, dry_run=dry_run)


@app.command()
def rerun(
    run: opt.RunName,
    stage: Annotated[str, Argument(help="A stage's name, as `show` lists it.")],
    name: opt.Name = None,
    downstream: Annotated[
        bool, Option("--downstream", help="Also run what depends on it.")
    ] = False,
    settings: opt.Settings = None,
    dry_run: opt.DryRun = False,
    engine: opt.AnyEngine = "local",
    wait: opt.Wait = False,
    namespace: opt.Namespace = None,
    registry: opt.Registry = None,
    tag: opt.Tag = None,
    host: opt.Host = None,
    token: opt.Token = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Run one stage again, in a new run."""
    from resladder import api, runs
    from resladder.cli.starting import start
    from resladder.engines.launch import choose_target
    from resladder.experiment.loading import parse_settings

    parent = api.read_run(run, store)
    changes = parse_settings(settings or ())
    draft = runs.rerun(parent.state, stage, name, with_downstream=downstream, settings=changes)
    target = (
        None
        if engine == "local"
        else choose_target(engine, namespace, registry, tag, host, token, draft.run)
    )
    start(draft, parent.store, target, as_json=as_json, dry_run=dry_run, wait=wait)


@app.command()
def learn(
    run: opt.RunName,
    data: Annotated[str, Option(metavar="SOURCE", help="The new batch of labelled images.")],
    name: opt.Name = None,
    engine: opt.AnyEngine = "local",
    wait: opt.Wait = False,
    namespace: opt.Namespace = None,
    registry: opt.Registry = None,
    tag: opt.Tag = None,
    host: opt.Host = None,
    token: opt.Token = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Add one batch of data to a run's ensemble."""
    from resladder import api, runs
    from resladder.cli.starting import start
    from resladder.engines.launch import choose_target

    parent = api.read_run(run, store)
    draft = runs.next_batch(parent.state, data, name)
    target = (
        None
        if engine == "local"
        else choose_target(engine, namespace, registry, tag, host, token, draft.run)
    )
    start(draft, parent.store, target, as_json=as_json, wait=wait)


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
    from resladder import api, limits
    from resladder.experiment.data import Data

    sides = [int(side) if side.strip().isdecimal() else 0 for side in sizes.split(",")]
    if not all(0 < side <= limits.RUNG_PIXELS for side in sides):
        raise BadInput(
            f"--sizes takes numbers up to {limits.RUNG_PIXELS}, like 8,16,32, not {sizes!r}"
        )
    summary = api.build_dataset(Data(source=source, fit=fit, max_damaged=max_damaged), sides, out)
    output.warn(summary["warnings"])
    if as_json:
        output.print_json(summary)
    else:
        print(
            "{train:,} training and {test:,} test images in {classes:,} classes".format_map(summary)
        )
