"""The command that teaches a run's model new data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.cli.cluster import print_documents, print_schedules
from resladder.errors import BadInput

if TYPE_CHECKING:
    from resladder.runs.results import Results

app = Typer()


@app.command()
@opt.grouped
def learn(
    run: opt.RunName,
    *,
    data: Annotated[
        str | None, Option(metavar="SOURCE", help="The new batch of labelled images.")
    ] = None,
    name: opt.Name = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Rename a class, or merge it into the class NEW."),
    ] = None,
    remove: Annotated[list[str] | None, Option(metavar="CLASS", help="Remove a class.")] = None,
    margin: Annotated[
        float | None, Option(help="Warn if old images' top-1 falls by more. The default is 0.05.")
    ] = None,
    series: Annotated[
        str | None,
        Option(metavar="NAME", help="Go on from this series' newest run, with new files only."),
    ] = None,
    old_images: Annotated[
        bool, Option(help="A net that keeps no features reads its old images, if they are there.")
    ] = True,
    arm: opt.Arm = None,
    settings: opt.Settings = None,
    promote: opt.Promote = None,
    dry_run: opt.DryRun = False,
    later: opt.Later,
    engine: opt.AnyEngine = "local",
    wait: opt.Wait = False,
    place: opt.Place,
    store: opt.StoreUri = None,
    as_json: opt.AsJson = False,
) -> None:
    """Teach a run's model new images or classes, without the old images."""
    from resladder import api
    from resladder.cli.starting import start, target_for_later
    from resladder.engines import cluster
    from resladder.engines.request import learning_draft
    from resladder.experiment.loading import parse_settings
    from resladder.experiment.refit import MARGIN
    from resladder.runs.learning import LearningRequest
    from resladder.store import Store

    request = LearningRequest(
        source=data,
        rename=_renamings(rename or ()),
        remove=remove or (),
        margin=MARGIN if margin is None else margin,
        arm=arm,
        old_images=old_images,
        settings=parse_settings(settings or ()),
        series=series,
        promote=promote,
    )
    opened = Store(store)
    if later.is_asked:
        target, timetable = target_for_later(place, later, engine, dry_run=dry_run)
        launch = cluster.learning_launch(opened, run, request, target, name, timetable)
        if later.prints:
            print_documents(launch)
        else:
            cluster.schedule_launch(opened, launch, output.say)
            print_schedules(target, as_json=as_json)
        return
    with learning_draft(opened, run, request, name) as (parent, draft):
        if draft is None:
            output.say(f"{data} has no file that {parent.name} has not learned.")
            output.print_json(parent.document()) if as_json else print(f"Run: {parent.name}")
            return
        where = place.unless_local(engine, draft.run)
        start(draft, opened, where, as_json=as_json, dry_run=dry_run, wait=wait)
    if not dry_run:
        _say_what_changed(api.read_run(draft.run.name, store))


def _renamings(pairs: Sequence[str]) -> dict[str, str]:
    renamings: dict[str, str] = {}
    for pair in pairs:
        if pair.count("=") != 1:
            raise BadInput(f"--rename takes OLD=NEW with one equals sign, not {pair!r}")
        old, new = pair.split("=")
        if renamings.setdefault(old, new) != new:
            raise BadInput(f"--rename gives {old!r} two names. Choose one")
    return renamings


def _say_what_changed(results: "Results") -> None:
    from resladder.data.sources.summary import listed

    for name, record in results.state.records.items():
        if name not in results.state.run.kept and "old_classes_from" in (found := record.metrics):
            added = f", with {listed(found['added'])} new" if found["added"] else ""
            output.say(
                f"It knows {found['classes']:,} classes{added}. "
                f"The old ones are from {found['old_classes_from']}."
            )
