"""Nothing lost and nothing wrong. benchmarks/kills.py adds a hundred SIGKILLs."""

import os
import re
import shutil
import signal
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from support.experiments import experiment, folder_of, start, until, weights, with_status
from support.processes import exit_status, forked, resume

import resladder
from resladder.errors import DamagedArtifact
from resladder.store import records
from resladder.store.backends import Entry

OFTEN = ["--set", "loop.checkpoint_every=5"]
ENDLESS = [*OFTEN, "--set", "arms.ladder.rungs.0.steps=1e8"]


def checkpoints():
    return [*Path("resladder-store").glob("checkpoints/*/checkpoint.*")]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("is_checkpoint_whole", [True, False])
def test_after_sigkill_the_next_run_gives_the_same_weights(
    cli, tiny, finished, is_checkpoint_whole
):
    with forked("run", tiny, *OFTEN, "--name", "run", pause=True) as process:
        process.kill()
    if not is_checkpoint_whole:
        flip_a_byte(*checkpoints())
    shown = cli("run", tiny, "--name", "run", "--json").json
    assert shown["stages"][1]["metrics"]["resumed_at_step"] == (5 if is_checkpoint_whole else 0)
    assert weights(resladder.read_run("run")) == weights(finished)


def test_a_killed_run_is_not_running_for_ever(tiny, monkeypatch):
    with forked("run", tiny, *OFTEN, "--name", "run", pause=True) as process:
        process.kill()
    assert resladder.read_run("run").status == "running"
    monkeypatch.setattr(records, "SILENCE", timedelta(0))
    assert resladder.read_run("run").status == "failed"


@pytest.mark.parametrize("stage", ["dataset", "train-ladder-8"])
def test_ctrl_c_leaves_no_orphan_and_no_running_run(tiny, stage):
    arguments = ["run", tiny, *ENDLESS, "--name", "run"]
    arguments += ["--data", "sample:digits"] if stage == "dataset" else []
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with start(*arguments, start_new_session=True, preexec_fn=heed) as process:
        until(Path("resladder-store/runs/run/run.json").exists)  # Imports start children too.
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        until(children.read_text if stage == "dataset" else checkpoints)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    results = resladder.read_run("run")
    assert (process.returncode, results.status) == (1, "failed")
    assert with_status(results, "failed") == {stage}


def test_cancel_stops_a_local_run(cli, tiny):
    with forked("run", tiny, *ENDLESS, "--name", "run", pause=True) as process:
        assert cli("cancel", "run").status == 0
        resume(process)
        assert (exit_status(process), resladder.read_run("run").status) == (1, "cancelled")


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        ("dataset", "train-8.lmdb"),
        ("train-ladder-8", "model.safetensors"),
        ("train-ladder-8", "manifest.json"),
    ],
)
def test_a_flipped_byte_is_caught_and_rebuilt(source, finished, stage, name):
    shutil.copytree(finished.store.uri, "resladder-store")
    first = resladder.read_run("first")
    flip_a_byte(folder_of(first, stage) / name)
    second = resladder.run(experiment(source), "second")
    assert stage in with_status(second, "done")
    assert weights(second) == weights(first)


def test_a_byte_that_rots_without_a_trace_is_caught_when_read(source, monkeypatch):
    monkeypatch.setattr("resladder.store.backends.folder._entry", unstamped)
    first = resladder.run(experiment(source), "first")
    flip_a_byte(folder_of(first, "dataset") / "train-8.lmdb")
    second = resladder.run(experiment(source), "second", fresh=True)
    assert folder_of(second, "dataset") != folder_of(first, "dataset")
    assert weights(second) == weights(first)

    flip_a_byte(folder_of(second, "train-ladder-16") / "model.safetensors")
    with pytest.raises(DamagedArtifact, match="does not match its digest"):
        resladder.load_model(second)


def unstamped(key, status):
    return Entry(key, status.st_size, "")


FILLING = """
import os, shutil, subprocess, sys, tempfile
from resladder.cli import main

def run():
    try:
        main()
    except SystemExit as ended:
        return ended.code or 0

for case, (full, size) in enumerate([("store", "60k"), ("store", "260k"), ("scratch", "120k")]):
    for name in ("store", "scratch"):
        os.makedirs(f"{case}/{name}")
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", f"{case}/{full}"])
    os.environ["RESLADDER_STORE"] = f"{case}/store"
    tempfile.tempdir = os.path.abspath(f"{case}/scratch")
    print("case", case, file=sys.stderr)
    assert run() == 1
    subprocess.check_call(["mount", "-o", "remount,size=64m", f"{case}/{full}"])
    assert run() == 0
    shutil.copytree(f"{case}/store", f"kept-{case}")
"""


def test_a_full_disk_is_named_and_the_next_run_finishes(tiny, finished, in_own_mounts):
    ended = in_own_mounts("true", [sys.executable, "-c", FILLING, "run", tiny, "--name", "run"])
    assert "Traceback" not in ended.stderr
    messages = re.split(r"(?m)^case \d$", ended.stderr)[1:]
    assert ["the disk is full" in message for message in messages] == [True] * 3
    for case in range(3):
        assert weights(resladder.read_run("run", f"kept-{case}")) == weights(finished)


def test_two_runs_racing_for_the_same_stages_both_succeed(tiny, finished):
    """Both are part of the way through one stage when they are let go."""
    with (
        forked("run", tiny, *OFTEN, "--name", "a", pause=True) as first,
        forked("run", tiny, *OFTEN, "--name", "b", pause=True) as second,
    ):
        resume(first)
        resume(second)
        assert (exit_status(first), exit_status(second)) == (0, 0)
    assert weights(resladder.read_run("a")) == weights(resladder.read_run("b")) == weights(finished)
