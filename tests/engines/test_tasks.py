"""What the tasks of Argo and KFP do inside their pods."""

import json
import os
from pathlib import Path

import pytest
from support import images
from support.experiments import LADDER, experiment, statuses, with_status
from support.tasks import open_run, option_of, pass_gate, run_stages, run_task

import resladder
from resladder.engines.in_pod import adopt_own_settings
from resladder.store.backends import open_storage

STAGES = ["train-one-8", "evaluate-one", "report"]


@pytest.fixture
def compiled(cli, bucket, uploaded):
    planned = experiment(uploaded, arms={"one": {"rungs": [{"size": 8, "steps": 2}]}})
    Path("e.yaml").write_text(json.dumps(planned.written()))

    def call(name, engine="argo"):
        reply = cli("compile", "e.yaml", "--engine", engine, "--store", bucket, "--name", name)
        assert reply.status == 0, reply.err
        return reply.out

    return call


def test_a_gate_leaves_nothing_to_run_until_the_data_changes(cli, compiled, bucket, uploaded):
    def left(name):
        run = open_run(cli, bucket, document := compiled(name), uid=name)
        run_stages(cli, bucket, run, "dataset")
        return pass_gate(cli, bucket, document, run)

    assert left("first") == STAGES
    run_stages(cli, bucket, "first", *STAGES)
    assert left("again") == []
    assert set(statuses(resladder.read_run("again", bucket)).values()) == {"reused"}
    open_storage(uploaded).write("train/ant/new.png", images.encoded(images.example("ant", 99)))
    assert left("changed") == STAGES


def test_a_name_that_looks_like_a_template_reaches_the_tasks_whole(cli, compiled, bucket):
    name = "{{workflow.name}} $(HOME) 50% 'né'"
    run = open_run(cli, bucket, document := compiled(name))
    assert not any(sign in option_of(document, "request") + run for sign in ("{{", "$("))
    run_stages(cli, bucket, run, "dataset")
    assert with_status(resladder.read_run(name, bucket), "done") == {"dataset"}


@pytest.mark.parametrize(("broken", "blamed"), [("open", "dataset"), ("train-one-8",) * 2])
def test_argos_exit_handler_records_a_pod_that_never_ran(cli, compiled, bucket, broken, blamed):
    document = compiled("run")
    if broken != "open":
        run_stages(cli, bucket, open_run(cli, bucket, document), "dataset")
    tries = {f"{broken}(0)": "Step exceeded its deadline", broken: "No more retries left"}
    nodes = [
        {"displayName": name, "templateName": broken, "message": message, "finishedAt": None}
        for name, message in tries.items()
    ]
    failures = f"--argo-failures={json.dumps(json.dumps(nodes))}"
    identity = option_of(document, "request"), "--handle=uid", "--uid=uid"
    run_task(cli, bucket, "close", *identity, failures)
    results = resladder.read_run("run", bucket)
    assert (results.status, with_status(results, "failed")) == ("failed", {blamed})
    assert "passed its deadline" in results.state.records[blamed].message


def test_kfps_exit_handler_records_a_failure_though_it_sees_no_pod(cli, compiled, bucket):
    request = option_of(compiled("run", "kfp"), "request")
    run_task(cli, bucket, "close", request, "--handle=uid", "--uid=uid")
    results = resladder.read_run("run", bucket)
    assert (results.status, with_status(results, "failed")) == ("failed", {"dataset"})
    assert "kfp ended the run" in results.state.records["dataset"].message


def run_component(cli, store, run, kind, **parameters):
    """Gives the metadata of the component's outputs, by their names."""
    outputs = {"artifacts": {name: {"artifacts": [{}]} for name in ("result", "metrics")}}
    given = {"inputs": {"parameterValues": parameters}, "outputs": outputs | {"outputFile": "out"}}
    options = f"--run={run}", f"--kind={kind}", "--result=result", f"--kubeflow={json.dumps(given)}"
    run_task(cli, store, "stage", *options)
    written = json.loads(Path("out").read_text())["artifacts"]
    return {name: listed["artifacts"][0]["metadata"] for name, listed in written.items()}


def test_kfp_is_given_the_metrics_and_the_report(cli, compiled, bucket):
    run = open_run(cli, bucket, compiled("12e345", "kfp"))
    run_stages(cli, bucket, run, "dataset", *STAGES[:-1])
    outputs = run_component(cli, bucket, run, "report")
    results = resladder.read_run("12e345", bucket)
    assert outputs["metrics"]["one top1"] == results.arms["one"].top1
    assert Path("result").read_bytes() == results.report_html()


def test_a_component_needs_no_plan_and_no_stage_name(cli, bucket, uploaded):
    spec = json.dumps({"sizes": [8], "data": {"source": uploaded}})
    outputs = run_component(cli, bucket, "sparse", "dataset", spec=spec)
    results = resladder.read_run("sparse", bucket)
    assert with_status(results, "done") == {outputs["result"]["stage"]} == {"dataset"}


def test_the_released_option_still_opens_a_run(cli, bucket):
    request = {"experiment": LADDER | {"data": "sample:digits"}, "engine": "argo", "placement": {}}
    opening = f"--opening={json.dumps(request | {'series': 'n'})}"
    run_task(cli, bucket, "open", opening, "--handle=h", "--uid=u", "--out=name")
    assert resladder.read_run(Path("name").read_text(), bucket).state.run.series == "n"


def test_our_own_keys_replace_the_pods_with_all_that_belongs_to_them(monkeypatch):
    ambient = {"AWS_ACCESS_KEY_ID": "theirs", "AWS_SESSION_TOKEN": "theirs"}
    monkeypatch.setattr(os, "environ", ambient | {"RESLADDER_AWS_ACCESS_KEY_ID": "ours"})
    adopt_own_settings()
    assert (os.environ["AWS_ACCESS_KEY_ID"], "AWS_SESSION_TOKEN" in os.environ) == ("ours", False)
