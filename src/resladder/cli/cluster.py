"""Commands for a cluster: compile, submit, schedule, logs and cancel."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput, ResladderError

if TYPE_CHECKING:
    from resladder.engines.launch import Launch, Target

app = Typer()


@app.command("compile")
@opt.grouped
def compile_(
    experiment: opt.ExperimentName,
    *,
    engine: opt.ClusterEngine = "kubernetes",
    name: opt.Name = None,
    changes: opt.Changes,
    fresh: opt.Fresh = False,
    when: opt.When,
    place: opt.Place,
    kfp_version: opt.KfpVersion = "",
    store: opt.StoreUri = None,
) -> None:
    """Print an engine's YAML for an experiment, or for `train`."""
    from resladder.engines.cluster import experiment_launch

    timetable = when.timetable(engine)
    target = place.target(engine).replace(kfp_version=kfp_version)
    print_documents(
        experiment_launch(changes.load(experiment), store, target, name, timetable, fresh=fresh)
    )


@app.command()
@opt.grouped
def submit(
    experiment: opt.ExperimentName,
    *,
    engine: opt.ClusterEngine = "kubernetes",
    wait: opt.Wait = False,
    name: opt.Name = None,
    changes: opt.Changes,
    fresh: opt.Fresh = False,
    place: opt.Place,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Start an experiment on a cluster."""
    from resladder.cli.starting import start
    from resladder.runs.drafts import new_run
    from resladder.store import Store

    draft = new_run(changes.load(experiment), name, fresh=fresh)
    start(draft, Store(store), place.target(engine), as_json=as_json, wait=wait)


@app.command()
@opt.grouped
def schedule(
    experiment: Annotated[
        str | None, Argument(help="An experiment, `train`, or a schedule to change.")
    ] = None,
    *,
    engine: opt.ClusterEngine = "kubernetes",
    when: opt.When,
    listing: Annotated[bool, Option("--list", help="List the schedules.")] = False,
    suspend: Annotated[bool, Option("--suspend", help="Pause the schedule.")] = False,
    resume: Annotated[bool, Option("--resume", help="Let it run again.")] = False,
    remove: Annotated[
        bool, Option("--remove", help="Remove it. Its runs go on, and stay in the store.")
    ] = False,
    name: Annotated[
        str | None, Option(help="The schedule's name. The default is the experiment's.")
    ] = None,
    changes: opt.Changes,
    fresh: Annotated[
        bool, Option("--fresh", help="Every scheduled run trains again anyway.")
    ] = False,
    place: opt.Place,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Create, update, list, suspend or remove a nightly run."""
    from resladder.engines import cluster
    from resladder.engines.interface import open_engine
    from resladder.store import Store

    if sum([when.cron is not None, listing, suspend, resume, remove]) != 1:
        raise BadInput("give one of --cron, --list, --suspend, --resume and --remove")
    if not (listing or experiment or (name and when.cron is None)):
        raise BadInput("name the experiment, or the schedule to change")
    target = place.target(engine)
    if experiment and (timetable := when.timetable(engine)):
        loaded = changes.load(experiment)
        cluster.schedule(Store(store), loaded, target, name, timetable, output.say)
    elif remove:
        open_engine(target).unschedule(name or experiment or "")
    elif not listing:
        open_engine(target).suspend(name or experiment or "", suspended=suspend)
    print_schedules(target, as_json=as_json)


@app.command()
def logs(
    run: opt.RunName,
    stage: Annotated[
        str | None, Argument(help="The default is every stage, and the driver.")
    ] = None,
    tail: Annotated[
        int | None, Option(min=1, metavar="N", help="Only each pod's last N lines.")
    ] = None,
    store: opt.StoreUri = None,
) -> None:
    """Print the logs of a run's pods."""
    from resladder import api
    from resladder.engines.cluster import ClusterRun

    results = api.read_run(run, store)
    if stage and stage not in results.state.records:
        raise BadInput(
            f"{run!r} has no stage {stage!r}. It has: {', '.join(results.state.records)}"
        )
    cluster_run = ClusterRun(results.store, results.state.run)
    found = cluster_run.logs(stage, tail)
    for pod, text in found.items():
        print(f"==> {pod} <==\n{text}")
    if not found:
        output.say(
            "There is no pod: it has not started, or has been removed. See `resladder show`."
        )
        with suppress(ResladderError):  # KFP's API may need a token that reading logs does not.
            if message := cluster_run.engine.status(cluster_run.handle).message:
                output.say(f"{results.state.run.engine}: {message}")


@app.command()
def cancel(run: opt.RunName, token: opt.Token = None, store: opt.StoreUri = None) -> None:
    """Stop a run. Its finished stages, checkpoints and logs stay."""
    from resladder import api

    api.cancel(api.read_run(run, store), token=token)
    print(f"Cancelled {run}.")


def print_documents(launch: "Launch") -> None:
    from resladder.engines.interface import open_engine
    from resladder.engines.yaml_text import as_yaml

    print(as_yaml(open_engine(launch.target).documents(launch)), end="")


def print_schedules(target: "Target", *, as_json: bool) -> None:
    from resladder.engines.interface import open_engine

    schedules = [asdict(each) for each in open_engine(target).schedules()]
    if as_json:
        output.print_json(schedules)
    else:
        heads = ["name", "cron", "timezone", "suspended"]
        output.print_table(heads, [[*schedule.values()] for schedule in schedules])
