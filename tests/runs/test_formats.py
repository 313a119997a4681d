"""What the first release stored still opens. Files in tests/formats are never rewritten."""

import json
from pathlib import Path

import pytest
import torch
from support.images import CLASSES

import resladder
from resladder.runtime.bundle import load_model
from resladder.runtime.checkpoint import read_checkpoint, restore
from resladder.training.state import State


@pytest.fixture
def stored(unpack):
    unpack(Path(__file__).parents[1] / "formats/format-1.tar.xz")
    return json.loads(Path("expected.json").read_text())


def test_runs_models_and_ensembles_open(stored, source, cli):
    for name, expected in stored["confidences"].items():
        results = resladder.read_run(name)
        assert results.status == "succeeded"
        assert b"<!doctype html>" in results.report_html()
        predictions = resladder.load_model(results).predict([source / "test/ant"])
        assert [p.confidence for p in predictions] == pytest.approx(expected, abs=1e-4)
    assert cli("history", "tiny").status == 0


def test_stages_go_on_from_them(stored, source):
    rerun = resladder.rerun(resladder.read_run("ladder"), "upscale-ladder-16", downstream=True)
    assert rerun.arms["ladder"].top1 > 0.9
    learned = resladder.learn(resladder.read_run("ensemble"), source)
    assert len(learned.arms["ensemble"].after_batch) == 2


def test_a_dataset_opens(stored):
    results = resladder.read_run("ladder")
    data = resladder.open_dataset(results.uri(results.state.records["dataset"]), 8, "test")
    assert data.classes == list(CLASSES)
    assert int(torch.stack([image for image, _ in data]).sum()) == stored["pixel sum"]


def test_a_checkpoint_opens(stored):
    results = resladder.read_run("ladder")
    net, _ = load_model(Path(results.uri(results.state.records["train-ladder-8"])).joinpath)
    state = State(net)
    folder = resladder.read_run("stopped").state.records["train-ladder-8"].checkpoint
    restore(state, *read_checkpoint(results.store.storage, folder))
    assert state.step == stored["checkpoint step"]
    assert state.slots["momentum"]["fc6.weight"].any()


@pytest.mark.parametrize("name", ["run.json", "stages/dataset.json", "manifest.json"])
def test_a_newer_format_is_refused(stored, cli, source, name):
    for path in Path("resladder-store").rglob(name):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    reply = cli("predict", "ladder", source / "test/ant")
    assert reply.status == 2
    assert "has format 99" in reply.err
    assert "Upgrade resladder" in reply.err


def test_every_stored_document_carries_a_version(finished, learned):
    documents = [
        path for run in (finished, learned) for path in Path(run.store.uri).rglob("*.json")
    ]
    assert {json.loads(path.read_text())["format"] for path in documents} <= {1, 2, 3}
