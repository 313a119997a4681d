"""What each engine is sent."""

import json
import runpy
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from google.protobuf.json_format import ParseError
from hypothesis import given
from hypothesis import strategies as st
from support.schemas import KFP_RELEASES, check_kfp, unknown_to_argo_3_6

from resladder import BadInput, limits
from resladder.engines.kfp.components import write_components
from resladder.engines.names import object_name
from resladder.engines.pods import S3_KEYS
from resladder.engines.timetable import Timetable
from resladder.experiment import recipes
from resladder.experiment.loading import load_experiment
from resladder.experiment.plan import make_plan

ROOT = Path(__file__).parents[2]
ENGINES = ["kubernetes", "argo", "kfp"]
ON_S3 = ["--store", "s3://bucket/store", "--data", "s3://bucket/images"]
NIGHTLY = ["--cron", "30 2 * * *", "--timezone", "Asia/Tokyo"]
WRONG_CRONS = [
    *("0 0 2 * * *", "60 2 * * *", "0 2 * * funday", "*/0 2 * * *", "0 2 30 2 *"),
    *("0 5-2 * * *", "0 2 * * fri-mon", "0 2 * * 7", "0 2 L * *", "0 2 * * 1#2"),
]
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


def kfp_tasks(pipeline):
    dags = [c["dag"] for c in (pipeline["root"], *pipeline["components"].values()) if "dag" in c]
    tasks = (task for dag in dags for task in dag["tasks"].values())
    return {task["taskInfo"]["name"]: task for task in tasks if "retryPolicy" in task}


def argo_templates(spec):
    """The template of each task, by the task's name."""
    templates = {template["name"]: template for template in spec["templates"]}
    tasks = (task for t in templates.values() for task in t.get("dag", {}).get("tasks", ()))
    return {task["name"]: templates[task["template"]] for task in tasks}


@pytest.mark.parametrize("recipe", recipes.names())
def test_kfps_own_types_accept_every_recipe(compiled, recipe):
    pipeline, platform = compiled("kfp", "--seed", "0", experiment=recipe)
    check_kfp(KFP_RELEASES[-1], pipeline, platform)
    for task in kfp_tasks(pipeline).values():
        assert not task["cachingOptions"].get("enableCache")
        component = pipeline["components"][task["componentRef"]["name"]]
        declared = component["inputDefinitions"]["parameters"]
        assert task["inputs"]["parameters"].keys() == declared.keys()


@pytest.mark.parametrize("release", KFP_RELEASES)
def test_each_release_of_kfp_accepts_the_default_and_its_own(compiled, release):
    settings = ["--set", f"cluster.pods={json.dumps(PODS)}", "--set", "cluster.deadline_seconds=9"]
    check_kfp(release, *compiled("kfp", *settings))
    check_kfp(release, *compiled("kfp", *settings, "--kfp-version", release))
    runpy.run_path(str(ROOT / "pipeline.py"), run_name="__main__")
    check_kfp(release, *yaml.safe_load_all(Path("pipeline.yaml").read_text()))


def test_an_older_kfp_refuses_a_newer_pipeline(compiled):
    with pytest.raises(ParseError, match="policy"):
        check_kfp("2.17", *compiled("kfp", "--kfp-version", "2.18"))


def test_the_oldest_argo_knows_every_field(compiled):
    for schedule in ([], NIGHTLY):
        (document,) = compiled("argo", *schedule, "--set", f"cluster.pods={json.dumps(PODS)}")
        assert unknown_to_argo_3_6(document) == []
    document["spec"]["workflowSpec"]["templates"][1]["pendingTimeout"] = "1s"  # From Argo 4.1.
    assert len(unknown_to_argo_3_6(document)) == 1


def test_argo_takes_the_largest_plan_and_keeps_its_order(compiled, program):
    seeds = ["--set", f"seeds={list(range(82))}"]
    (workflow,) = compiled("argo", *seeds, "--name", "large", experiment="demo")
    stages = make_plan(load_experiment("demo", settings={"seeds": list(range(82))})).stages
    assert len(stages) > 0.98 * limits.STAGES
    dags = {t["name"]: t["dag"]["tasks"] for t in workflow["spec"]["templates"] if "dag" in t}
    _, gate, first, *arms, last = dags.pop("stages")
    assert all(p["dependencies"] == [first["name"], gate["name"]] for p in arms)  # Side by side.
    assert max(map(len, dags.values())) <= 200  # Argo 4's limit.
    part_of = {task["name"]: part for part, tasks in dags.items() for task in tasks}
    tasks = {task["name"]: task for dag in (*dags.values(), [first, *arms, last]) for task in dag}
    assert sorted(part_of) == sorted(stage.name for stage in stages)
    for stage in stages:
        task, part = tasks[stage.name], tasks[part_of[stage.name]]
        awaited = {*task.get("dependencies", ()), *part["dependencies"]}
        assert all({name, part_of[name]} & awaited for name in stage.upstream)
        assert stage.kind == "dataset" or f"',{stage.name},'" in task["when"]
    command = [program("argo"), "lint", "--offline", "compiled.yaml"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_kfp_refuses_a_plan_that_its_driver_cannot_be_given(cli):
    reply = cli("compile", "demo", "--engine", "kfp", *ON_S3, "--set", f"seeds={list(range(40))}")
    assert (reply.status, "Use fewer arms or seeds" in reply.err) == (2, True)


@pytest.mark.parametrize("schedule", [[], NIGHTLY], ids=["Workflow", "CronWorkflow"])
@pytest.mark.parametrize("recipe", ["thesis", "learnpp"])
def test_argo_lint_accepts_it(compiled, program, recipe, schedule):
    argo = program("argo")
    compiled("argo", *schedule, "--name", "No. 1 {{x}}", experiment=recipe)
    ended = subprocess.run([argo, "lint", "--offline", "compiled.yaml"], capture_output=True)
    assert ended.returncode == 0, ended.stdout


def test_pod_settings_on_argo(compiled):
    (workflow,) = compiled("argo", "--set", f"cluster.pods={json.dumps(PODS)}")
    dag, by_name = workflow["spec"]["templates"][0], argo_templates(workflow["spec"])
    limits = {name: t["container"]["resources"]["limits"] for name, t in by_name.items()}
    assert {name for name in limits if "nvidia.com/gpu" in limits[name]} == {
        name for name in limits if name.startswith(("train", "timing"))
    }
    assert [limits[f"train-ladder-{size}"]["memory"] for size in (8, 16)] == ["9Gi", "4Gi"]
    first = by_name["train-ladder-8"]
    assert (first["nodeSelector"], first["activeDeadlineSeconds"]) == ({"pool": "12e345"}, 600)
    assert first["tolerations"][0]["value"] == "no"
    assert first["volumes"][1]["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}
    assert first["retryStrategy"]["expression"].startswith('lastRetry.exitCode not in ["2", "3"]')
    assert first["retryStrategy"]["backoff"]["maxDuration"] == "600s"
    assert {"name": "RESLADDER_GPUS", "value": "1"} in first["container"]["env"]
    assert first["container"]["resources"]["requests"]["ephemeral-storage"] == "1Gi"
    assert workflow["spec"]["imagePullSecrets"] == [{"name": "pull"}]
    needs = {task["name"]: task.get("dependencies") for task in dag["dag"]["tasks"]}
    assert needs["train-ladder-8"] == needs["train-scratch-16"] == ["dataset", "reuse"]
    assert "pool: '12e345'" in Path("compiled.yaml").read_text()


def test_pod_settings_on_kfp(compiled):
    pipeline, platform = compiled("kfp", "--set", f"cluster.pods={json.dumps(PODS)}")
    executors = pipeline["deploymentSpec"]["executors"]
    with_gpu = {n for n, e in executors.items() if "accelerator" in e["container"]["resources"]}
    assert with_gpu == {"exec-train", "exec-train-2", "exec-train-3", "exec-timing"}
    assert executors["exec-train"]["container"]["resources"]["resourceMemoryLimit"] == "9Gi"
    first = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]["exec-train"]
    assert "nodes_train_ladder_8" in json.dumps(first["nodeSelector"])  # The gate gives it.
    assert {key["envVar"] for key in first["secretAsEnv"][0]["keyToEnv"]}.isdisjoint(S3_KEYS)
    assert int(first["activeDeadlineSeconds"]) == 600
    assert {"tolerations", "imagePullSecret", "emptyDirMounts", "secretAsEnv"} <= first.keys()
    limit = {n: t["retryPolicy"]["backoffMaxDuration"] for n, t in kfp_tasks(pipeline).items()}
    assert (limit["train-ladder-8"], limit["train-ladder-16"]) == ("600s", "31536000s")


def test_a_stage_that_is_told_to_use_cuda_gets_a_gpu(compiled):
    settings = ["--set", "cluster.pods.train.gpus=1", "--set", "loop.device=cuda"]
    (workflow,) = compiled("argo", *settings)
    templates = argo_templates(workflow["spec"])
    on_cpu = {name for name in templates if "nvidia.com/gpu" not in json.dumps(templates[name])}
    assert on_cpu == {"open", "dataset", "reuse", "report"}


def test_several_gpus_get_shared_memory(compiled):
    (workflow,) = compiled("argo", "--set", "cluster.pods.train.gpus=2")
    assert "/dev/shm" in json.dumps(argo_templates(workflow["spec"])["train-ladder-8"])


def test_a_workflow_with_no_name_can_be_submitted_again(compiled):
    (unnamed,), (named,) = compiled("argo"), compiled("argo", "--name", "once")
    assert (unnamed["metadata"]["generateName"], named["metadata"]["name"]) == ("tiny-", "once")
    assert "name" not in unnamed["metadata"]


def test_nights_neither_overlap_nor_catch_up(compiled):
    (job,), (workflow,), (recurring,) = (compiled(engine, *NIGHTLY) for engine in ENGINES)
    assert (job["spec"]["schedule"], job["spec"]["timeZone"]) == ("30 2 * * *", "Asia/Tokyo")
    assert workflow["spec"]["schedules"] == ["30 2 * * *"]
    for spec in (job["spec"], workflow["spec"]):
        assert (spec["concurrencyPolicy"], spec["startingDeadlineSeconds"]) == ("Forbid", 3600)
        assert min(spec["successfulJobsHistoryLimit"], spec["failedJobsHistoryLimit"]) >= 7
    assert workflow["spec"]["workflowSpec"]["activeDeadlineSeconds"] == 24 * 3600
    assert f"--deadline={24 * 3600}" in json.dumps(job)
    assert Timetable("0 2 * * sun").deadline_seconds == 7 * 24 * 3600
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


@pytest.mark.parametrize("cron", WRONG_CRONS)
def test_a_wrong_cron_is_refused(cron):
    with pytest.raises(BadInput, match="--cron"):
        Timetable(cron)


@pytest.mark.parametrize("cron", ["05 02 * * *", "*/15 0-23/2 1,15 JAN-jun sun-sat", "0 2 29 2 *"])
def test_a_standard_cron_is_kept_as_written(cron):
    assert Timetable(cron).cron == cron


def test_a_zone_becomes_utc_only_where_that_is_exact():
    winter = datetime(2027, 1, 1, tzinfo=UTC)
    assert Timetable("0 2 * * mon-fri", "Europe/Oslo").in_utc(winter) == "0 1 * * mon-fri"
    with pytest.raises(BadInput, match="no time zones"):
        Timetable("0 2 * * mon", "Asia/Tokyo").in_utc(winter)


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
