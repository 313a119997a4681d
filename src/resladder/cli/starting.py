"""Starting a drafted run on any engine, and telling how it went."""

import shlex
from contextlib import suppress

from resladder import api
from resladder.cli import output
from resladder.cli.options import Later, Place
from resladder.cli.progress import show_stages
from resladder.engines import local
from resladder.engines.cluster import ClusterRun, submit
from resladder.engines.launch import Target
from resladder.engines.timetable import Timetable
from resladder.errors import BadInput, ResladderError
from resladder.runs.drafts import Draft
from resladder.runs.results import Results
from resladder.store import Store

_LOG_LINES = 15


def start(
    draft: Draft,
    store: Store,
    target: Target | None = None,
    *,
    as_json: bool,
    dry_run: bool = False,
    wait: bool = False,
) -> None:
    output.warn(draft.cautions)
    if dry_run:
        _forecast(draft, store, as_json)
        return
    with show_stages() as observe:
        if target is None:
            results = api.start(draft, store, None, observe)
        else:
            results = Results.read(store, submit(store, draft, target, output.say).name)
            output.say(
                f"Submitted {results.name} to {target.engine} in namespace {target.namespace}."
            )
        if target and wait:
            results = api.wait(results, token=target.token, observe=observe, say=output.say)
            for record in results.state.records.values():
                observe(record)
    if as_json:
        output.print_json(results.document())
    elif results.status == "succeeded" or wait:
        output.print_comparison(results)
        print(f"Run: {results.name}")
    else:
        print(results.name)
    if target and wait and results.status != "succeeded":
        raise _failure(results, target)


def target_for_later(
    place: Place, later: Later, engine: str, *, dry_run: bool
) -> tuple[Target, Timetable | None]:
    """For --compile and --cron, whose default engine is that of `compile` and `schedule`."""
    if dry_run:
        raise BadInput("--dry-run is about a run that starts now. To see a schedule, use --compile")
    target = place.target("kubernetes" if engine == "local" else engine)
    return target.replace(kfp_version=later.kfp_version), later.timetable(engine)


def _forecast(draft: Draft, store: Store, as_json: bool) -> None:
    fates = local.forecast(store, draft)
    if as_json:
        output.print_json([{"name": name, "would": fate} for name, fate in fates.items()])
    else:
        output.print_table(["stage", "would be"], fates.items())


def _failure(results: Results, target: Target) -> ResladderError:
    failed = [record for record in results.state.records.values() if record.status == "failed"]
    lines = [f"{results.name} {results.status}"]
    for record in () if results.state.cancelled else failed:
        stage = record.stage.name
        lines += ["", f"{stage}: {record.message}"]
        with suppress(ResladderError):
            cluster_run = ClusterRun(results.store, results.state.run, target.token)
            latest = next(reversed(cluster_run.logs(stage, _LOG_LINES).values()), "")
            lines += [f"  | {line}" for line in latest.splitlines()]
        again = ["resladder", "rerun", results.name, stage, "--downstream"]
        again += ["--engine", target.engine, "--store", results.store.uri]
        lines.append(f"Once that is mended: {shlex.join(again)}")
    fault = BadInput if failed and all(record.is_bad_input for record in failed) else ResladderError
    return fault("\n".join(lines))
