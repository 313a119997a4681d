"""The KFP client's requests. KFP_SWAGGER names the API's schema, to check them against."""

import json
import os
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import yaml
from support.documents import run_pipeline
from support.experiments import experiment, with_status
from support.kubeflow import TOKEN, serving

import resladder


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
    _, outputs = run_pipeline(sent["pipeline_spec"]["pipeline_spec"])
    assert set(outputs) == with_status(resladder.read_run("again"), "done") == {"upscale-ladder-16"}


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
    assert len(used) >= 10
