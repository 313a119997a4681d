"""The KFP client's requests. KFP_SWAGGER names the API's schema, to check them against."""

import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import yaml
from support.experiments import experiment
from support.kubeflow import TOKEN, serving
from support.schemas import KFP_RELEASES, require_kfp
from support.tasks import open_run, run_stages

import resladder
from resladder.runtime.context import Outcome
from resladder.store import Store
from resladder.store.backends import open_storage


@pytest.fixture
def server(bucket, monkeypatch):
    with serving() as api:
        monkeypatch.setenv("KFP_HOST", f"http://127.0.0.1:{api.server_port}")
        monkeypatch.setenv("KFP_TOKEN", TOKEN)
        monkeypatch.setenv("RESLADDER_STORE", bucket)
        monkeypatch.setenv("KUBECONFIG", os.devnull)
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield api


@pytest.fixture
def kfp(cli, server):
    return lambda *arguments: cli(*arguments, "--engine", "kfp")


def test_submit_and_cancel(cli, kfp, server):
    assert kfp("submit", "demo", "--name", "run", "--json").json["status"] == "pending"
    (sent,) = server.objects["runs"].values()
    assert sent["display_name"] == "run"
    assert TOKEN not in cli("show", "run", "--json").out + json.dumps(sent)
    assert cli("cancel", "run").status == 0
    assert (sent["state"], resladder.read_run("run").status) == ("CANCELED", "cancelled")


def test_a_refused_token_leaves_no_run_behind(cli, kfp):
    reply = kfp("submit", "demo", "--token", "wrong")
    assert reply.status == 1
    assert "Check --token" in reply.err
    assert cli("runs", "--json").json == []


def test_rerun_sends_one_task_for_a_stage_that_had_succeeded(kfp, server, uploaded):
    resladder.run(experiment(uploaded), "first")
    assert kfp("rerun", "first", "upscale-ladder-16", "--name", "again").status == 0
    (sent,) = server.objects["runs"].values()
    executors = sent["pipeline_spec"]["pipeline_spec"]["deploymentSpec"]["executors"]
    assert executors.keys() == {"exec-upscale", "exec-close-run"}


def test_a_schedule_is_created_updated_suspended_and_removed(kfp, server):
    def listed(*arguments):
        found = kfp("schedule", "demo", *arguments, "--json").json
        return [(schedule["cron"], schedule["suspended"]) for schedule in found]

    assert listed("--cron", "0 2 * * *") == [("0 2 * * *", False)]
    assert listed("--suspend") == [("0 2 * * *", True)]
    assert listed("--cron", "15 3 * * *") == [("15 3 * * *", True)]
    (sent,) = server.objects["recurringruns"].values()
    assert sent["trigger"]["cron_schedule"]["cron"] == "0 15 3 * * *"
    assert listed("--resume") == [("15 3 * * *", False)]
    assert listed("--remove") == []


def test_resuming_starts_no_missed_run(kfp, server):
    """KFP starts the latest time missed since a recurring run was made, so it must be new."""
    kfp("schedule", "demo", "--cron", "0 2 * * *")
    kfp("schedule", "demo", "--suspend")
    ((old_id, old),) = server.objects["recurringruns"].items()
    kfp("schedule", "demo", "--resume")
    ((new_id, new),) = server.objects["recurringruns"].items()
    assert (new_id != old_id, new["status"]) == (True, "ENABLED")
    assert (new["trigger"], new["pipeline_spec"]) == (old["trigger"], old["pipeline_spec"])


@pytest.mark.parametrize(("release", "status"), [("2.15", 2), ("2.18", 0)])
def test_updating_a_schedule_leaves_its_run_in_progress(kfp, server, release, status):
    server.release = require_kfp(release)
    kfp("schedule", "demo", "--cron", "0 2 * * *")
    (schedule,) = server.objects["recurringruns"]
    run = server.objects["runs"]["tonight"] = {"recurring_run_id": schedule, "state": "RUNNING"}
    assert kfp("schedule", "demo", "--cron", "0 3 * * *").status == status
    assert (run["state"], len(server.objects["recurringruns"])) == ("RUNNING", 1)
    run["state"] = "SUCCEEDED"
    assert kfp("schedule", "demo", "--cron", "0 4 * * *", "--json").json[0]["cron"] == "0 4 * * *"


@pytest.mark.parametrize("release", KFP_RELEASES)
def test_a_server_is_sent_all_that_it_knows_and_no_more(kfp, server, release):
    server.release = require_kfp(release)
    reply = kfp("submit", "demo", "--set", "cluster.deadline_seconds=7777")
    assert reply.status == 0, reply.err
    # The exit handler is told the deadline on every release, and only a newer server besides.
    before, told, after = json.dumps(server.objects["runs"]).partition("--deadline=7777")
    assert told
    sent = before + after.replace(told, "")
    since = {"securityContext": "2.16", "7777": "2.17", "POLICY_ALWAYS": "2.18"}
    assert {word for word in since if word in sent} == {w for w in since if since[w] <= release}


def test_waiting_shows_what_kfp_says_and_records_it(kfp, server):
    kfp("submit", "demo", "--name", "run")
    (sent,) = server.objects["runs"].values()
    sent |= {"state": "FAILED", "error": {"message": "the quota is spent"}}
    said = []
    results = resladder.wait(resladder.read_run("run"), token=TOKEN, say=said.append)
    assert (said, results.status) == (["kfp: the quota is spent"], "failed")
    assert "the quota is spent" in results.state.records["dataset"].message


def test_a_local_source_is_uploaded_once_by_content(kfp, server, source, tmp_path):
    def submit(data):
        reply = kfp("submit", "demo", "--data", data, "--json")
        run = resladder.read_run(reply.json["name"]).state.run
        assert run.experiment["data"]["source"] == run.stages[0].spec.data.source
        return run.stages[0].spec.data.source, "Uploading" in reply.err

    copy = shutil.copytree(source, tmp_path / "copy")
    address, is_sent = submit(source)
    assert (is_sent, submit(copy)) == (True, (address, False))
    stored = open_storage(address)
    files = {str(f.relative_to(source)): f.read_bytes() for f in source.rglob("*") if f.is_file()}
    assert {entry.key: stored.read(entry.key) for entry in stored.walk()} == files

    (copy / min(files)).write_bytes(files[max(files)])
    assert submit(copy)[0] != address
    archive = shutil.make_archive("images", "zip", source)
    folder, _, name = submit(archive)[0].rpartition("/")
    assert open_storage(folder).read(name) == Path(archive).read_bytes()

    assert kfp("schedule", "demo", "--data", source, "--cron", "0 2 * * *").status == 0
    assert address in json.dumps(server.objects["recurringruns"])


@pytest.mark.parametrize("command", [["submit", "--fresh"], ["schedule", "--cron", "0 2 * * *"]])
def test_pods_find_pretrained_weights_in_the_store(cli, kfp, server, monkeypatch, command):
    downloads = []

    def download(spec, context):
        downloads.append(spec.name)
        (context.out / "weights.safetensors").write_bytes(b"weights")
        return Outcome({})

    monkeypatch.setattr("resladder.stages.weights.run", download)
    arms = {"fixed": {"rungs": [{"size": 32, "steps": 1}]}}
    net = {"family": "timm", "name": "resnet18.a1_in1k"}
    Path("e.yaml").write_text(json.dumps({"data": "sample:digits", "net": net, "arms": arms}))
    reply = kfp(command[0], "e.yaml", *command[1:])
    assert (reply.status, downloads) == (0, [net["name"]]), reply.err

    store = Store()
    if recurring := [*server.objects["recurringruns"].values()]:
        run = open_run(cli, store.uri, yaml.safe_dump(recurring))
        run_stages(cli, store.uri, run, f"weights-{net['name']}")
    (state,) = store.runs.all()
    assert state.records[f"weights-{net['name']}"].is_current
    assert downloads == [net["name"]]


@pytest.mark.skipif("KFP_SWAGGER" not in os.environ, reason="KFP_SWAGGER is not set")
def test_every_request_fits_the_apis_schema(cli, kfp, server):
    kfp("submit", "demo", "--name", "run")
    cli("cancel", "run")
    for action in (["--cron", "0 2 * * *"], ["--suspend"], ["--resume"], ["--remove"]):
        kfp("schedule", "demo", *action)
    printed = kfp("compile", "demo", "--cron", "0 2 * * *").out
    server.requests.append(("post", "/apis/v2beta1/recurringruns", yaml.safe_load(printed)))

    swagger = json.loads(Path(os.environ["KFP_SWAGGER"]).read_text())
    for definition in swagger["definitions"].values():
        definition.setdefault("additionalProperties", False)
        for field in definition.get("properties", {}).values():
            if field.get("format") == "int64":  # Protobuf's JSON takes these in either form.
                field["type"] = ["string", "integer"]
    used = set()
    for method, address, body in server.requests:
        path, query = urlsplit(address)[2:4]
        (operation,) = (
            methods[method]
            for pattern, methods in swagger["paths"].items()
            if re.fullmatch(re.sub(r"\{.*?\}", "[^/:]+", pattern), path) and method in methods
        )
        parameters = {p["name"]: p for p in operation.get("parameters", ())}
        assert parse_qs(query).keys() <= parameters.keys()
        for parameter in (p for p in parameters.values() if p["in"] == "body"):
            jsonschema.validate(body, parameter["schema"] | {"definitions": swagger["definitions"]})
        used.add(operation["operationId"])
    assert len(used) >= 9
