"""What each engine is sent."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec, PlatformSpec

from resladder import BadInput
from resladder.engines.components import write_components
from resladder.engines.launch import object_name
from resladder.engines.timetable import Timetable
from resladder.engines.troubles import Troubles
from resladder.experiment import recipes

ROOT = Path(__file__).parents[2]
ENGINES = ["kubernetes", "argo", "kfp"]
ON_S3 = ["--store", "s3://bucket/store", "--data", "s3://bucket/images"]
NIGHTLY = ["--cron", "30 2 * * *", "--timezone", "Asia/Tokyo"]
PODS = {
    "all": {"gpus": 1, "pull_secrets": ["pull"], "tolerations": [{"key": "spot", "value": "no"}]},
    "train": {"cpu": "3", "shared_memory": "2Gi", "node_selector": {"pool": "12e345"}},
    "train-ladder-8": {"memory": "9Gi", "timeout_seconds": 600},
}


@pytest.fixture
def compiled(cli, tiny):
    def call(engine, *more, experiment=tiny):
        reply = cli("compile", experiment, "--engine", engine, *ON_S3, *more)
        assert reply.status == 0, reply.err
        Path("compiled.yaml").write_text(reply.out)
        return list(yaml.safe_load_all(reply.out))

    return call


@pytest.mark.parametrize("recipe", recipes.names())
def test_kfps_own_types_accept_every_recipe(compiled, recipe):
    pipeline, platform = compiled("kfp", experiment=recipe)
    tasks = ParseDict(pipeline, PipelineSpec()).root.dag.tasks.values()
    assert not any(task.caching_options.enable_cache for task in tasks)
    assert "kubernetes" in ParseDict(platform, PlatformSpec()).platforms


@pytest.mark.parametrize("schedule", [[], NIGHTLY], ids=["Workflow", "CronWorkflow"])
@pytest.mark.parametrize("recipe", ["thesis", "learnpp"])
def test_argo_lint_accepts_it(compiled, program, recipe, schedule):
    argo = program("argo")
    compiled("argo", *schedule, "--name", "No. 1 {{x}}", experiment=recipe)
    ended = subprocess.run([argo, "lint", "--offline", "compiled.yaml"], capture_output=True)
    assert ended.returncode == 0, ended.stdout


def test_pod_settings_on_argo(compiled):
    (workflow,) = compiled("argo", "--set", f"cluster.pods={json.dumps(PODS)}")
    dag, *templates = workflow["spec"]["templates"]
    by_name = {template["name"]: template for template in templates}
    limits = {name: t["container"]["resources"]["limits"] for name, t in by_name.items()}
    assert {name for name in limits if "nvidia.com/gpu" in limits[name]} == {
        name for name in limits if name.startswith("train")
    }
    assert [limits[f"train-ladder-{size}"]["memory"] for size in (8, 16)] == ["9Gi", "4Gi"]
    first = by_name["train-ladder-8"]
    assert (first["nodeSelector"], first["activeDeadlineSeconds"]) == ({"pool": "12e345"}, 600)
    assert first["tolerations"][0]["value"] == "no"
    assert first["volumes"][1]["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}
    assert first["retryStrategy"]["expression"] == 'lastRetry.exitCode != "2"'
    assert workflow["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    needs = {task["name"]: task.get("dependencies") for task in dag["dag"]["tasks"]}
    assert needs["train-ladder-8"] == needs["train-scratch-16"] == ["dataset"]
    assert "pool: '12e345'" in Path("compiled.yaml").read_text()


def test_pod_settings_on_kfp(compiled):
    pipeline, platform = compiled("kfp", "--set", f"cluster.pods={json.dumps(PODS)}")
    executors = pipeline["deploymentSpec"]["executors"]
    with_gpu = {n for n, e in executors.items() if "accelerator" in e["container"]["resources"]}
    assert with_gpu == {"exec-train", "exec-train-2", "exec-train-3"}
    assert executors["exec-train"]["container"]["resources"]["resourceMemoryLimit"] == "9Gi"
    first = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]["exec-train"]
    assert first["nodeSelector"]["labels"] == {"pool": "12e345"}
    assert int(first["activeDeadlineSeconds"]) == 600
    assert {"tolerations", "imagePullSecret", "emptyDirMounts", "secretAsEnv"} <= first.keys()


def test_nights_neither_overlap_nor_catch_up(compiled):
    (job,), (workflow,), (recurring,) = (compiled(engine, *NIGHTLY) for engine in ENGINES)
    assert (job["spec"]["schedule"], job["spec"]["timeZone"]) == ("30 2 * * *", "Asia/Tokyo")
    assert workflow["spec"]["schedules"] == ["30 2 * * *"]
    for spec in (job["spec"], workflow["spec"]):
        assert (spec["concurrencyPolicy"], spec["startingDeadlineSeconds"]) == ("Forbid", 3600)
    assert recurring["trigger"]["cron_schedule"]["cron"] == "0 30 17 * * *"
    assert (recurring["max_concurrency"], recurring["no_catchup"]) == ("1", True)


@pytest.mark.parametrize("engine", ENGINES)
def test_no_credential_is_compiled_in(compiled, engine, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "KFP_TOKEN"):
        monkeypatch.setenv(name, "hush-hush")
    text = json.dumps(compiled(engine))
    assert "hush-hush" not in text
    assert "resladder-s3" in text


@pytest.mark.parametrize("engine", ENGINES)
def test_local_paths_are_refused_with_advice(cli, tiny, engine):
    for arguments, advice in (([], "--store s3://"), (ON_S3[:2], "--data s3://")):
        reply = cli("compile", tiny, "--engine", engine, *arguments)
        assert reply.status == 2
        assert advice in reply.err


@given(st.text(min_size=1, max_size=90), st.text(min_size=1, max_size=90))
def test_any_name_becomes_a_valid_and_distinct_object_name(one, other):
    name = object_name(one)
    assert name.replace("-", "").isalnum()
    assert (name.isascii(), name[0].islower(), name[-1] != "-", len(name) <= 40) == (True,) * 4
    assert (name == object_name(other)) == (one == other)


@pytest.mark.parametrize("cron", ["0 0 2 * * *", "60 2 * * *", "0 5-2 * * *", "0 2 * * funday"])
def test_a_wrong_cron_is_refused(cron):
    with pytest.raises(BadInput, match="--cron"):
        Timetable(cron)


def test_a_zone_becomes_utc_only_where_that_is_exact():
    winter = datetime(2027, 1, 1, tzinfo=UTC)
    assert Timetable("0 2 * * mon-fri", "Europe/Oslo").in_utc(winter) == "0 1 * * mon-fri"
    with pytest.raises(BadInput, match="no time zones"):
        Timetable("0 2 * * mon", "Asia/Tokyo").in_utc(winter)


def test_an_image_that_cannot_be_pulled_is_given_up_on_in_time(monkeypatch):
    waiting = {"image": "absent:1", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pod = {
        "metadata": {"name": "pod", "labels": {"resladder/task": "train"}},
        "status": {"containerStatuses": [waiting]},
    }
    troubles = Troubles()
    assert not troubles.among([pod])["train"].is_final
    monkeypatch.setattr("resladder.engines.troubles.PULL_PATIENCE_SECONDS", -1)
    assert troubles.among([pod])["train"].is_final


def test_the_components_have_not_drifted():
    """Mend this with `make components`."""

    def parsed(folder):
        files = sorted(folder.glob("*/component.yaml"))
        return {f.parent.name: yaml.safe_load(f.read_text()) | {"sdkVersion": ""} for f in files}

    write_components(Path("components"))
    assert parsed(ROOT / "components") == parsed(Path("components"))


def test_the_nightly_overlay_has_not_drifted(cli, monkeypatch):
    """Mend this with `make nightly`."""
    for name in ("RESLADDER_REGISTRY", "RESLADDER_TAG", "RESLADDER_NAMESPACE"):
        monkeypatch.delenv(name, raising=False)
    arguments = ["--name", "nightly", "--cron", "0 2 * * *", "--store", "s3://resladder/store"]
    committed = (ROOT / "manifests/overlays/nightly/cronjob.yaml").read_text()
    assert cli("compile", "demo", *arguments).out == committed
