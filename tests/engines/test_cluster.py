"""Experiments on real pods, on each engine: runs, reuse, schedules and the manifests."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from kfp import Client
from support.cluster import (
    ABSENT_GPU,
    MANIFESTS,
    NAMESPACE,
    ONE_RUNG,
    ended,
    image,
    kubectl,
    pods,
    record,
    rendered,
    until,
)
from support.experiments import LADDER, with_status

import resladder

pytestmark = pytest.mark.cluster


def test_a_run_is_submitted_reused_and_rerun(cli, on_cluster, written, finished, source):
    name = "First run: {{x}} $(HOME) " + "long " * 20 + "end"
    options = ["--data", source, "--wait", "--json"]  # A local folder.
    reply = on_cluster("submit", written(), *options, "--name", name)
    assert "Warning" not in reply.err
    # The images may have another build of torch than this process, and so round differently.
    local = [arm.top1 for arm in finished.arms.values()]
    assert [arm["top1"] for arm in reply.json["arms"]] == pytest.approx(local, abs=0.1)
    assert resladder.read_run(name).state.waited_seconds > 0
    lines = cli("logs", name, "upscale-ladder-16").out.strip().splitlines()[1:]
    assert lines[-1].startswith("upscale-ladder-16: done")
    assert all(line.startswith("upscale-ladder-16: ") for line in lines)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps([reply.json, pods(name)])

    again = on_cluster("submit", written({"train": ABSENT_GPU}), *options, "--name", "again").json
    assert {stage["status"] for stage in again["stages"]} == {"reused"}
    assert pods("again", "train-ladder-8") == pods("again", "report") == []

    assert on_cluster("rerun", name, "upscale-ladder-16", "--name", "rerun", "--wait").status == 0
    assert with_status(resladder.read_run("rerun"), "done") == {"upscale-ladder-16"}
    assert (len(pods("rerun", "upscale-ladder-16")), pods("rerun", "dataset")) == (1, [])


def test_a_reused_stage_waits_for_no_gpu_while_others_run(on_cluster, written):
    arms = {"ladder": {"rungs": [{"size": 8, "steps": 7}]}}
    assert on_cluster("submit", written(arms=arms), "--wait").status == 0
    arms["ladder"]["rungs"].append(LADDER["arms"]["ladder"]["rungs"][1])
    file = written({"train-ladder-8": ABSENT_GPU}, arms=arms)
    stages = on_cluster("submit", file, "--wait", "--json").json["stages"]
    assert [s["status"] for s in stages if s["kind"] == "train"] == ["reused", "done"]


def test_a_night_trains_again_and_outlives_its_schedule(
    cli, on_cluster, written, remove_during_its_run
):
    def nightly(*arguments):
        """On KFP, the list also has the schedules of tests that run beside this one."""
        listed = on_cluster("schedule", *arguments, "--json").json
        (own,) = (schedule for schedule in listed if schedule["name"] == "nightly")
        return own

    file = written(arms=ONE_RUNG)
    assert on_cluster("submit", file, "--wait").status == 0
    for cron in ("0 2 1 1 *", "* * * * *"):
        assert nightly(file, "--name", "nightly", "--cron", cron)["cron"] == cron
    (night,) = until(
        lambda: [r["name"] for r in cli("runs", "--json").json if "night" in r["name"]]
    )
    assert nightly("nightly", "--suspend")["suspended"]
    keeps_pods = remove_during_its_run("nightly")
    results = ended(night)
    assert (results.status, with_status(results, "reused")) == ("succeeded", {"dataset"})
    if keeps_pods:
        until(lambda: "No regression." in cli("logs", night).out)


def test_cancel_stops_the_stage_and_keeps_the_logs(cli, on_cluster, written):
    on_cluster("submit", written(arms=ONE_RUNG), "--name", "endless", "--length", "1e5")
    until(lambda: record("endless", "train-ladder-8").message)
    assert cli("cancel", "endless").status == 0
    until(lambda: all(pod["status"]["phase"] != "Running" for pod in pods("endless")))
    statuses = resladder.read_run("endless").status, record("endless", "train-ladder-8").status
    assert statuses == ("cancelled", "cancelled")
    assert "dataset: reused" in cli("logs", "endless").out.replace("done", "reused")


@pytest.mark.parametrize("engine", ["argo"], indirect=True)
def test_a_compiled_workflow_runs_each_time_that_it_is_created(cli, on_cluster, written):
    text = on_cluster("compile", written(arms=ONE_RUNG, name="twice")).out
    for _ in range(2):
        kubectl("create", "--validate=strict", "-f", "-", given=text)

    def both():
        names = [run["name"] for run in cli("runs", "--json").json if "twice" in run["name"]]
        return len(names) == 2 and names

    assert [ended(name).status for name in until(both)] == ["succeeded"] * 2


@pytest.mark.parametrize("engine", ["kfp"], indirect=True)
@pytest.mark.filterwarnings("ignore:This client only works:FutureWarning")
def test_the_hand_wired_pipeline_runs(engine, data):
    runpy.run_path(str(MANIFESTS.parent / "pipeline.py"), run_name="__main__")
    file, own = Path("pipeline.yaml"), image(r"\1")
    file.write_text(re.sub(r"image: resladder-(\w+):\S+", f"image: {own}", file.read_text()))
    client = Client(os.environ["KFP_HOST"], existing_token=os.environ.get("KFP_TOKEN"))
    where = {"source": data, "store": os.environ["RESLADDER_STORE"]}
    run = client.create_run_from_pipeline_package(str(file), where).run_id
    until(lambda: client.get_run(run).state in ("SUCCEEDED", "FAILED"))
    results = resladder.read_run(run)
    assert (client.get_run(run).state, results.status) == ("SUCCEEDED", "succeeded")
    assert list(results.arms["added"].rungs) == [8, 16, 32]
    assert results.arms["added"].baselines == ("scratch-2", "scratch-6")


@pytest.mark.usefixtures("data")
def test_the_api_server_accepts_argos_documents(cli, written):
    if "workflows.argoproj.io" not in kubectl("get", "crds"):
        pytest.skip("Argo's resource definitions are not installed")
    large = ["demo", "--set", f"seeds={list(range(82))}"]
    for arguments in ([written()], [written(), "--cron", "0 2 * * *"], large):
        where = ["--store", "s3://bucket", "--namespace", NAMESPACE]
        text = cli("compile", *arguments, "--engine", "argo", *where).out
        kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", given=text)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("overlay", ["seaweedfs", "minio", "gpu", "nightly", "serve"])
def test_the_api_server_accepts_each_overlay(overlay):
    text = rendered(f"overlays/{overlay}")
    assert "created" in kubectl("apply", "--dry-run=server", "-f", "-", given=text)


@pytest.mark.usefixtures("data")
def test_the_driver_may_do_nothing_else():
    def may(*action):
        account = f"--as=system:serviceaccount:{NAMESPACE}:resladder-driver"
        command = ["kubectl", "-n", NAMESPACE, "auth", "can-i", *action, account]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert may("create", "jobs")
    assert not any([may("get", "secrets"), may("create", "pods"), may("create", "cronjobs")])
