"""The compiled documents themselves are carried out, and give the local engine's results."""

import json
import runpy
from pathlib import Path

import yaml
from support.documents import run_pipeline, run_workflow
from support.experiments import LADDER, LEARNING, accuracies, experiment, weights, with_status

import resladder
from resladder.store import Store

ODD = "{{workflow.name}} $(HOME) 50% 'né'"
ARMS = {"no": LADDER["arms"]["ladder"], ODD: LADDER["arms"]["scratch"]}


def compiled(cli, planned, engine, store, *more):
    Path("e.yaml").write_text(json.dumps(planned.written()))
    reply = cli("compile", "e.yaml", "--engine", engine, "--store", store, *more)
    assert reply.status == 0, reply.err
    return next(yaml.safe_load_all(reply.out))


def test_an_argo_workflow(cli, bucket, uploaded, finished):
    workflow = compiled(cli, experiment(uploaded, arms=ARMS), "argo", bucket, "--name", ODD)
    run_workflow(workflow["spec"], workflow["metadata"]["name"])
    results = resladder.read_run(ODD, bucket)
    assert accuracies(results) == dict(zip(ARMS, accuracies(finished).values(), strict=True))
    assert weights(results, "no") == weights(finished)


def test_a_night_of_an_argo_cron_workflow_learns_again_on_the_old_dataset(cli, bucket, uploaded):
    planned = experiment(uploaded, LEARNING, arms={"ensemble": LEARNING["arms"]["ensemble"]})
    local = resladder.run(planned, "local", store=bucket)
    cron = compiled(cli, planned, "argo", bucket, "--name", "y", "--cron", "0 2 * * *")
    run_workflow(cron["spec"]["workflowSpec"], "y-1")
    (night,) = cli("history", "y", "--store", bucket, "--json").json["runs"]
    results = resladder.read_run(night["name"], bucket)
    assert night["name"].startswith(f"y-{results.state.run.created:%Y%m%d}")
    assert with_status(results, "reused") == {"dataset"}
    assert weights(results, "ensemble") == weights(local, "ensemble")


def test_a_kfp_pipeline_shows_its_metrics_and_report(cli, bucket, uploaded, finished):
    pipeline = compiled(cli, experiment(uploaded, arms=ARMS), "kfp", bucket, "--name", "12e345")
    _, outputs = run_pipeline(pipeline)
    results = resladder.read_run("12e345", bucket)
    assert accuracies(results) == dict(zip(ARMS, accuracies(finished).values(), strict=True))
    assert weights(results, "no") == weights(finished)
    assert outputs["report"]["metrics"]["metadata"]["no top1"] == results.arms["no"].top1
    assert outputs["report"]["result"]["type"]["schemaTitle"] == "system.HTML"
    assert Path(outputs["report"]["result"]["uri"]).read_bytes() == results.report_html()


def test_the_hand_wired_pipeline(bucket, uploaded):
    example = Path(__file__).parents[2] / "pipeline.py"
    assert len(example.read_text().splitlines()) < 120
    runpy.run_path(str(example), run_name="__main__")
    pipeline = next(yaml.safe_load_all(Path("pipeline.yaml").read_text()))
    run, _ = run_pipeline(pipeline, source=uploaded, store=bucket)
    results = resladder.read_run(run, bucket)
    assert (results.status, Store(bucket).runs.names()) == ("succeeded", [run])
    assert list(results.arms["added"].rungs) == [8, 16, 32]
    assert results.arms["added"].baselines == ("scratch-2", "scratch-6")
