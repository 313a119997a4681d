"""`track: mlflow`, against a real server on this machine."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.experiments import until

import resladder
from resladder.serving.predictor import Predictor

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    for name, value in (QUIET | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "host": "127.0.0.1",
        "port": port,
        "workers": 1,
        "backend-store-uri": f"sqlite:///{tmp_path}/mlflow.db",
        "artifacts-destination": tmp_path / "served",
    }
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *(f"--{k}={v}" for k, v in options.items())],
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    )

    def is_up():
        assert process.poll() is None, "the server ended"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(is_up, 240)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.usefixtures("server")
def test_a_run_is_logged_and_its_name_is_registered(cli, tiny, monkeypatch):
    from mlflow import MlflowClient

    tiny.write_text(tiny.read_text().replace("scratch:", "'from (scratch), 100%':"))
    shown = cli("run", tiny, "--name", "first", "--set", "track=mlflow", "--json").json
    client, results = MlflowClient(), resladder.read_run("first")
    assert "warnings" not in shown["stages"][-1]["metrics"]
    run = client.get_run(shown["stages"][-1]["metrics"]["mlflow_run"])
    assert (run.info.run_name, run.info.status) == ("first", "FINISHED")
    assert client.get_experiment(run.info.experiment_id).name == "tiny"
    assert run.data.params["solver.rate"] == "0.01"
    assert run.data.tags["resladder.answer"] == shown["answer"]
    assert run.data.metrics["test_top1"] == results.arms["ladder"].top1
    curve = client.get_metric_history(run.info.run_id, "curve/test_top1")
    assert max(point.step for point in curve) == 20 + 10
    files = Path(client.download_artifacts(run.info.run_id, "", str(tiny.parent)))
    assert (files / "report.html").read_bytes() == results.report_html()
    weights = results.model_artifact().read("model.safetensors")
    assert (files / "model/model.safetensors").read_bytes() == weights
    below = f"tags.mlflow.parentRunId = '{run.info.run_id}'"
    children = client.search_runs([run.info.experiment_id], below)
    assert {child.data.tags["resladder.arm"] for child in children} == set(results.arms)

    monkeypatch.setattr(Predictor, "store_export", lambda _: None)  # It takes seconds.
    cli("run", tiny, "--name", "second", "--set", "track=mlflow")
    for arguments, name, number in (
        (["first"], "first", 1),
        (["second"], "second", 2),
        (["--back"], "first", 1),
    ):
        reply = cli("promote", *arguments, "--as", "live")
        assert (reply.status, "MLflow" in reply.err) == (0, False), reply.err
        version = client.get_model_version_by_alias("live", "live")
        assert (version.tags["resladder.run"], int(version.version)) == (name, number)
    assert version.source == f"{run.info.artifact_uri}/model"


def test_a_server_that_is_down_costs_only_a_warning(cli, tiny, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        reply = cli("run", tiny, "--name", "first", "--set", "track=mlflow", "--json")
    assert reply.json["status"] == "succeeded"
    assert "not logged to MLflow" in reply.err
    assert b"<!doctype html>" in resladder.read_run("first").report_html()
