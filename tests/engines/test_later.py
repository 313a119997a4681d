"""`train` and `learn` as forecasts and as documents, and the gates that spare their stages pods."""

import json
import os
from pathlib import Path

import pytest
import yaml
from support import images
from support.documents import run_pipeline, run_workflow, start_here
from support.experiments import experiment, statuses, with_status
from support.pretrained import SEARCH, weights_file

import resladder
from resladder.engines.in_pod import adopt_own_settings
from resladder.store import Store
from resladder.store.backends import open_storage

SETTINGS = [word for path, v in SEARCH.items() for word in ("--set", f"{path}={json.dumps(v)}")]


def carry_out(engine, text):
    """Carries out a compiled document, and gives the stages whose tasks were started."""
    started, document = [], next(yaml.safe_load_all(text))

    def start(arguments, variables):
        if arguments[1] == "stage":
            given = json.loads(arguments[-1])["inputs"] if engine == "kfp" else None
            name = given["parameterValues"]["stage"] if given else arguments[-1]
            started.append(name.removeprefix("--stage="))
        start_here(arguments, variables)

    if engine == "argo":
        run_workflow(document["spec"].get("workflowSpec", document["spec"]), "handle", start)
    else:
        run_pipeline(document.get("pipeline_spec", {}).get("pipeline_spec", document), start)
    return started


@pytest.fixture
def first(bucket, uploaded, monkeypatch):
    monkeypatch.setenv("RESLADDER_STORE", bucket)
    net = {"net": "timm:test_convnext", "weights": weights_file(Path()), "size": 32}
    return resladder.train(uploaded, 0.1, "first", settings=SEARCH, **net)


@pytest.mark.parametrize("engine", ["argo", "kfp"])
def test_a_run_with_nothing_to_do_starts_only_the_dataset(cli, bucket, uploaded, engine):
    planned = experiment(uploaded, arms={"one": {"rungs": [{"size": 8, "steps": 2}]}})
    resladder.run(planned, store=bucket)
    Path("e.yaml").write_text(json.dumps(planned.written()))
    command = ["compile", "e.yaml", "--engine", engine, "--store", bucket, "--name"]
    assert carry_out(engine, cli(*command, "again").out) == ["dataset"]
    assert set(statuses(resladder.read_run("again", bucket)).values()) == {"reused"}

    # Changed data gives no stale hit.
    open_storage(uploaded).write("train/ant/new.png", images.encoded(images.example("ant", 99)))
    assert "train-one-8" in carry_out(engine, cli(*command, "changed").out)
    assert set(statuses(resladder.read_run("changed", bucket)).values()) == {"done"}


def test_argo_starts_no_task_for_a_skipped_stage(cli, bucket, uploaded):
    options = ["--net", "resnet", "--minutes", 0.05, "--engine", "argo", "--store", bucket]
    reply = cli("train", uploaded, *options, *SETTINGS, "--name", "own", "--compile")
    started = carry_out("argo", reply.out)
    results = resladder.read_run("own", bucket)
    assert (results.status, set(started)) == ("succeeded", with_status(results, "done"))
    assert "features" in with_status(results, "skipped")


def test_a_dry_run_of_learn_records_nothing(cli, first, uploaded):
    fates = cli("learn", "first", "--data", uploaded, "--dry-run", "--json").json
    assert {fate["name"]: fate["would"] for fate in fates}["head"] == "run"
    assert Store().runs.names() == ["first"]
    fates = cli("rerun", "first", "head", "--downstream", "--dry-run", "--json").json
    fates = {fate["name"]: fate["would"] for fate in fates}
    assert (fates["features"], fates["head"], fates["train-top"]) == ("reused", "run", "skipped")


@pytest.mark.parametrize("engine", ["argo", "kfp"])
def test_each_night_of_learn_takes_its_own_parent_and_files(cli, first, bucket, engine):
    def night(label):
        for number in range(6 if label else 0):
            inbox.write(f"{label}/{number}.png", images.encoded(images.example(label, number)))
        carry_out(engine, document)
        return Store().runs.all()[-1]

    inbox = open_storage(f"{bucket}/inbox")
    options = ["--series", "inbox", "--cron", "0 2 * * *", "--engine", engine, "--compile"]
    document = cli("learn", "first", "--data", inbox.uri, *options).out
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


def test_our_own_keys_replace_the_pods_with_all_that_belongs_to_them(monkeypatch):
    ambient = {"AWS_ACCESS_KEY_ID": "theirs", "AWS_SESSION_TOKEN": "theirs"}
    monkeypatch.setattr(os, "environ", ambient | {"RESLADDER_AWS_ACCESS_KEY_ID": "ours"})
    adopt_own_settings()
    assert (os.environ["AWS_ACCESS_KEY_ID"], "AWS_SESSION_TOKEN" in os.environ) == ("ours", False)
