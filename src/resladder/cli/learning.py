"""The command that teaches a run's model new data."""

from typing import Annotated

from typer import Option, Typer

from resladder.cli import options as opt

app = Typer()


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
    from resladder import api
    from resladder.cli.starting import start
    from resladder.engines.launch import choose_target
    from resladder.runs.learning import next_batch

    parent = api.read_run(run, store)
    draft = next_batch(parent.state, data, name)
    target = (
        None
        if engine == "local"
        else choose_target(engine, namespace, registry, tag, host, token, draft.run)
    )
    start(draft, parent.store, target, as_json=as_json, wait=wait)
