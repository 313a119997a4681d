"""Commands that read the store: runs, show and history."""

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

    heads, targets = (
        ["name", "status", "created", "engine", "experiment"],
        Store(store).names.targets(),
    )
    rows = [
        (
            [
                run.name,
                status,
                run.created.isoformat(timespec="seconds"),
                run.engine,
                run.experiment.get("name"),
            ],
            [f"@{name}" for name, target in targets.items() if target == run.name],
        )
        for run, status in ((state.run, state.status) for state in Store(store).runs.all())
    ]
    if as_json:
        output.print_json([dict(zip(heads, row, strict=True), names=names) for row, names in rows])
    else:
        output.print_table([*heads, ""], [[*row, " ".join(names)] for row, names in rows])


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
    if results.state.run.engine != "local":
        from resladder.engines.following import explain_waits

        results = Results(results.store, explain_waits(results.store, results.state))
    if report:
        report.write_bytes(results.report_html())
    if tensorboard:
        from resladder.runs.tensorboard import write_tensorboard

        write_tensorboard(results, tensorboard)
    if as_json:
        output.print_json(results.document())
        return
    print(f"{results.name}: {results.status} ({results.state.run.engine})\n")
    state = results.state
    rows = [
        [
            name,
            r.status,
            output.seconds(r.seconds),
            output.seconds(state.waited(name)),
            "" if r.status == "skipped" else detail(r),
        ]
        for name, r in state.records.items()
    ]
    output.print_table(
        ["stage", "status", "time", "waited" if state.waited_seconds else "", ""], rows
    )
    if state.waited_seconds:
        print(f"No stage was at work for {output.seconds(state.waited_seconds)}.")
    print()
    output.print_comparison(results)


@app.command()
def history(
    name: Annotated[str, Argument(help="A schedule's or an experiment's name, or @NAME.")],
    check: Annotated[bool, Option("--check", help="Exit with status 1 on a regression.")] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the charts as a page.")
    ] = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Show an experiment's results over time, or the runs that a name has pointed at."""
    from resladder.analysis.history import dataset_numbers, regressions, runs_of
    from resladder.report import history as shown
    from resladder.store import Store

    if name.startswith("@"):
        if check or html:
            raise BadInput("--check and --html take a schedule's or an experiment's name")
        _print_moves(name[1:], store, as_json)
        return
    found = runs_of(Store(store).runs.all(), name)
    if not found:
        raise BadInput(f"no schedule or experiment named {name!r} has a run. See `resladder runs`")
    worse = regressions(found)
    if html:
        html.write_text(shown.page(found, name, worse), encoding="utf-8")
    if as_json:
        numbered = zip(found, dataset_numbers(found), strict=True)
        documents = [run.document() | {"dataset": number} for run, number in numbered]
        output.print_json({"runs": documents, "regressions": worse})
    else:
        output.print_table(*shown.by_run(found))
        print()
        output.print_table(*shown.sparklines(found))
    if worse and check:
        raise ResladderError("regression: " + "; ".join(worse))
    output.warn(worse)


def _print_moves(name: str, store: str | None, as_json: bool) -> None:
    from resladder.store import Store

    names = Store(store).names
    moves = names.history(names.require(name).name)
    if as_json:
        output.print_json({"name": name, "moves": [m.model_dump(mode="json") for m in moves]})
    else:
        rows = ([m.created.isoformat(timespec="seconds"), m.run, m.reason] for m in moves)
        output.print_table(["moved", "to", "why"], rows)
