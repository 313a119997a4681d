"""The command that makes one model in a given time."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from resladder.cli import options as opt
from resladder.cli import output
from resladder.errors import BadInput

app = Typer()


@app.command()
def train(
    source: Annotated[str, Argument(help="A folder, archive or s3:// address of labelled images.")],
    minutes: Annotated[float, Option(help="Wall time, from start to end.")] = 5,
    name: opt.Name = None,
    net: Annotated[
        str | None, Option(help="timm:NAME, resnet or module:factory. The default races a few.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="Local .safetensors weights for a timm net.")
    ] = None,
    size: Annotated[int | None, Option(help="The side of the model's images.")] = None,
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
    """Make the best model that fits in a given time, with its report and an export."""
    from resladder.store.records import now

    started = now()
    from resladder import api
    from resladder.cli.starting import start
    from resladder.engines.launch import choose_target
    from resladder.experiment.loading import parse_settings
    from resladder.runs.training import TrainingRequest, draft_repeat
    from resladder.store import Store

    if repeat and (parent or net or weights or size or settings):
        raise BadInput("--repeat takes the earlier run's choices and settings, so give no others")
    exports = export and (engine == "local" or wait)
    if repeat:
        draft = draft_repeat(api.read_run(repeat, store), source, name)
    else:
        draft = TrainingRequest(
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
        ).draft(name)
    out = out or Path(draft.run.name + (".onnx" if find_spec("onnxscript") else ".pt2"))
    if exports:
        from resladder.serving.destination import check_replaceable

        if out.suffix.lower() not in (".onnx", ".pt2", ".safetensors"):
            raise BadInput(f"--out must end in .onnx, .pt2 or .safetensors, not {out.name!r}")
        check_replaceable(out)
    target = (
        None if engine == "local" else choose_target(engine, namespace, registry, tag, host, token)
    )
    start(draft, Store(store), target, as_json=as_json, wait=wait)
    if exports:
        files = api.load_model(api.read_run(draft.run.name, store)).export(out)
        (output.say if as_json else print)(f"Model: {', '.join(map(str, files))}")
