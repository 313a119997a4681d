"""The `train`, `learn` and `promote` graphs on real pods, on each engine."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import images
from support.cluster import (
    ABSENT_GPU,
    NAMESPACE,
    SMALL_PODS,
    ended,
    evict,
    image,
    kubectl,
    pods,
    record,
    rendered,
    running,
    until,
)
from support.experiments import with_status
from support.pretrained import SEARCH, weights_file

import resladder
from resladder.store import Store
from resladder.store.backends import open_storage

pytestmark = pytest.mark.cluster
NET = "timm:test_convnext"


def options(settings):
    return [word for path, v in settings.items() for word in ("--set", f"{path}={json.dumps(v)}")]


def train_here(data, name, search=SEARCH, **more):
    settings = search | {"cluster.pods": SMALL_PODS}
    own = {"net": NET, "weights": weights_file(Path()), "size": 32, "settings": settings}
    return resladder.train(data, 0.1, name, **own, **more)


def test_eight_shards_agree_with_one_and_skipped_stages_hold_no_gpu(on_cluster, data):
    def scores(results):
        return np.load(io.BytesIO(results.model_artifact().read("test-scores.npy")))

    exact = SEARCH | {"loop.precision": "float32"}  # A head saves no test scores in bfloat16.
    one = train_here(data, "one", exact, store="local")
    unneeded = dict.fromkeys(["train-low", "train-top"], ABSENT_GPU)
    settings = exact | {"arms.model.search.shards": 8, "cluster.pods": SMALL_PODS | unneeded}
    net = ["--net", NET, "--weights", weights_file(Path()), "--size", 32, "--minutes", 0.1]
    command = ["train", data, *net, *options(settings), "--name", "eight", "--no-export"]
    reply = on_cluster(*command, "--wait")
    assert reply.status == 0, reply.err
    eight = resladder.read_run("eight")
    assert with_status(eight, "done") >= {f"features-{shard}" for shard in range(8)}
    assert with_status(eight, "skipped") >= {"train-low", "upscale", "train-top", "head-tuned"}
    np.testing.assert_allclose(scores(eight), scores(one), atol=1e-3)

    assert on_cluster("rerun", "eight", "head", "--name", "head-alone", "--wait").status == 0
    assert with_status(resladder.read_run("head-alone"), "done") == {"head"}
    assert pods("head-alone", "features-0") == []


def test_a_net_is_trained_through_the_loss_of_its_pod(on_cluster, data):
    settings = {"arms.model.search.speed": 1e9, "cluster.pods": SMALL_PODS}
    command = ["train", data, "--net", "resnet", "--minutes", 2, *options(settings)]
    assert on_cluster(*command, "--name", "tuned").status == 0
    until(lambda: record("tuned", "train-top").status != "pending")
    (pod,) = running("tuned", "train-top")
    evict(pod)
    results = ended("tuned")
    assert results.status == "succeeded"
    assert with_status(results, "done") >= {"train-top", "features-tuned", "head-tuned"}
    assert results.arms["model"].top1 > 0.9


def test_a_night_learns_from_an_inbox_and_the_server_answers_with_it(
    on_cluster, engine, data, remove_during_its_run
):
    def answer():
        Path("dog.png").write_bytes(images.encoded(images.example("dog", 99)))
        address = f"/api/v1/namespaces/{NAMESPACE}/pods/{server}:8000/proxy/predict"
        return json.loads(kubectl("create", "--raw", address, "-f", "dog.png"))["label"]

    store, inbox = Store(), open_storage(data.replace("/images", f"/inbox-{engine}"))
    train_here(data, "january", promote="live")
    text = rendered("overlays/serve").replace("s3://resladder/store", store.uri)
    text = re.sub(r"image: \S+", f"image: {image('serve')}", text)
    kubectl("apply", "-f", "-", given=text, namespace=NAMESPACE)
    for number in range(12):
        inbox.write(f"dog/{number}.png", images.encoded(images.example("dog", number)))
    kubectl("rollout", "status", "deployment/resladder-serve", namespace=NAMESPACE)
    own = ["-l", "app.kubernetes.io/name=resladder-serve", "-o", "name"]
    server = kubectl("get", "pods", *own, namespace=NAMESPACE).strip().removeprefix("pod/")
    assert answer() in images.CLASSES

    command = ["learn", "@live", "--data", inbox.uri, "--series", "inbox", "--promote", "live"]
    assert on_cluster(*command, "--cron", "* * * * *").status == 0
    (night,) = until(lambda: [name for name in store.runs.names() if name.startswith("inbox-")])
    remove_during_its_run("inbox")
    assert (ended(night).status, store.names.resolve("live")) == ("succeeded", night)
    until(lambda: answer() == "dog")
    kubectl("delete", "deployment", "resladder-serve", "--cascade=foreground", namespace=NAMESPACE)
