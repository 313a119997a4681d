"""Real pods, on whatever cluster KUBECONFIG names, with the S3 that AWS_* names.

RESLADDER_REGISTRY and RESLADDER_TAG say where the images are.
"""

import json
import os
import re
import secrets
import subprocess
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load
from support import experiments, images
from support.experiments import LADDER, experiment, weights, with_status
from support.minio import new_bucket

import resladder
from resladder.engines.pods import S3_KEYS
from resladder.store.backends import open_storage

pytestmark = pytest.mark.cluster
MANIFESTS = Path(__file__).parents[2] / "manifests"
NAMESPACE = f"resladder-test-{secrets.token_hex(3)}"
SMALL_PODS = {"pods": {"all": {"cpu": "200m", "memory": "1500Mi"}}}
ONE_RUNG = {"ladder": {"rungs": [{"size": 8, "steps": 20}]}}
until = partial(experiments.until, seconds=600)  # Pods start slowly on a busy machine.


def kubectl(*arguments, given=None):
    command = ["kubectl", "--namespace", NAMESPACE, *map(str, arguments)]
    ended = subprocess.run(command, input=given, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "PodSecurity" not in ended.stderr
    return ended.stdout


def rendered(folder):
    text = kubectl("kustomize", MANIFESTS / folder)
    return text.replace("namespace: resladder\n", f"namespace: {NAMESPACE}\n").replace(
        "  name: resladder\n---", f"  name: {NAMESPACE}\n---"
    )


def pods(run, task):
    """The pods of one of a run's tasks, oldest first."""
    handle = resladder.read_run(run).state.run.placement["handle"]
    found = json.loads(kubectl("get", "pods", "-l", f"resladder/task={task}", "-o", "json"))
    own = [pod for pod in found["items"] if pod["metadata"]["name"].startswith(handle)]
    return sorted(own, key=lambda pod: pod["metadata"]["creationTimestamp"])


@pytest.fixture(scope="module")
def data():
    kubectl("apply", "-f", "-", given=rendered("overlays/argo"))
    keys = {key: os.environ[key] for key in S3_KEYS if key in os.environ}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "resladder-s3"}}
    kubectl("apply", "-f", "-", given=json.dumps(secret | {"stringData": keys}))
    storage = open_storage(f"{new_bucket()}/images")
    for name, content in images.class_files().items():
        storage.write(name, content)
    yield storage.uri
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")


@pytest.fixture(autouse=True)
def _settings(data, monkeypatch, _own_folder):
    monkeypatch.setenv("RESLADDER_STORE", data.replace("/images", "/store"))
    monkeypatch.setenv("RESLADDER_NAMESPACE", NAMESPACE)


@pytest.fixture
def written(data):
    def write(**changes):
        planned = experiment(data, **{"cluster": SMALL_PODS} | changes)
        Path("e.yaml").write_text(json.dumps(planned.written()))
        return "e.yaml"

    return write


def test_a_run_is_submitted_reused_and_rerun(cli, written, finished, source):
    name = "First run: {{x}} $(HOME) " + "long " * 20 + "end"
    submit = ["submit", written(), "--data", source, "--wait", "--json"]  # A local folder.
    shown = cli(*submit, "--name", name).json
    # The images may have another build of torch than this process, and so round differently.
    local = [arm.top1 for arm in finished.arms.values()]
    assert [arm["top1"] for arm in shown["arms"]] == pytest.approx(local, abs=0.1)
    assert "upscale-ladder-16: done" in cli("logs", name, "upscale-ladder-16").out
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps([shown, pods(name, "dataset")])

    again = cli(*submit, "--name", "again").json
    assert {stage["status"] for stage in again["stages"]} == {"reused"}

    rerun = ["rerun", name, "upscale-ladder-16", "--engine", "kubernetes", "--name", "rerun"]
    assert cli(*rerun, "--wait").status == 0
    assert with_status(resladder.read_run("rerun"), "done") == {"upscale-ladder-16"}
    assert (len(pods("rerun", "upscale-ladder-16")), pods("rerun", "dataset")) == (1, [])


def test_a_run_outlives_its_training_pod_and_its_driver(cli, written):
    rungs = [{"size": 8, "steps": 12_000}]
    file = written(arms={"ladder": {"rungs": rungs}, "twin": {"rungs": rungs, "net": "net-1"}})
    assert cli("submit", file, "--name", "hardy").status == 0

    def training():
        records = resladder.read_run("hardy").state.records
        return all(
            records[f"train-{arm}-8"].message.startswith("step") for arm in ("ladder", "twin")
        )

    until(training)  # Both at once, since independent stages run side by side.
    doomed = [pods("hardy", task)[0]["metadata"]["name"] for task in ("train-ladder-8", "drive")]
    kubectl("delete", "pod", *doomed)
    results = resladder.wait(resladder.read_run("hardy"))
    assert results.status == "succeeded"
    assert results.state.records["train-ladder-8"].metrics["resumed_at_step"] > 0
    assert len(pods("hardy", "train-twin-8")) == 1

    rerun = ["rerun", "hardy", "train-ladder-8", "--engine", "kubernetes", "--name", "calm"]
    assert cli(*rerun, "--wait").status == 0
    assert weights(resladder.read_run("calm")) == weights(results)


def test_two_pods_train_as_one_process_and_outlive_the_loss_of_either(cli, written):
    def final_weights(run):
        results = resladder.wait(resladder.read_run(run))
        assert results.status == "succeeded", cli("logs", run).out
        return load(weights(results))

    def step():
        record = resladder.read_run("pair").state.records[stage]
        found = record.status == "running" and re.match(r"step ([\d,]+)", record.message)
        return int(found[1].replace(",", "")) if found else 0

    def running(node):
        return [
            pod["metadata"]["name"]
            for pod in pods("pair", stage)
            if pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] == node
            and pod["status"]["phase"] == "Running"
        ]

    # So small a rate that rounding errors do not grow over the many steps.
    stage, arms = "train-ladder-8", {"ladder": {"rungs": [{"size": 8, "steps": 3000}]}}
    file = written(
        arms=arms,
        solver=LADDER["solver"] | {"rate": 1e-5},
        net=LADDER["net"] | {"dropout": 0},  # Each process would draw its own masks.
        loop={"precision": "float32"},
    )
    assert cli("submit", file, "--name", "single").status == 0
    assert cli("submit", file, "--name", "pair", "--set", "loop.nodes=2").status == 0
    reached = 0
    for node in "10":
        reached = until(lambda: (now := step()) > reached and now)  # noqa: B023
        kubectl("delete", "pod", *running(node))
        until(lambda: not step())

    pair, single = final_weights("pair"), final_weights("single")
    assert resladder.read_run("pair").state.records[stage].metrics["resumed_at_step"] >= reached
    for name, tensor in single.items():
        np.testing.assert_allclose(pair[name], tensor, atol=1e-4)


def test_a_pretrained_net_trains_with_no_route_to_a_hub(cli, written):
    import timm  # Not at the top, since this file is also collected where it is not run.
    from safetensors.torch import save_file

    net = {"family": "timm", "name": "resnet18.a1_in1k", "file": "own.safetensors"}
    save_file(timm.create_model(net["name"]).state_dict(), net["file"])
    file = written(net=net, arms={"fixed": {"rungs": [{"size": 32, "steps": 2}]}})
    assert cli("submit", file, "--wait", "--json").json["status"] == "succeeded"


def test_a_run_that_cannot_start_fails_at_its_deadline(cli, written):
    stuck = {"pods": {"dataset": {"node_selector": {"pool": "absent"}}}, "deadline_seconds": 5}
    reply = cli("submit", written(arms=ONE_RUNG, cluster=stuck), "--wait")
    assert (reply.status, "dataset: the run passed its deadline" in reply.err) == (1, True)


def test_bad_input_fails_once_and_says_what_to_do(cli, written):
    file = written(arms=ONE_RUNG, solver=LADDER["solver"] | {"rate": 1e6})
    reply = cli("submit", file, "--name", "bad", "--wait")
    assert reply.status == 2
    assert "  | resladder: the loss is no longer finite" in reply.err
    assert "resladder rerun bad train-ladder-8 --downstream --engine kubernetes" in reply.err
    assert (len(pods("bad", "train-ladder-8")), len(pods("bad", "drive"))) == (1, 1)
    assert resladder.read_run("bad").status == "failed"


def test_a_memory_kill_an_absent_image_and_no_node_are_named(cli, written):
    arms = {name: {"rungs": [{"size": 8, "steps": n}]} for n, name in enumerate("abc", 1)}
    troubled = {
        "train-a-8": {"memory": "64Mi"},
        "train-b-8": {"image": "localhost/Not-An-Image:1"},
        "train-c-8": {"node_selector": {"pool": "absent"}, "timeout_seconds": 15},
    }
    file = written(arms=arms, cluster={"pods": SMALL_PODS["pods"] | troubled})
    reply = cli("submit", file, "--name", "troubled", "--wait")
    assert reply.status == 1
    assert "train-a-8: it ran out of memory" in reply.err
    assert "train-b-8: the image localhost/Not-An-Image:1 cannot be pulled" in reply.err
    assert "train-c-8: its pod is unschedulable" in reply.err
    assert "train-c-8: it ran past its timeout_seconds" in reply.err


def test_cancel_removes_the_pods_and_keeps_their_logs(cli, written):
    cli("submit", written(arms=ONE_RUNG), "--name", "endless", "--length", "1e5")
    until(lambda: resladder.read_run("endless").state.records["train-ladder-8"].message)
    assert cli("cancel", "endless").status == 0
    until(lambda: not pods("endless", "train-ladder-8") + pods("endless", "drive"))
    assert resladder.read_run("endless").status == "cancelled"
    assert "dataset: reused" in cli("logs", "endless").out.replace("done", "reused")


def test_a_cron_job_fires_and_trains_again(cli, written):
    file = written(arms=ONE_RUNG)
    assert cli("submit", file, "--wait").status == 0
    assert cli("schedule", file, "--name", "nightly", "--cron", "* * * * *").status == 0
    until(lambda: cli("history", "nightly").status == 0)
    assert cli("schedule", "nightly", "--suspend", "--json").json[0]["suspended"]
    night = resladder.read_run(cli("history", "nightly", "--json").json["runs"][0]["name"])
    assert with_status(resladder.wait(night), "reused") == {"dataset"}
    until(lambda: "No regression." in cli("logs", night.name).out)
    assert cli("schedule", "nightly", "--remove", "--json").json == []


def test_the_api_server_accepts_argos_documents(cli, written, monkeypatch):
    if "workflows.argoproj.io" not in kubectl("get", "crds"):
        pytest.skip("Argo's resource definitions are not installed")
    for schedule in ([], ["--cron", "0 2 * * *"]):
        text = cli("compile", written(), "--engine", "argo", "--name", "y", *schedule).out
        kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", given=text)
    large = cli("compile", "demo", "--engine", "argo", "--set", f"seeds={list(range(82))}").out
    kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", given=large)

    cli("submit", written(), "--engine", "argo", "--name", "on-argo")
    if "workflow-controller" not in kubectl("get", "deployments", "--all-namespaces"):
        monkeypatch.setattr("resladder.engines.argo.engine.CONTROLLER_PATIENCE", timedelta(0))
        assert "no controller has picked the Workflow up" in cli("logs", "on-argo").err
    assert cli("cancel", "on-argo").status == 0
    (workflow,) = yaml.safe_load(kubectl("get", "workflows", "-o", "yaml"))["items"]
    assert workflow["spec"]["shutdown"] == "Stop"

    for cron in ("0 2 1 1 *", "0 3 1 1 *"):
        found = cli("schedule", written(), "--engine", "argo", "--cron", cron, "--json").json
        assert [(schedule["name"], schedule["cron"]) for schedule in found] == [("tiny", cron)]
    assert cli("schedule", "tiny", "--engine", "argo", "--remove", "--json").json == []


@pytest.mark.parametrize("overlay", ["seaweedfs", "minio", "gpu", "nightly"])
def test_the_api_server_accepts_each_overlay(overlay):
    text = rendered(f"overlays/{overlay}")
    assert "created" in kubectl("apply", "--dry-run=server", "-f", "-", given=text)


def test_the_driver_may_do_nothing_else():
    def may(*action):
        account = f"--as=system:serviceaccount:{NAMESPACE}:resladder-driver"
        command = ["kubectl", "-n", NAMESPACE, "auth", "can-i", *action, account]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert may("create", "jobs")
    assert not any([may("get", "secrets"), may("create", "pods"), may("create", "cronjobs")])
