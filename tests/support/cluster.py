"""Real pods, on whatever cluster KUBECONFIG names, with the S3 that AWS_* names.

RESLADDER_REGISTRY and RESLADDER_TAG say where the images are. Argo is used if the cluster has its
controller. KFP is used if KFP_HOST is set, and its pods run in KFP_NAMESPACE (default kubeflow).
"""

import json
import os
import secrets
import subprocess
import time
from functools import partial
from pathlib import Path

import resladder
from resladder.engines.pods import S3_KEYS, TASK_LABEL, selectors
from support import experiments

ENGINES = ["kubernetes", "argo", "kfp"]
MANIFESTS = Path(__file__).parents[2] / "manifests"
NAMESPACE = f"resladder-test-{secrets.token_hex(3)}"
SMALL_PODS = {"all": {"cpu": "100m", "memory": "1500Mi"}}
ONE_RUNG = {"ladder": {"rungs": [{"size": 8, "steps": 20}]}}
ABSENT_GPU = {"gpus": 1, "node_selector": {"pool": "absent"}}


def until(condition):
    """Pods start slowly on a busy machine, and asking often would slow them further."""

    def paced():
        return condition() or time.sleep(0.8)

    return experiments.until(paced, seconds=900)


def kubectl(*arguments, given=None, namespace=None):
    namespace = namespace or os.environ.get("RESLADDER_NAMESPACE", NAMESPACE)
    command = ["kubectl", "--namespace", namespace, *map(str, arguments)]
    ended = subprocess.run(command, input=given, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "PodSecurity" not in ended.stderr
    return ended.stdout


def rendered(folder):
    text = kubectl("kustomize", MANIFESTS / folder)
    return text.replace("namespace: resladder\n", f"namespace: {NAMESPACE}\n").replace(
        "  name: resladder\n---", f"  name: {NAMESPACE}\n---"
    )


def image(kind):
    return f"{os.environ['RESLADDER_REGISTRY']}/resladder-{kind}:{os.environ['RESLADDER_TAG']}"


def create_secret(namespace):
    keys = {key: os.environ[key] for key in S3_KEYS if key in os.environ}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "resladder-s3"}}
    apply = partial(kubectl, "apply", "--server-side", "-f", "-", namespace=namespace)
    apply(given=json.dumps(secret | {"stringData": keys}))


def pods(run, task=None):
    """The pods of a run, or of one of its tasks, oldest first."""
    recorded = resladder.read_run(run).state.run
    own = f",{TASK_LABEL}={task}" if task else ""
    found = [
        pod
        for selector in selectors(recorded.engine, recorded.placement["handle"])
        for pod in json.loads(kubectl("get", "pods", "-l", selector + own, "-o", "json"))["items"]
    ]
    return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])


def running(run, task):
    return [pod for pod in pods(run, task) if pod["status"]["phase"] == "Running"]


def evict(pod):
    """As draining its node does."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    address = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
    kubectl("create", "--raw", address, "-f", "-", given=json.dumps(eviction))


def record(run, stage):
    return resladder.read_run(run).state.records[stage]


def ended(run):
    """The run's results once it is over. Only the store is watched, so nothing helps the run."""

    def is_over():
        results = resladder.read_run(run)
        return results.status not in ("pending", "running") and results

    return until(is_over)
