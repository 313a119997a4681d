"""Sweeps choose on validation, stop weak trials at low rungs, and survive a restart."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.experiments import LADDER, LEARNING, experiment, weights

import resladder
from resladder import api, sweeping
from resladder.errors import BadInput, Interrupted
from resladder.experiment.sweep import Sweep, load_sweep
from resladder.runs.results import Results
from resladder.runs.sweep import search, trials
from resladder.runtime.runner import run_stage
from resladder.store import Store, gc

RATES = Sweep(space={"solver.rate": [1e-9, 1e-8, 0.01]})


@pytest.fixture(scope="module")
def swept(source, tmp_path_factory):
    planned = experiment(source, solver=LADDER["solver"] | {"restart": False})
    return sweeping.sweep(planned, RATES, "rates", store=tmp_path_factory.mktemp("store"))


def outcomes(results):
    return [(trial.settings, trial.status, trial.scores) for trial in results.record.trials]


def test_weak_trials_stop_at_the_first_rung_and_no_rung_trains_twice(swept):
    assert [(t.status, len(t.scores)) for t in swept.trials] == [("finished", 2)] + 2 * [
        ("stopped", 1)
    ]
    assert swept.best.settings == {"solver.rate": 0.01}
    trained = [m.parent for m in Path(swept.store.uri).glob("artifacts/train/*/*/manifest.json")]
    assert len(trained) == 4
    made = [swept.store.artifacts.open(address) for address in swept.record.seconds]
    assert sorted(a.manifest.spec["kind"] for a in made) == [*["train"] * 4, "upscale"]
    assert swept.train_seconds == sum(a.manifest.metrics["train_seconds"] for a in made)


def test_scores_are_of_validation_and_the_best_run_is_an_ordinary_one(swept, source):
    best = resladder.read_run(swept.record.best_run, swept.store.uri)
    assert best.state.records["evaluate-ladder"].metrics["val_top1"] == swept.best.scores[-1]
    assert len(list(Path(swept.store.uri).glob("artifacts/evaluate/*/*"))) == 1
    solver = LADDER["solver"] | {"restart": False}
    data = {"source": str(source), "val_share": 0.1}
    plain = resladder.run(experiment(source, solver=solver, data=data))
    assert weights(plain) == weights(best)


def test_every_command_reads_a_sweeps_runs(cli, swept):
    for command in (["runs"], ["show", "rates-t1-r1"], ["show", "rates-data", "--json"]):
        assert cli(*command, "--store", swept.store.uri).status == 0


def test_it_resumes_after_an_interruption_and_gc_to_the_same_end(swept, source):
    planned = experiment(source, solver=LADDER["solver"] | {"restart": False})

    def interrupt(record):
        if record.stage.name == "train-ladder-16" and record.status == "running":
            raise KeyboardInterrupt

    with pytest.raises(Interrupted):
        sweeping.sweep(planned, RATES, observe=interrupt)
    assert gc.collect(Store(), keep_last=0, keep_days=None).runs == []
    made = []
    resumed = sweeping.sweep(
        planned, RATES, observe=lambda r: r.status == "done" and made.append(r.stage.name)
    )
    assert outcomes(resumed) == outcomes(swept)
    assert "train-ladder-8" not in made
    gc.collect(Store(), keep_last=0, keep_days=None)
    assert Store().runs.names() == [resumed.record.best_run]
    assert outcomes(sweeping.sweep(planned, RATES, resumed.record.name)) == outcomes(swept)
    with pytest.raises(BadInput, match="exists, with other settings"):
        sweeping.sweep(experiment(source), RATES, resumed.record.name)


def test_the_command_takes_a_block_and_options_and_can_add_trials(cli, tiny):
    block = {"sweep": {"trials": 2, "space": {"solver.rate": "log:1e-3..2e-2"}}}
    tiny.write_text(tiny.read_text() + yaml.safe_dump(block))
    jsonschema.validate(resladder.load_experiment(tiny).written() | block, cli("schema").json)
    command = ["sweep", tiny, "--space", "solver.batch=8..16", "--name", "s", "--length", 0.2]
    first = cli(*command, "--json").json
    more = cli(*command, "--trials", 3, "--json").json
    assert (first["arm"], first["split"], len(more["trials"])) == ("ladder", "val", 3)
    assert more["trials"][:2] == first["trials"]
    assert all(isinstance(trial["settings"]["solver.batch"], int) for trial in more["trials"])
    printed = cli(*command).out
    assert f"--set solver.rate={more['best']['settings']['solver.rate']}" in printed
    assert f"Run: {more['best']['run']}" in printed


def test_a_trial_that_fails_gives_way_to_one_that_was_stopped(source):
    top = [{"size": 8, "steps": 1, "solver": {"rate": 1e-9}}, {"size": 16, "steps": 2}]
    diverging = [{"size": 8, "steps": 20}, {"size": 16, "steps": 20, "solver": {"rate": 1e9}}]
    invalid = [{"size": 8, "steps": 1, "width": 8}]
    space = {"arms.ladder.rungs": [top, diverging, invalid]}
    results = sweeping.sweep(experiment(source), Sweep(space=space))
    assert results.best.settings == {"arms.ladder.rungs": top}
    messages = " ".join(trial.message for trial in results.trials if trial.status == "failed")
    assert "no longer finite" in messages
    assert "width" in messages


def test_it_does_not_go_on_with_other_images(source):
    own = shutil.copytree(source, Path("own"))
    planned = experiment(own, length=0.1)
    sweeping.sweep(planned, RATES.replace(trials=1), "s")
    (own / "train/ant/000.png").unlink()
    with pytest.raises(BadInput, match="the images have changed"):
        sweeping.sweep(planned, RATES, "s")


def test_on_a_cluster_a_round_is_sent_whole_and_is_not_sent_again(swept, source, monkeypatch):
    """Each stage of a sent run is done by the entry point of pods, when the run is waited for."""
    sent, in_flight, interruptions = [], [], [KeyboardInterrupt]

    def start(draft, store, target):
        sent.append(replace(draft, run=draft.run.replace(engine=target.engine)).record(store).name)
        return Results.read(store, draft.run.name)

    def wait(results, **_):
        in_flight.append(sum(state.status == "pending" for state in results.store.runs.all()))
        if results.name == "s-t2-r1" and interruptions:
            raise interruptions.pop()
        for stage in results.state.run.to_run:
            run_stage(results.store, results.state.run, stage, lambda _: None)

    monkeypatch.setattr(api, "start", start)
    monkeypatch.setattr(api, "wait", wait)
    planned = experiment(source, solver=LADDER["solver"] | {"restart": False})
    with pytest.raises(KeyboardInterrupt):
        sweeping.sweep(planned, RATES, "s", target=resladder.Target())
    resumed = sweeping.sweep(planned, RATES, "s", target=resladder.Target())
    assert outcomes(resumed) == outcomes(swept)
    assert (max(in_flight), len(sent)) == (3, len(set(sent)))


def test_an_ensemble_is_scored_by_its_evaluation(source):
    members = Sweep(space={"arms.ensemble.learner.members": "1..2"})
    results = sweeping.sweep(experiment(source, LEARNING, length=0.1), members)
    assert [(t.status, len(t.scores)) for t in results.trials] == [("finished", 1)] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to search"),
        ("--space solver.rtae=0.1..1", "Did you mean 'rate'"),
        ("--space solver.rate=0.1", "give LOW..HIGH"),
        ("--space solver.rate=1..0.1", "from a lower number"),
        ("--space solver.rate=log:0..1", "above zero"),
        ("--space solver.rate=0..1", "greater than 0"),
        ("--space solver.rate=1..1e300", "too large"),
        ("--space solver.rate", "--space takes PATH=VALUE"),
        ("--space data.split_seed=1,2", "cannot be compared"),
        ("--space batches.count=1,2", "changes no stage"),
        ("--space arms.scratch.rungs.0.steps=1,2", "--arm scratch"),
        ("--space solver.rate=1,2 --arm none", "there is no arm 'none'"),
        ("--space solver.rate=1,2 --trials 1000000000", "trials"),
        ("--space solver.rate=1,2 --reduction nan", "reduction"),
        ("--space solver.rate=1,2 --set data.val_share=0", "validation split"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_training(cli, tiny, arguments, message):
    reply = cli("sweep", tiny, *arguments.split())
    assert (reply.status, message in reply.err) == (2, True), reply.err
    assert not Path("resladder-store/artifacts/train").exists()


def test_the_search_closes_in_on_an_optimum_and_names_the_setting_that_matters(tiny):
    space = {
        "solver.rate": "log:1e-4..1",
        "augmentation.shift": "0..0.2",
        "augmentation.flip": "yes,no",
    }
    _, sweep = trials.prepare(resladder.load_experiment(tiny), load_sweep(tiny, space))
    done = []
    for _ in range(4):
        for trial in search.propose(sweep, done, 9):
            miss = abs(math.log10(trial.settings["solver.rate"]) + 3)
            done.append(trial.replace(status="finished", scores=(-miss,)))
    first, last = (sum(trial.scores[0] for trial in part) for part in (done[:9], done[-9:]))
    assert last > first / 2
    shares = search.importance(sweep, done)
    assert shares["solver.rate"] > 0.5
    assert search.importance(sweep, done[:9]) == {}
