"""The compiled documents themselves are carried out, and give the local engine's results."""

import json
import runpy
from pathlib import Path

import pytest
import yaml
from kfp import compiler, components, dsl
from support.documents import TaskFailed, run_pipeline, run_workflow, start_here
from support.experiments import LADDER, LEARNING, accuracies, experiment, weights, with_status

import resladder
from resladder.store import Store

ROOT = Path(__file__).parents[2]
ODD = "{{workflow.name}} $(HOME) 50% 'né'"
ARMS = {"no": LADDER["arms"]["ladder"], ODD: LADDER["arms"]["scratch"]}


def compiled(cli, planned, engine, store, *more):
    Path("e.yaml").write_text(json.dumps(planned.written()))
    reply = cli("compile", "e.yaml", "--engine", engine, "--store", store, *more)
    assert reply.status == 0, reply.err
    return next(yaml.safe_load_all(reply.out))


def test_an_argo_workflow(cli, bucket, uploaded, finished):
    workflow = compiled(cli, experiment(uploaded, arms=ARMS), "argo", bucket, "--name", ODD)
    run_workflow(workflow["spec"], workflow["metadata"]["name"], start_here)
    results = resladder.read_run(ODD, bucket)
    assert accuracies(results) == dict(zip(ARMS, accuracies(finished).values(), strict=True))
    assert weights(results, "no") == weights(finished)


def test_an_argo_cron_workflow_learns_again_on_the_old_dataset(cli, bucket, uploaded):
    planned = experiment(uploaded, LEARNING, arms={"ensemble": LEARNING["arms"]["ensemble"]})
    local = resladder.run(planned, "local", store=bucket)
    cron = compiled(cli, planned, "argo", bucket, "--name", "y", "--cron", "0 2 * * *")
    run_workflow(cron["spec"]["workflowSpec"], "y-1", start_here)
    (night,) = cli("history", "y", "--store", bucket, "--json").json["runs"]
    results = resladder.read_run(night["name"], bucket)
    assert night["name"].startswith(f"y-{results.state.run.created:%Y%m%d}")
    assert with_status(results, "reused") == {"dataset"}
    assert weights(results, "ensemble") == weights(local, "ensemble")


def test_a_kfp_pipeline_shows_its_metrics_and_report(cli, bucket, uploaded, finished):
    pipeline = compiled(cli, experiment(uploaded, arms=ARMS), "kfp", bucket, "--name", "12e345")
    _, outputs = run_pipeline(pipeline, start_here)
    results = resladder.read_run("12e345", bucket)
    assert accuracies(results) == dict(zip(ARMS, accuracies(finished).values(), strict=True))
    assert weights(results, "no") == weights(finished)
    assert outputs["report"]["metrics"]["metadata"]["no top1"] == results.arms["no"].top1
    assert outputs["report"]["result"]["type"]["schemaTitle"] == "system.HTML"
    assert Path(outputs["report"]["result"]["uri"]).read_bytes() == results.report_html()


def carry_out(engine, document, *start):
    if engine == "argo":
        run_workflow(document["spec"], document["metadata"]["name"], *start)
    else:
        run_pipeline(document, *start)


@pytest.mark.parametrize("engine", ["argo", "kfp"])
@pytest.mark.parametrize(("broken", "blamed"), [("open", "dataset"), ("train-scratch-16",) * 2])
def test_the_exit_handler_records_a_pod_that_never_ran(
    cli, bucket, uploaded, engine, broken, blamed
):
    def start(arguments, variables):
        if arguments[1] == broken or (arguments[1] == "stage" and broken in " ".join(arguments)):
            raise TaskFailed("Step exceeded its deadline")
        start_here(arguments, variables)

    arms = {"scratch": LADDER["arms"]["scratch"], "twin": {"rungs": [{"size": 8, "steps": 2}]}}
    document = compiled(cli, experiment(uploaded, arms=arms), engine, bucket, "--name", "run")
    with pytest.raises(TaskFailed):
        carry_out(engine, document, start)
    results = resladder.read_run("run", bucket)
    assert (results.status, with_status(results, "failed")) == ("failed", {blamed})
    cause = "passed its deadline" if engine == "argo" else "kfp ended the run"
    assert cause in results.state.records[blamed].message


def test_the_released_option_still_opens_a_run(cli, bucket):
    request = {"experiment": LADDER | {"data": "sample:digits"}, "engine": "argo", "placement": {}}
    options = [f"--store={bucket}", "--handle=h", "--uid=u", "--out=name"]
    reply = cli("task", "open", f"--opening={json.dumps(request | {'series': 'n'})}", *options)
    assert reply.status == 0, reply.err
    assert resladder.read_run(Path("name").read_text(), bucket).state.run.series == "n"


def test_a_component_runs_on_its_defaults(bucket, uploaded):
    dataset = components.load_component_from_file(str(ROOT / "components/dataset/component.yaml"))

    @dsl.pipeline
    def sparse():
        spec = json.dumps({"sizes": [8], "data": {"source": uploaded}})
        dataset(store=bucket, run="sparse", spec=spec)

    compiler.Compiler().compile(sparse, "sparse.yaml")
    run_pipeline(yaml.safe_load(Path("sparse.yaml").read_text()), start_here)
    assert with_status(resladder.read_run("sparse", bucket), "done") == {"dataset"}


def test_the_hand_wired_pipeline(bucket, uploaded):
    example = ROOT / "pipeline.py"
    assert len(example.read_text().splitlines()) < 120
    runpy.run_path(str(example), run_name="__main__")
    pipeline = next(yaml.safe_load_all(Path("pipeline.yaml").read_text()))
    run, _ = run_pipeline(pipeline, start_here, source=uploaded, store=bucket)
    results = resladder.read_run(run, bucket)
    assert (results.status, Store(bucket).runs.names()) == ("succeeded", [run])
    assert list(results.arms["added"].rungs) == [8, 16, 32]
    assert results.arms["added"].baselines == ("scratch-2", "scratch-6")
