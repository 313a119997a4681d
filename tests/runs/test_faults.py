"""Nothing lost and nothing wrong. benchmarks/kills.py adds a hundred SIGKILLs."""

import os
import signal
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from support.experiments import COMMAND, experiment, folder_of, start, until, weights, with_status

import resladder
from resladder.errors import DamagedArtifact
from resladder.store import records
from resladder.store.backends import Entry

LONG = ["--set", "arms.ladder.rungs.0.steps=2000", "--set", "loop.checkpoint_every=100"]


def checkpoints():
    return [*Path("resladder-store").glob("checkpoints/*/checkpoint.*")]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("is_checkpoint_whole", [True, False])
def test_after_sigkill_the_next_run_gives_the_same_weights(cli, tiny, is_checkpoint_whole):
    cli("run", tiny, *LONG, "--name", "calm", "--store", "other")
    with start("run", tiny, *LONG, "--name", "run") as process:
        until(checkpoints)
        process.kill()
    if not is_checkpoint_whole:
        flip_a_byte(*checkpoints())
    shown = cli("run", tiny, *LONG, "--name", "run", "--json").json
    assert (shown["stages"][1]["metrics"]["resumed_at_step"] >= 100) == is_checkpoint_whole
    assert weights(resladder.read_run("run")) == weights(resladder.read_run("calm", "other"))


def test_a_killed_run_is_not_running_for_ever(tiny, monkeypatch):
    with start("run", tiny, *LONG, "--name", "run") as process:
        until(checkpoints)
        process.kill()
    assert resladder.read_run("run").status == "running"
    monkeypatch.setattr(records, "SILENCE", timedelta(0))
    assert resladder.read_run("run").status == "failed"


@pytest.mark.parametrize("stage", ["dataset", "train-ladder-8"])
def test_ctrl_c_leaves_no_orphan_and_no_running_run(tiny, stage):
    arguments = ["run", tiny, *LONG, "--data", "sample:digits", "--name", "run"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with start(*arguments, start_new_session=True, preexec_fn=heed) as process:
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
    with start("run", tiny, *LONG, "--length", "1000", "--name", "run") as process:
        until(checkpoints)
        assert cli("cancel", "run").status == 0
    assert (process.returncode, resladder.read_run("run").status) == (1, "cancelled")


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        ("dataset", "train-8.lmdb"),
        ("train-ladder-8", "model.safetensors"),
        ("train-ladder-8", "manifest.json"),
    ],
)
def test_a_flipped_byte_is_caught_and_rebuilt(source, stage, name):
    first = resladder.run(experiment(source), "first")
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


@pytest.mark.parametrize(
    ("full", "size"), [("resladder-store", "60k"), ("resladder-store", "260k"), ("scratch", "120k")]
)
def test_a_full_disk_is_named_and_the_next_run_finishes(tiny, finished, in_own_mounts, full, size):
    script = f"""
        export TMPDIR=$PWD/scratch
        "$@"; echo status $?
        mount -o remount,size=64m {full} && "$@" && cp -r resladder-store kept
    """
    mounts = f"mkdir resladder-store scratch && mount -t tmpfs -o size={size} none {full}"
    command = ["sh", "-c", script, "sh", *COMMAND, "run", tiny, "--name", "run"]
    ended = in_own_mounts(mounts, command)
    assert "status 1" in ended.stdout
    assert "the disk is full" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert weights(resladder.read_run("run", "kept")) == weights(finished)


def test_two_runs_racing_for_the_same_stages_both_succeed(tiny):
    racers = [start("run", tiny, *LONG, "--name", name) for name in "ab"]
    assert [racer.communicate() and racer.returncode for racer in racers] == [0, 0]
    assert weights(resladder.read_run("a")) == weights(resladder.read_run("b"))
