"""The commands that pods run, called in this process. Only the cluster tests have an engine."""

from pathlib import Path

import yaml


def option_of(document, name):
    """The first container argument in a compiled document that sets this option."""
    scalars = (e.value for e in yaml.parse(document) if isinstance(e, yaml.ScalarEvent))
    return next(text for text in scalars if text.startswith(f"--{name}="))


def run_task(cli, store, *arguments):
    reply = cli("task", *arguments, f"--store={store}")
    assert reply.status == 0, reply.err


def open_run(cli, store, document, uid="uid"):
    """Record the document's run, and give its name as the tasks that follow are given it."""
    identity = f"--handle={uid}", f"--uid={uid}"
    run_task(cli, store, "open", option_of(document, "request"), *identity, "--out=name")
    return Path("name").read_text()


def run_stages(cli, store, run, *stages):
    for stage in stages:
        run_task(cli, store, "stage", f"--run={run}", f"--stage={stage}")


def pass_gate(cli, store, document, run):
    """Gives the tasks that are left to run."""
    run_task(cli, store, "reuse", f"--run={run}", option_of(document, "image"), "--out=left")
    return [name for name in Path("left").read_text().split(",") if name]
