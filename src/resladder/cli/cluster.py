"""Commands for a cluster: compile, submit, schedule, logs and cancel."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput, ResladderError

app = Typer()


@app.command("compile")
def compile_(
    experiment: opt.ExperimentName,
    engine: opt.ClusterEngine = "kubernetes",
    data: opt.Source = None,
    name: opt.Name = None,
    seed: opt.Seed = None,
    length: opt.Length = None,
    settings: opt.Settings = None,
    fresh: opt.Fresh = False,
    cron: opt.Cron = None,
    timezone: opt.Timezone = "UTC",
    namespace: opt.Namespace = None,
    registry: opt.Registry = None,
    tag: opt.Tag = None,
    kfp_version: Annotated[
        str, Option(metavar="X.Y", help="The release of KFP to compile for. The default is 2.15.")
    ] = "",
    store: opt.StoreUri = None,
) -> None:
    """Print an engine's YAML for an experiment."""
    from resladder.engines.cluster import unrecorded_launch
    from resladder.engines.interface import open_engine
    from resladder.engines.launch import choose_target
    from resladder.engines.timetable import Timetable
    from resladder.engines.yaml_text import as_yaml

    timetable = None if cron is None else Timetable(cron, timezone)
    target = choose_target(engine, namespace, registry, tag).replace(kfp_version=kfp_version)
    loaded = opt.load(experiment, data, seed, length, settings)
    launch = unrecorded_launch(loaded, store, target, name, fresh=fresh, timetable=timetable)
    print(as_yaml(open_engine(target).documents(launch)), end="")
    _warn_of_fixed_offset(engine, timezone)


@app.command()
def submit(
    experiment: opt.ExperimentName,
    engine: opt.ClusterEngine = "kubernetes",
    wait: opt.Wait = False,
    data: opt.Source = None,
    name: opt.Name = None,
    seed: opt.Seed = None,
    length: opt.Length = None,
    settings: opt.Settings = None,
    fresh: opt.Fresh = False,
    namespace: opt.Namespace = None,
    registry: opt.Registry = None,
    tag: opt.Tag = None,
    host: opt.Host = None,
    token: opt.Token = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Start an experiment on a cluster."""
    from resladder.cli.starting import start
    from resladder.engines.launch import choose_target
    from resladder.runs.drafts import new_run
    from resladder.store import Store

    draft = new_run(opt.load(experiment, data, seed, length, settings), name, fresh=fresh)
    target = choose_target(engine, namespace, registry, tag, host, token)
    start(draft, Store(store), target, as_json=as_json, wait=wait)


@app.command()
def schedule(
    experiment: Annotated[
        str | None, Argument(help="An experiment, or a schedule to change.")
    ] = None,
    engine: opt.ClusterEngine = "kubernetes",
    cron: opt.Cron = None,
    timezone: opt.Timezone = "UTC",
    listing: Annotated[bool, Option("--list", help="List the schedules.")] = False,
    suspend: Annotated[bool, Option("--suspend", help="Pause the schedule.")] = False,
    resume: Annotated[bool, Option("--resume", help="Let it run again.")] = False,
    remove: Annotated[
        bool, Option("--remove", help="Remove it. Its runs stay in the store.")
    ] = False,
    data: opt.Source = None,
    name: Annotated[
        str | None, Option(help="The schedule's name. The default is the experiment's.")
    ] = None,
    seed: opt.Seed = None,
    length: opt.Length = None,
    settings: opt.Settings = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Every scheduled run trains again anyway.")
    ] = False,
    namespace: opt.Namespace = None,
    registry: opt.Registry = None,
    tag: opt.Tag = None,
    host: opt.Host = None,
    token: opt.Token = None,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Create, update, list, suspend or remove a nightly run."""
    from resladder.engines import cluster
    from resladder.engines.interface import open_engine
    from resladder.engines.launch import choose_target
    from resladder.engines.timetable import Timetable
    from resladder.store import Store

    if sum([cron is not None, listing, suspend, resume, remove]) != 1:
        raise BadInput("give one of --cron, --list, --suspend, --resume and --remove")
    if not (listing or experiment or (name and cron is None)):
        raise BadInput("name the experiment, or the schedule to change")
    target = choose_target(engine, namespace, registry, tag, host, token)
    scheduler = open_engine(target)
    if cron is not None and experiment:
        timetable = Timetable(cron, timezone)
        loaded = opt.load(experiment, data, seed, length, settings)
        cluster.schedule(Store(store), loaded, target, name, timetable, output.say)
        _warn_of_fixed_offset(engine, timezone)
    elif remove:
        scheduler.unschedule(name or experiment or "")
    elif not listing:
        scheduler.suspend(name or experiment or "", suspended=suspend)
    schedules = [asdict(each) for each in scheduler.schedules()]
    if as_json:
        output.print_json(schedules)
    else:
        output.print_table(
            ["name", "cron", "timezone", "suspended"], [[*s.values()] for s in schedules]
        )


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


def _warn_of_fixed_offset(engine: str, timezone: str) -> None:
    if engine == "kfp" and timezone != "UTC":
        output.warn(
            [f"KFP has no time zones, so this uses {timezone}'s offset from UTC as of today"]
        )
