"""Several processes on one machine: what they share, and how their failures come back."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.experiments import experiment

from resladder import BadInput, ResladderError
from resladder.experiment.plan import make_plan
from resladder.runtime import distributed
from resladder.runtime.context import Context
from resladder.store import Store

WORK = """
import atexit, os, signal, threading, time
import torch
from resladder.errors import BadInput
from resladder.runtime.context import Outcome
from resladder.training import ranks

def together(spec, context):
    print("This must not reach the standard output.")
    scored, norm = [], torch.nn.BatchNorm1d(1)
    norm.running_mean.fill_(ranks.rank())
    ranks.share_buffers(norm)
    return Outcome({
        "squares": ranks.divided(5, lambda rows: scored.extend(rows) or rows**2).tolist(),
        "one row": ranks.divided(1, lambda rows: rows + 7).tolist(),
        "most": ranks.maximum([ranks.rank(), -ranks.rank(), len(scored), norm.running_mean.item()]),
    })

def threaded(spec, context):
    def note():
        with open(context.scratch / "threads", "a") as file:
            print(*(thread.name.split()[-1] for thread in threading.enumerate()), file=file)
    atexit.register(note)
    return Outcome({})

def _wait_unless_last(context):
    (context.scratch / f"pid-{os.getpid()}").touch()
    ranks.barrier()
    if ranks.rank() == 0:
        time.sleep(600)

def refusing(spec, context):
    _wait_unless_last(context)
    raise BadInput("rank 1 objects")

def killed(spec, context):
    _wait_unless_last(context)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def launch(source, tmp_path, monkeypatch):
    """Runs a function of a module that only this process's `sys.path` leads to."""
    Path("code").mkdir()
    Path("code/own_work.py").write_text(WORK)
    monkeypatch.syspath_prepend(tmp_path / "code")

    def call(name, **loop):
        stages = make_plan(experiment(source, loop={"device": "cpu", **loop})).stages
        spec = next(stage.spec for stage in stages if stage.kind == "train")
        context = Context(Store(), "run", {}, tmp_path, "checkpoints/none", lambda _: None)
        return distributed.launch(spec, context, getattr(__import__("own_work"), name))

    return call


def test_one_machine_runs_all_the_nodes_and_they_divide_the_work(launch, capfd):
    handler = signal.getsignal(signal.SIGTERM)
    assert launch("together", nodes=2).metrics == {
        "squares": [0, 1, 4, 9, 16],
        "one row": [7],
        "most": [1, 0, 3, 0],
    }
    assert signal.getsignal(signal.SIGTERM) == handler
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("refusing", BadInput, "^rank 1 objects$"),
        ("killed", ResladderError, "1 was ended by SIGKILL"),
    ],
)
def test_a_failure_keeps_its_kind_and_leaves_no_process(launch, name, kind, message):
    with pytest.raises(kind, match=message) as raised:
        launch(name, processes=2)
    assert type(raised.value) is kind
    pids = [path.name.removeprefix("pid-") for path in Path().glob("pid-*")]
    assert len(pids) == 2
    assert not any(Path("/proc", pid).exists() for pid in pids)


def test_no_thread_calls_torch_while_a_process_exits_since_that_would_abort_it(launch):
    launch("threaded", processes=2)
    assert Path("threads").read_text().splitlines() == ["MainThread (watch_parent)"] * 2


def test_a_process_ends_when_its_launcher_is_killed():
    """Nothing else can end this one: it has no peer, no work and no time limit."""
    worker = (
        "import os, signal; from resladder.runtime.liveness import end_with; "
        "end_with(os.getppid()); print(os.getpid(), flush=True); signal.pause()"
    )
    command = ["sh", "-c", '"$0" -c "$1" & wait', sys.executable, worker]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        orphan = int(launcher.stdout.readline())
        launcher.kill()
        try:
            assert launcher.communicate(timeout=60)[0] == b""  # The pipe closes with the process.
        except subprocess.TimeoutExpired:
            os.kill(orphan, signal.SIGKILL)
            raise
