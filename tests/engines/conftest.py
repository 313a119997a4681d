"""Fixtures of the tests that run on real pods. `support.cluster` says what those need."""

import json
import os
from pathlib import Path

import pytest
from support import images
from support.cluster import ENGINES, NAMESPACE, SMALL_PODS, create_secret, kubectl, rendered, until
from support.experiments import experiment
from support.minio import new_bucket

from resladder.engines.kfp.server import Server
from resladder.engines.launch import Target
from resladder.store.backends import open_storage


@pytest.fixture(scope="session")
def data():
    """The address of some images. This process's namespace is set up too."""
    kubectl("apply", "-f", "-", given=rendered("overlays/argo"), namespace=NAMESPACE)
    create_secret(NAMESPACE)
    storage = open_storage(f"{new_bucket()}/images")
    for name, content in images.class_files().items():
        storage.write(name, content)
    yield storage.uri
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")


@pytest.fixture(params=ENGINES)
def engine(request, data, monkeypatch, _own_folder):
    """Each engine that the cluster has, with a store of its own."""
    namespace = NAMESPACE
    if request.param == "argo":
        if "workflow-controller-configmap" not in kubectl("get", "configmaps", "--all-namespaces"):
            pytest.skip("the cluster has no Argo controller")
    elif request.param == "kfp":
        if "KFP_HOST" not in os.environ:
            pytest.skip("KFP_HOST is not set")
        create_secret(namespace := os.environ.get("KFP_NAMESPACE", "kubeflow"))
    monkeypatch.setenv("RESLADDER_STORE", data.replace("/images", f"/{request.param}"))
    monkeypatch.setenv("RESLADDER_NAMESPACE", namespace)
    return request.param


@pytest.fixture
def on_cluster(cli, engine):
    return lambda *arguments: cli(*arguments, "--engine", engine)


@pytest.fixture
def remove_during_its_run(on_cluster, engine):
    """Gives whether the run's pods stay. KFP before 2.16 deletes them, so there it has to wait."""

    def remove(schedule):
        kfp = Target(host=os.environ.get("KFP_HOST", ""), token=os.environ.get("KFP_TOKEN", ""))
        if deletes := engine == "kfp" and Server(kfp).version < (2, 16):
            assert on_cluster("schedule", schedule, "--suspend").status == 0
            assert "is in progress" in on_cluster("schedule", schedule, "--remove").err
            until(lambda: on_cluster("schedule", schedule, "--remove").status == 0)
        else:
            assert on_cluster("schedule", schedule, "--remove").status == 0
        assert schedule not in on_cluster("schedule", "--list").out
        return not deletes

    return remove


@pytest.fixture
def written(data):
    """Writes the tiny experiment with some changes, and gives the file's name."""

    def write(pods=None, cluster=None, **changes):
        cluster = {"pods": SMALL_PODS | (pods or {})} | (cluster or {})
        planned = experiment(data, cluster=cluster, **changes)
        Path("e.yaml").write_text(json.dumps(planned.written()))
        return "e.yaml"

    return write
