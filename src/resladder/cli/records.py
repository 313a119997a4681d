"""Commands that read the store: runs, show, compare and history."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput, ResladderError

app = Typer()


@app.command()
def runs(store: opt.StoreUri = None, as_json: opt.AsJson = False) -> None:
    """List the runs in a store."""
    from resladder.store import Store

    heads = ["name", "status", "created", "engine", "experiment"]
    rows = [
        [
            s.run.name,
            s.status,
            s.run.created.isoformat(timespec="seconds"),
            s.run.engine,
            s.run.experiment.get("name"),
        ]
        for s in Store(store).runs.all()
    ]
    if as_json:
        output.print_json([dict(zip(heads, row, strict=True)) for row in rows])
    else:
        output.print_table(heads, rows)


@app.command()
def show(
    run: opt.RunName,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also save report.html here.")
    ] = None,
    tensorboard: Annotated[
        Path | None, Option(metavar="DIR", help="Also write its curves here, for TensorBoard.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show a run's stages and results."""
    from resladder.cli.progress import detail
    from resladder.runs.results import Results
    from resladder.store import Store

    results = Results.read(Store(store), run)
    if report:
        report.write_bytes(results.report_html())
    if tensorboard:
        from resladder.runs.tensorboard import write_tensorboard

        write_tensorboard(results, tensorboard)
    if as_json:
        output.print_json(results.document())
        return
    print(f"{results.name}: {results.status} ({results.state.run.engine})\n")
    records = results.state.records.items()
    rows = (
        [name, r.status, output.seconds(r.seconds), "" if r.status == "skipped" else detail(r)]
        for name, r in records
    )
    output.print_table(["stage", "status", "time", ""], rows)
    print()
    output.print_comparison(results)


@app.command()
def compare(
    names: Annotated[list[str], Argument(metavar="RUN...", help="The runs to set side by side.")],
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Set runs side by side, with the settings that differ."""
    from resladder.analysis.verdict import accuracy
    from resladder.report.tables import percent
    from resladder.runs.results import Results, differing_settings
    from resladder.store import Store

    runs = [Results.read(Store(store), name) for name in names]
    settings = differing_settings(runs)
    if as_json:
        arms = {run.name: run.document()["arms"] for run in runs}
        output.print_json({"runs": names, "settings": settings, "arms": arms})
        return
    rows = [[path, *values] for path, values in settings.items()]
    for name in dict.fromkeys(name for run in runs for name in run.arms):
        each = [run.arms.get(name) for run in runs]
        for split in dict.fromkeys(arm.split for arm in each if arm):
            of_split = (accuracy(arm) if arm and arm.split == split else None for arm in each)
            rows.append([f"{name}: {split} top-1", *of_split])
        if any(val := [arm.val_top1 if arm else None for arm in each]):
            rows.append([f"{name}: val top-1", *map(percent, val)])
        rows.append(
            [f"{name}: training", *(arm and output.seconds(arm.train_seconds) for arm in each)]
        )
        if any(arm and arm.speed_up for arm in each):
            rows.append([f"{name}: speed-up", *(arm and arm.speed_up for arm in each)])
        if any(single := [arm and arm.speed_up_single for arm in each]):
            rows.append([f"{name}: over the best single size", *single])
    output.print_table(["", *names], rows)
    devices = {device for run in runs for arm in run.arms.values() for device in arm.devices}
    if len(devices) > 1:
        output.warn([f"the times come from different devices: {'; '.join(sorted(devices))}"])


@app.command()
def history(
    name: Annotated[str, Argument(help="A schedule's or an experiment's name.")],
    check: Annotated[bool, Option("--check", help="Exit with status 1 on a regression.")] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the charts as a page.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show an experiment's results over time."""
    from resladder.analysis.history import regressions, runs_of
    from resladder.report import history as shown
    from resladder.store import Store

    found = runs_of(Store(store).runs.all(), name)
    if not found:
        raise BadInput(f"no schedule or experiment named {name!r} has a run. See `resladder runs`")
    worse = regressions(found)
    if html:
        html.write_text(shown.page(found, name, worse), encoding="utf-8")
    if as_json:
        output.print_json({"runs": [run.document() for run in found], "regressions": worse})
    else:
        output.print_table(*shown.by_run(found))
        print()
        output.print_table(*shown.sparklines(found))
    if worse and check:
        raise ResladderError("regression: " + "; ".join(worse))
    output.warn(worse)
