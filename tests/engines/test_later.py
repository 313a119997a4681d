"""`train` and `learn` as forecasts and as documents, and the gates that spare their stages pods."""

import json
from pathlib import Path

import pytest
from support import images
from support.experiments import with_status
from support.pretrained import SEARCH, weights_file
from support.tasks import open_run, option_of, pass_gate, run_stages

import resladder
from resladder.store import Store
from resladder.store.backends import open_storage

SETTINGS = [word for path, v in SEARCH.items() for word in ("--set", f"{path}={json.dumps(v)}")]


@pytest.fixture
def first(bucket, uploaded, monkeypatch):
    monkeypatch.setenv("RESLADDER_STORE", bucket)
    net = {"net": "timm:test_convnext", "weights": weights_file(Path()), "size": 32}
    return resladder.train(uploaded, 0.1, "first", settings=SEARCH, **net)


def test_the_gate_after_select_leaves_no_task_for_a_skipped_stage(cli, bucket, uploaded):
    options = ["--net", "resnet", "--minutes", 0.05, "--engine", "argo", "--store", bucket]
    document = cli("train", uploaded, *options, *SETTINGS, "--name", "own", "--compile").out
    run_stages(cli, bucket, open_run(cli, bucket, document), "dataset", "select")
    left = pass_gate(cli, bucket, document, "own")
    run_stages(cli, bucket, "own", *left)
    results = resladder.read_run("own", bucket)
    assert results.status == "succeeded"
    assert with_status(results, "done") == {"dataset", "select", *left}
    assert "features" in with_status(results, "skipped")


def test_a_dry_run_of_learn_records_nothing(cli, first, uploaded):
    fates = cli("learn", "first", "--data", uploaded, "--dry-run", "--json").json
    assert {fate["name"]: fate["would"] for fate in fates}["head"] == "run"
    assert Store().runs.names() == ["first"]
    fates = cli("rerun", "first", "head", "--downstream", "--dry-run", "--json").json
    fates = {fate["name"]: fate["would"] for fate in fates}
    assert (fates["features"], fates["head"], fates["train-top"]) == ("reused", "run", "skipped")


def test_each_night_of_learn_takes_its_own_parent_and_files(cli, first, bucket):
    def night(label):
        for number in range(6 if label else 0):
            inbox.write(f"{label}/{number}.png", images.encoded(images.example(label, number)))
        run_stages(cli, bucket, open_run(cli, bucket, document, uid=str(label)), *stages)
        return Store().runs.all()[-1]

    inbox = open_storage(f"{bucket}/inbox")
    options = ["--series", "inbox", "--cron", "0 2 * * *", "--engine", "argo", "--compile"]
    document = cli("learn", "first", "--data", inbox.uri, *options).out
    stages = json.loads(option_of(document, "request").partition("=")[2])["learning"]["stages"]
    one, idle, two = night("dog"), night(None), night("eel")
    assert (one.run.parent, idle.run, two.run.parent) == ("first", one.run, one.run.name)
    assert (two.status, two.records["head"].metrics["added"]) == ("succeeded", ["eel"])


@pytest.mark.parametrize(
    ("options", "advice"),
    [(["--data", "s3://b/inbox"], "--series NAME"), (["--data", ".", "--series", "s"], "s3://")],
)
def test_a_schedule_of_learn_that_could_not_work_is_refused(cli, options, advice):
    reply = cli("learn", "first", *options, "--cron", "0 2 * * *")
    assert (reply.status, advice in reply.err) == (2, True)
