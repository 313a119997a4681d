"""The command that searches an experiment's settings."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from resladder.cli import options as opt
from resladder.cli import output

if TYPE_CHECKING:
    from resladder.runs.sweep import SweepResults
    from resladder.store.records import StageRecord

app = Typer()
_SHOWN_TRIALS = 10


@app.command()
@opt.grouped
def sweep(
    experiment: opt.ExperimentName,
    *,
    space: Annotated[
        list[str] | None,
        Option(
            metavar="PATH=VALUES",
            help="A setting to search, as in solver.rate=log:0.01..1, "
            "augmentation.shift=0..0.1 or solver.batch=64,128.",
        ),
    ] = None,
    trials: Annotated[int | None, Option(help="How many to try. The default is 27.")] = None,
    parallel: Annotated[
        int | None, Option(help="How many trials climb together. The default is 9.")
    ] = None,
    reduction: Annotated[
        float | None, Option(help="One in this many goes on from each rung. The default is 3.")
    ] = None,
    arm: Annotated[
        str | None, Option(help="The arm to tune. The default has the most rungs.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="SWEEP", help="The sweep's name. The default is dated.")
    ] = None,
    changes: opt.Changes,
    engine: opt.AnyEngine = "local",
    place: opt.Place,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Search settings on the validation split. Weak trials stop at low rungs.

    Give the same command again to resume.
    """
    from resladder import sweeping
    from resladder.cli.progress import show_stages
    from resladder.experiment.loading import parse_settings
    from resladder.experiment.sweep import load_sweep

    loaded = changes.load(experiment)
    search = load_sweep(
        experiment,
        parse_settings(space or (), "--space"),
        trials=trials,
        parallel=parallel,
        reduction=reduction,
        arm=arm,
    )
    target = place.unless_local(engine)
    with show_stages() as show:
        has_data = False

        def observe(record: "StageRecord") -> None:
            """The dataset is shown once. After it, a line a trial says more than a line a stage."""
            nonlocal has_data
            if not has_data:
                show(record)
                has_data = record.stage.name == "dataset" and record.is_current

        results = sweeping.sweep(
            loaded, search, name, store=store, target=target, observe=observe, say=output.say
        )
    if as_json:
        output.print_json(results.document())
    else:
        _print(results)


def _print(results: "SweepResults") -> None:
    from resladder.runs.sweep.search import FEWEST_FOR_IMPORTANCE
    from resladder.runs.sweep.summary import as_text, assignments

    record, best, paths = results.record, results.best, list(results.record.sweep.space)
    rows = [
        [
            trial.number,
            *(as_text(trial.settings[path]) for path in paths),
            " → ".join(f"{score:.1%}" for score in trial.scores),
            trial.status,
        ]
        for trial in results.trials[:_SHOWN_TRIALS]
    ]
    output.print_table(["trial", *paths, "val top-1 at each rung", "status"], rows)
    statuses = [trial.status for trial in record.trials]
    print(
        f"\n{len(statuses)} trial(s) trained for {results.train_seconds:,.1f} s: "
        f"{statuses.count('finished')} reached the top, {statuses.count('stopped')} stopped "
        f"early and {statuses.count('failed')} failed.\n"
    )
    if results.importance:
        output.print_table(
            ["setting", "importance", "in the best quarter"],
            (
                [p, f"{share:.0%}", results.best_values(p)]
                for p, share in results.importance.items()
            ),
        )
    else:
        print(
            f"To say which settings mattered takes {FEWEST_FOR_IMPORTANCE} trials or more, "
            "whose scores differ."
        )
    options = shlex.join(word for pair in assignments(best.settings) for word in ("--set", pair))
    print(f"\nBest: trial {best.number}, with val top-1 {best.scores[-1]:.2%}: {options}")
    print(f"Run: {record.best_run}")
