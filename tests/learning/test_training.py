"""Training as a stage: repeatable, resumable, on any net, and in several processes."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, save_file
from support.experiments import (
    LADDER,
    RESIDUAL,
    experiment,
    folder_of,
    until,
    weights,
    with_status,
)
from support.images import CLASSES, class_files, write
from support.processes import exit_status, forked
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import resladder
from resladder import BadInput
from resladder.errors import Interrupted
from resladder.experiment import recipes
from resladder.runs.tensorboard import write_tensorboard
from resladder.stages import train


def test_the_seed_alone_decides_the_weights(source, finished):
    assert weights(resladder.run(experiment(source), "same")) == weights(finished)
    assert weights(resladder.run(experiment(source, seeds=[1]), "other")) != weights(finished)


def test_streaming_and_testing_more_often_change_no_weight(source, finished, monkeypatch):
    load_examples = train.files.load_examples
    monkeypatch.setattr(train.files, "load_examples", lambda *given: load_examples(*given[:4]))
    assert weights(resladder.run(experiment(source, loop={"test_every": 1}))) == weights(finished)


ADAMW = {"optimizer": "adamw", "batch": 16, "rate": 0.01, "restart": False, "average": 0.8}
RAMP = {"start": 8, "jitter": 0.3, "batch_power": 1}
RAMPED = RESIDUAL | {
    "solver": ADAMW | {"balance": True, "accumulate": 2, "clip": 1, "frozen": 1},
    "arms": {
        "ladder": {
            "augmentation": {"crop": 0.5, "crop_from": 24, "colour": 0.2, "mixup": 0.2},
            "rungs": [{"size": 8, "steps": 4}, {"size": 16, "steps": 12, "ramp": RAMP}],
        }
    },
}


@pytest.mark.parametrize(
    ("base", "step"),
    [(LADDER, 1), (RESIDUAL, 7), (RAMPED, 5), (RAMPED, 11)],
    ids=["thesis", "resnet", "ramp", "at the last step"],
)
def test_a_stopped_run_resumes_to_the_same_weights(source, base, step, monkeypatch):
    planned = experiment(source, base)
    undisturbed = resladder.run(planned, store="other")
    monkeypatch.setattr(train, "_PROGRESS_SECONDS", -1)

    def interrupt(record):
        if record.stage.name == "train-ladder-16" and record.message.startswith(f"step {step} "):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted, match="with a checkpoint"):
        resladder.run(planned, "run", observe=interrupt)
    assert resladder.read_run("run").status == "failed"
    resumed = resladder.run(planned, "run")
    assert resumed.state.records["train-ladder-16"].metrics["resumed_at_step"] == step + 1
    assert weights(resumed) == weights(undisturbed)
    assert not [*Path("resladder-store").rglob("checkpoint.*")]


def test_a_diverging_loss_names_the_rate(cli, tiny):
    reply = cli("run", tiny, "--set", "solver.rate=1e6")
    assert reply.status == 2
    assert "no longer finite" in reply.err
    assert "rate of 1e+06" in reply.err


def test_tensorboard_reads_the_curve(finished):
    events = EventAccumulator(str(folder_of(finished, "train-ladder-8"))).Reload()
    assert [event.step for event in events.Scalars("top1")] == [4, 8, 12, 16, 20]


def test_tensorboard_runs_carry_the_runs_and_the_arms_names(finished):
    for _ in range(2):
        folders = write_tensorboard(finished, "logs")
    assert folders == [Path("logs/first/ladder"), Path("logs/first/scratch")]
    events = EventAccumulator("logs/first/ladder").Reload()
    assert [e.step for e in events.Scalars("top1/test")] == [4, 8, 12, 16, 20, 22, 24, 26, 28, 30]
    assert [e.value for e in events.Scalars("size")] == [8] * 5 + [16] * 5


def test_saved_scores_are_the_models_own(finished):
    test = resladder.open_dataset(folder_of(finished, "dataset"), 16, "test")
    images = torch.stack([image for image, _ in test])
    expected = resladder.load_model(finished, "ladder").module.confidences(images)
    saved = np.load(folder_of(finished, "train-ladder-16") / "test-scores.npy")
    torch.testing.assert_close(torch.from_numpy(saved), expected)


def test_both_thesis_ladders_keep_their_predictions_on_real_digits():
    arms = resladder.load_experiment("thesis").written()["arms"]
    ladders = {name: arms[name] for name in ("added", "scaled")}
    settings = {
        "arms": ladders,
        "augmentation.flip": False,
        "solver.batch": 64,
        "solver.rate": 0.005,
    }
    planned = resladder.load_experiment(
        "thesis", data="sample:digits", length=0.3, settings=settings
    )
    results = resladder.run(planned)
    upscales = [r for r in results.state.records.values() if r.stage.kind == "upscale"]
    assert len(upscales) == 4
    assert min(record.metrics["agreement"] for record in upscales) >= 0.97
    assert min(record.metrics["top1_after"] for record in upscales) >= 0.85


@pytest.mark.parametrize("recipe", recipes.names())
def test_every_recipe_runs_on_other_classes(recipe, source, cli):
    length = {"thesis-paper": 1e-5, "learnpp-paper": 2}.get(recipe, 0.1)
    lighter = {
        "finetune": ["net={family: timm, name: test_convnext, pretrained: false}", "scale=0.34"],
        "photos": ["net.width=4", "scale=0.25"],
    }
    settings = [word for setting in lighter.get(recipe, ()) for word in ("--set", setting)]
    shown = cli("run", recipe, "--data", source, "--length", length, *settings, "--json").json
    assert shown["status"] == "succeeded"
    assert {arm["name"] for arm in shown["arms"]} == set(resladder.load_experiment(recipe).arms)


def test_a_ladder_climbs_by_any_factor_to_224_px_while_streaming_and_growing():
    source = write(Path("large"), class_files(train=4, test=2, side=224))
    rungs = [
        {"size": 96, "steps": 2},
        {"size": 160, "steps": 2, "width": 6},
        {"size": 224, "steps": 2, "depth": [1, 1]},
    ]
    net = RESIDUAL["net"] | {"stride": 4}
    planned = experiment(
        source, RESIDUAL, net=net, arms={"ladder": {"rungs": rungs}}, loop={"memory_mb": 1}
    )
    results = resladder.run(planned)
    assert list(results.arms["ladder"].rungs) == [96, 160, 224]
    assert resladder.load_model(results).module.blueprint.net.width == 6


def test_momentum_and_norm_statistics_are_carried_up(source):
    results = resladder.run(experiment(source, RESIDUAL))
    below, above = (
        {
            name: load((folder_of(results, stage) / f"{name}.safetensors").read_bytes())
            for name in ("model", "momentum")
        }
        for stage in ("train-ladder-8", "upscale-ladder-16")
    )
    assert below["momentum"]["head.weight"].any()
    assert all(above["momentum"][name].equal(old) for name, old in below["momentum"].items())
    norm = "body.groups.0.entry.norm"
    assert above["model"][f"{norm}.weight"].equal(below["model"][f"{norm}.weight"])
    assert not above["model"][f"{norm}.running_var"].equal(below["model"][f"{norm}.running_var"])


def test_every_slot_is_carried_up(source):
    results = resladder.run(experiment(source, RESIDUAL, solver=ADAMW))
    folder = folder_of(results, "upscale-ladder-16")
    for slot in ("momentum", "variance", "average"):
        assert load((folder / f"{slot}.safetensors").read_bytes())["head.weight"].any()
    assert load((folder / "steps.safetensors").read_bytes())["head.weight"] == 20


@pytest.mark.parametrize("base", [LADDER, RESIDUAL], ids=["rebuilt", "any size"])
def test_an_automatic_ladder_ends_at_its_size_and_its_steps_are_priced(source, base):
    arms = {
        "auto": {"ladder": "auto", "size": 32, "seconds": 0.3, "solver": {"rate": 0.001}},
        "scratch": {"rungs": [{"size": 32, "steps": 1}]},
    }
    results = resladder.run(experiment(source, base, arms=arms))
    assert (results.arms["auto"].kind, max(results.arms["auto"].rungs)) == ("ladder", 32)
    steps = results.state.records["train-auto-32"].metrics["steps_by_cost"]
    assert steps.keys() <= results.state.records["timing"].metrics["costs"].keys()
    recorded = json.loads((folder_of(results, "train-auto-32") / "schedule.json").read_text())
    assert sum(s[2] for rung in recorded["segments"] for s in rung) == sum(steps.values())


def test_the_timing_stage_prices_every_step(finished):
    records = finished.state.records
    costs = records["timing"].metrics["costs"]
    small, large, scratch = (
        records[f"train-{name}"].metrics["steps_by_cost"]
        for name in ("ladder-8", "ladder-16", "scratch-16")
    )
    assert [[*steps.values()] for steps in (small, large, scratch)] == [[20], [10], [20]]
    assert large.keys() == scratch.keys()
    assert costs.keys() == {*small, *large}
    assert all(len(cost["seconds"]) == 5 and min(cost["seconds"]) > 0 for cost in costs.values())
    # The first layer's input needs no gradient, so it has two products where the others have three.
    products = 2 * (7 * 7 * 4 * 2 * 2 * 3) + 3 * (7 * 7 * 4 * 16 + 16 * len(CLASSES))
    assert costs[next(iter(small))]["flops"] == pytest.approx(2 * 16 * products, rel=0.2)


def test_a_ramps_listed_sizes_are_each_scored_on_validation(source):
    arms = {"ladder": {"rungs": [{"size": 16, "steps": 12, "ramp": {"sizes": [12, 8, 12, 16]}}]}}
    data = {"source": str(source), "val_share": 0.25}
    results = resladder.run(experiment(source, RESIDUAL, arms=arms, data=data))
    metrics = results.state.records["train-ladder-16"].metrics
    assert [(rung["size"], rung["steps"]) for rung in metrics["rungs"]] == [
        (8, 3),
        (12, 6),
        (16, 3),
    ]
    curve = json.loads((folder_of(results, "train-ladder-16") / "curve.json").read_text())
    assert metrics["split"] == curve["split"] == "val"
    assert results.arms["ladder"].kind == "ladder"
    assert "timing" not in results.state.records


def test_pretrained_weights_reach_the_first_rung_and_every_member(source):
    timm = pytest.importorskip("timm")
    published = timm.create_model("test_resnet").state_dict()
    save_file(published, "published.safetensors")
    net = {"family": "timm", "name": "test_resnet", "file": "published.safetensors"}
    rungs = [{"size": 16, "steps": 2}, {"size": 32, "steps": 2}]
    arms = {"ladder": {"rungs": rungs}, "joint": {"rungs": rungs, "learner": {"method": "joint"}}}
    solver = {"optimizer": "adamw", "batch": 8, "frozen": ["backbone"]}
    results = resladder.run(experiment(source, net=net, solver=solver, arms=arms))
    for arm in arms:
        trained = {name.partition("body.")[2]: t for name, t in load(weights(results, arm)).items()}
        assert trained["head.weight"].any()
        for name in ("conv1.0.weight", "bn1.running_mean"):
            assert trained[f"backbone.{name}"].equal(published[name])


OWN_NETS = """
from torch import nn

def any_size(classes, channels):
    return nn.Sequential(
        nn.Conv2d(channels, 4, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, classes)
    )

def sized(classes, size):
    return nn.Sequential(nn.Conv2d(3, 2, 1), nn.Flatten(), nn.Linear(2 * size**2, classes))

def fixed(classes):
    return sized(classes, 8)
"""


def test_a_net_of_ones_own_climbs_is_upscaled_or_is_refused(source, monkeypatch):
    monkeypatch.syspath_prepend(write(Path("code"), {"own_nets.py": OWN_NETS}))

    def run(factory, name):
        solver = {"batch": 16, "rate": 0.02}
        return resladder.run(experiment(source, RESIDUAL, net=factory, solver=solver), name)

    assert run("own_nets:any_size", "a").arms["ladder"].top1 > 0.8
    assert run("own_nets:sized", "b").state.records["upscale-ladder-16"].metrics["agreement"] > 0.9
    with pytest.raises(BadInput, match="layer '2' of own_nets:fixed cannot take 16 px"):
        run("own_nets:fixed", "c")
    with pytest.raises(BadInput, match="cannot import absent_nets:net"):
        run("absent_nets:net", "d")
    write(Path("code"), {"own_nets.py": OWN_NETS + "# edited"})
    assert with_status(run("own_nets:sized", "e"), "reused") == {"dataset"}


def test_two_processes_train_and_resume_to_the_same_weights(source):
    arms = {"ladder": {"rungs": [{"size": 16, "steps": 600, "solver": {"rate": 0.001}}]}}
    planned = experiment(source, arms=arms, loop={"processes": 2, "checkpoint_every": 20})
    undisturbed = resladder.run(planned, store="other")
    assert undisturbed.arms["ladder"].top1 == 1
    assert "2 processes" in undisturbed.arms["ladder"].devices[0]

    Path("two.yaml").write_text(planned.model_dump_json(exclude_unset=True))
    with forked("run", "two.yaml", "--name", "run") as process:
        until(lambda: [*Path("resladder-store").glob("checkpoints/*/checkpoint.*")])
        process.terminate()
        assert exit_status(process) == 1
    resumed = resladder.run(planned, "run")
    assert resumed.state.records["train-ladder-16"].metrics["resumed_at_step"] >= 20
    assert weights(resumed) == weights(undisturbed)
