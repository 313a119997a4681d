"""The command that makes one model in a given time."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.cli.cluster import print_documents, print_schedules
from resladder.errors import BadInput

app = Typer()


@app.command()
@opt.grouped
def train(
    source: Annotated[str, Argument(help="A folder, archive or s3:// address of labelled images.")],
    *,
    minutes: Annotated[float, Option(help="Wall time, from start to end.")] = opt.DEFAULT_MINUTES,
    name: opt.Name = None,
    net: Annotated[
        str | None, Option(help="timm:NAME, resnet or module:factory. The default races a few.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="Local .safetensors weights for a timm net.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="SIDE|HxW", help="The size of the model's images.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 0,
    parent: Annotated[
        str | None, Option("--from", metavar="RUN", help="Go on from this run's model.")
    ] = None,
    repeat: Annotated[
        str | None, Option(metavar="RUN", help="Make this run's model again, exactly.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Export to this file. The default is RUN.onnx.")
    ] = None,
    export: Annotated[bool, Option(help="Export the model at the end.")] = True,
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
    """Make the best model that fits in a given time, with its report and an export."""
    from resladder.store.records import now

    started = now()
    from resladder import api
    from resladder.cli.starting import start, target_for_later
    from resladder.engines import cluster
    from resladder.experiment.loading import parse_settings
    from resladder.runs.training import TrainingRequest, draft_repeat
    from resladder.store import Store

    if repeat and (parent or net or weights or size or promote):
        raise BadInput("--repeat takes the earlier run's choices and settings, so give no others")
    exports = export and (engine == "local" or wait) and not later.is_asked
    request = TrainingRequest(
        source=source,
        minutes=minutes,
        net=net,
        weights=weights,
        size=size,
        seed=seed,
        exports=exports,
        settings=parse_settings(settings or ()),
        parent=api.read_run(parent, store) if parent else None,
        started=started,
        promote=promote,
    )
    if later.is_asked:
        if repeat or parent:
            raise BadInput("--from and --repeat start a run now. See `resladder learn --series`")
        target, timetable = target_for_later(place, later, engine, dry_run=dry_run)
        if timetable and not later.prints:
            cluster.schedule(
                Store(store), request.experiment(), target, name, timetable, output.say
            )
            print_schedules(target, as_json=as_json)
        else:
            launch = cluster.experiment_launch(request.experiment(), store, target, name, timetable)
            print_documents(launch)
        return
    earlier = api.read_run(repeat, store) if repeat else None
    draft = (
        draft_repeat(earlier, source, name, request.settings) if earlier else request.draft(name)
    )
    out = out or Path(draft.run.name + (".onnx" if find_spec("onnxscript") else ".pt2"))
    if exports:
        from resladder.serving.destination import check_replaceable

        check_replaceable(out)
    where = place.unless_local(engine)
    start(draft, Store(store), where, as_json=as_json, dry_run=dry_run, wait=wait)
    if exports and not dry_run:
        model = api.load_model(api.read_run(draft.run.name, store))
        if out.suffix.lower() == ".onnx":
            model.store_export()  # It is then made once, and `serve RUN` needs no torch.
        files = model.export(out)
        (output.say if as_json else print)(f"Model: {', '.join(map(str, files))}")
