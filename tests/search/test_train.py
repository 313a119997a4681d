"""`resladder train`, from a folder to a model, a report and an export."""

import gc
import math
import os
import signal
import time
import weakref
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import images, pretrained
from support.experiments import statuses, weights, with_status
from support.pretrained import TRAINING, repeated

import resladder
from resladder.heads.extraction import Extractor
from resladder.runtime import budget
from resladder.search import clock, routes, sizing, strategy, trials
from resladder.stages import features, head, select, train

SPEED = "arms.model.search.speed"
AT_64_PX = {"arms.model.search.resolutions": [64]}


@pytest.fixture(scope="module")
def first(tmp_path_factory, source):
    return pretrained.train(source, tmp_path_factory.mktemp("first"))


@pytest.fixture
def extracted(monkeypatch):
    """The size of each batch of images that a features stage or a trial reads."""
    batches, sizes = Extractor.batches, []

    def counted(*arguments):
        for batch in batches(*arguments):
            sizes.append(len(batch))
            yield batch

    monkeypatch.setattr(Extractor, "batches", counted)
    return sizes


@pytest.fixture
def _fine_tuning(monkeypatch):
    """The images are so few and easy that the search would otherwise stop at the frozen net."""
    monkeypatch.setattr(strategy, "_FEWEST_HOLDOUT", 0)
    monkeypatch.setattr(strategy, "_NEARLY_PERFECT", -1)
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"pretrained": 6})


def metrics(results, stage="head-tuned"):
    return results.state.records[stage].metrics


def test_the_command_gives_a_model_a_report_and_an_export(source, cli, tmp_path):
    net = "--net", "timm:test_convnext", "--weights", pretrained.weights_file(tmp_path)
    options = "--minutes", 2, "--size", 32, "--set", f"{SPEED}=1e9"
    shown = cli("train", source, "--name", "pets", *net, *options, "--json").json
    stages = {stage["name"]: (stage["kind"], stage["status"]) for stage in shown["stages"]}
    assert [stages[name] for name in ("select", "features", "head", "upscale")] == [
        ("select", "done"),
        ("features", "done"),
        ("head", "done"),
        ("upscale", "skipped"),
    ]
    assert shown["status"] == "succeeded"
    assert [(arm["name"], arm["kind"]) for arm in shown["arms"]] == [("model", "fixed")]
    assert shown["arms"][0]["top1"] > 0.9
    assert "test_convnext at 32 px" in Path(shown["report"]).read_text()

    Image.fromarray(picture := images.example("bee", 99, 32)).save("bee.png")
    (predicted,) = cli("predict", "pets", "bee.png", "--json").json
    session = onnxruntime.InferenceSession("pets.onnx")
    (scores,) = session.run(["scores"], {"images": picture.transpose(2, 0, 1)[None]})
    assert (predicted["label"], scores.argmax()) == ("bee", 1)
    assert scores.max() == pytest.approx(predicted["confidence"], abs=0.01)


def test_exactly_one_attempt_is_marked_as_the_choice(first):
    (chosen,) = (attempt for attempt in metrics(first)["tried"] if attempt["chosen"])
    assert chosen["images"] == 60
    assert with_status(first, "skipped") == TRAINING


def test_the_wall_clock_decides_nothing_once_the_speed_is_given(
    first, source, tmp_path, monkeypatch
):
    hours = count(time.monotonic(), 3600)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(hours)))
    monkeypatch.setattr(budget, "time", clock.time)
    assert weights(pretrained.train(source, tmp_path), "model") == weights(first, "model")


def test_the_search_holds_a_net_at_one_resolution_and_leaves_only_the_winner(
    source, tmp_path, monkeypatch
):
    build, extract, built, held, left = select.build_net, features.run, [], [], []

    def building(*arguments):
        gc.collect()  # timm leaves a ConvNeXt in a cycle.
        held.extend(filter(None, (net() for net in built)))
        built.append(weakref.ref(net := build(*arguments)))
        return net

    def extracting(spec, context):
        left.extend(net().blueprint.net == spec.net for net in built if net())
        return extract(spec, context)

    monkeypatch.setattr(select, "build_net", building)
    monkeypatch.setattr(features, "run", extracting)
    pretrained.train(source, tmp_path, settings={"arms.model.search.resolutions": [32, 64, 96]})
    assert len(built) > 1
    assert not held
    assert all(left)


def test_a_stage_is_rerun_alone(first, extracted):
    again = resladder.rerun(first, "features")
    assert with_status(again, "done") == {"features"}
    assert sum(extracted) == 60 + 18
    assert with_status(resladder.rerun(first, "report"), "skipped") == TRAINING
    after = resladder.rerun(first, "head", downstream=True)
    assert with_status(after, "done") == {"head", "evaluate-model", "report"}
    assert weights(after, "model") == weights(first, "model")


def test_eight_shards_agree_with_one(first, source, tmp_path):
    results = pretrained.train(source, tmp_path, settings={"arms.model.search.shards": 8})
    assert {f"features-{shard}" for shard in range(8)} <= with_status(results, "done")
    assert weights(results, "model") == weights(first, "model")


def test_only_new_images_are_read_again(tmp_path, extracted):
    files = images.class_files()
    results = pretrained.train(images.write(tmp_path / "source", files), tmp_path)
    files["train/bee/mended.png"] = files.pop("train/ant/000.png")
    files["train/cat/new.png"] = images.encoded(images.example("cat", 77))
    extracted.clear()
    again = repeated(results, images.write(tmp_path / "grown", files))
    assert (extracted, metrics(again)["images"]) == ([1], 61)


def test_class_names_change_no_figure(first, tmp_path):
    files = {
        name.replace("ant/", "zebu/").replace("cat/", "asp/"): content
        for name, content in images.class_files().items()
    }
    renamed = pretrained.train(images.write(tmp_path / "renamed", files), tmp_path)
    probe = [images.example(label, 99) for label in images.CLASSES]
    own, others = (
        [p.confidence for p in resladder.load_model(r).predict(probe)] for r in (first, renamed)
    )
    assert own == pytest.approx(others, abs=1e-3)


def test_without_a_test_split_the_figure_is_cross_validated(tmp_path):
    source = images.write(tmp_path / "source", images.class_files(train=6, test=0))
    results = pretrained.train(source, tmp_path, settings={"data.test_share": 0})
    assert metrics(results)["images"] == metrics(results)["cross_validation"]["images"] == 18
    assert results.arms["model"].top1 == pytest.approx(metrics(results)["cross_validation"]["top1"])


def test_bursts_with_random_labels_score_no_better_than_chance(tmp_path):
    draw, files = np.random.default_rng(0), {}
    for burst in range(60):
        scene, label = images.noise(burst, 8).repeat(4, 0).repeat(4, 1) // 2 + 60, draw.integers(4)
        for frame in range(4):
            pixels = scene + draw.integers(4, size=scene.shape, dtype=np.uint8)
            files[f"class-{label}/{draw.integers(10**9)}-{frame}.png"] = images.encoded(pixels)
    source = images.write(tmp_path / "source", files)
    results = pretrained.train(source, tmp_path, minutes=0.02, settings={"data.test_share": 0})
    assert results.arms["model"].top1 < 0.45


def test_the_test_split_has_no_say(first, tmp_path):
    files = images.class_files()
    tests = [name for name in files if name.startswith("test/")]
    swapped = files | dict(zip(tests, [files[name] for name in reversed(tests)], strict=True))
    results = pretrained.train(images.write(tmp_path / "swapped", swapped), tmp_path)
    assert weights(results, "model") == weights(first, "model")
    assert results.arms["model"].top1 < 0.5


def test_a_sources_own_validation_split_is_what_the_head_is_judged_on(tmp_path):
    files = images.class_files()
    wrong = {"ant": "bee", "bee": "cat", "cat": "ant"}
    for label, other in wrong.items():
        files |= {
            f"val/{label}/{n}.png": images.encoded(images.example(other, n)) for n in (50, 51)
        }
    results = pretrained.train(images.write(tmp_path / "source", files), tmp_path, minutes=0.01)
    assert (metrics(results)["split"], metrics(results)["balanced_accuracy"]) == ("val", 0)


def test_a_wrong_label_is_pointed_out(tmp_path):
    files = images.class_files()
    files["train/ant/stray.png"] = images.encoded(images.example("cat", 77))
    results = pretrained.train(images.write(tmp_path / "source", files), tmp_path, minutes=0.01)
    assert b"train/ant/stray.png" in results.report_html().replace(b"<wbr>", b"")


def test_a_frozen_model_is_repeated_exactly(first, source):
    assert weights(repeated(first, source), "model") == weights(first, "model")


@pytest.mark.usefixtures("_fine_tuning")
@pytest.mark.parametrize("net", ["test_vit", "test_convnext"])
def test_fine_tuning_climbs_a_ladder_and_is_repeated_exactly(source, tmp_path, monkeypatch, net):
    monkeypatch.setattr(head, "WORTHWHILE", float("inf"))
    results = pretrained.train(source, tmp_path, minutes=5, net=net, settings=AT_64_PX)
    assert with_status(results, "done") >= TRAINING
    assert "fine-tuned up a ladder" in metrics(results)["model"]
    assert metrics(results, "train-top")["images"] == 50
    assert weights(repeated(results, source), "model") == weights(results, "model")

    tuned = resladder.load_model(results).module.body.body.backbone.state_dict()
    before = load_file(tmp_path / f"{net}.safetensors")
    first_layers = [name for name in tuned if name.startswith(("stem", "patch_embed"))]
    assert first_layers
    assert not any(torch.equal(tuned[name], before[name]) for name in first_layers)


@pytest.mark.usefixtures("_fine_tuning")
def test_fine_tuning_that_does_not_help_is_dropped(source, tmp_path, monkeypatch):
    def ruined(state, *arguments, **options):
        for weight in state.net.parameters():
            torch.nn.init.zeros_(weight)
        save_state(state, *arguments, **options)

    save_state = train.files.save_state
    monkeypatch.setattr(train.files, "save_state", ruined)
    results = pretrained.train(source, tmp_path, minutes=5, settings=AT_64_PX)
    assert [(each["method"][:6], each["chosen"]) for each in metrics(results)["tried"]] == [
        ("frozen", True),
        ("fine-t", False),
    ]
    assert metrics(results)["is_frozen"]
    assert results.arms["model"].top1 > 0.9


def test_a_net_trains_from_scratch_and_goes_on_from_there(source, monkeypatch):
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"scratch": 8})
    settings = {"arms.model.search.nets.0.width": 8, SPEED: 1e9}
    results = resladder.train(source, 5, net="resnet", settings=settings)
    assert with_status(results, "skipped") == {"features", "head"}
    assert "trained from scratch" in metrics(results)["model"]
    assert results.arms["model"].top1 > 0.9
    later = resladder.train(source, 5, parent=results)
    methods = [attempt["method"] for attempt in metrics(later)["tried"]]
    assert methods[-1].startswith("trained")
    assert metrics(later, "head")["tried"][-1]["method"] == "as the earlier run left it"
    assert later.arms["model"].top1 > 0.9


@pytest.mark.parametrize(("epochs", "side"), [(0, 64), (math.inf, 32)])
def test_a_net_from_scratch_enlarges_small_images_if_it_has_the_time(
    source, monkeypatch, epochs, side
):
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"scratch": 1})
    monkeypatch.setattr(sizing, "_EPOCHS_TO_ENLARGE", epochs)
    settings = {"arms.model.search.nets.0.width": 8, SPEED: 1e9}
    model = resladder.load_model(resladder.train(source, 5, net="resnet", settings=settings))
    assert (model.size, model.module.blueprint.net.side(model.size)) == (32, side)


def test_training_that_followed_the_clock_is_repeated_exactly(source, monkeypatch):
    monkeypatch.setattr(routes, "_MOST_EPOCHS", {"scratch": 8})
    results = resladder.train(
        source, 5, net="resnet", settings={"arms.model.search.nets.0.width": 8}
    )
    assert metrics(results)["choice"]["rungs"][-1]["seconds"]
    assert weights(repeated(results, source), "model") == weights(results, "model")


def test_going_on_from_a_frozen_model_is_never_worse(first, source):
    later = resladder.train(source, 1, parent=first)
    assert statuses(later)["dataset"] == statuses(later)["parent"] == "reused"
    assert metrics(later)["balanced_accuracy"] >= metrics(first)["balanced_accuracy"]


def test_ctrl_c_keeps_the_best_so_far(source, tmp_path):
    def interrupt(record):
        if record.message.endswith("at 64 px"):
            os.kill(os.getpid(), signal.SIGINT)

    results = pretrained.train(source, tmp_path, minutes=60, observe=interrupt)
    assert results.status == "succeeded"
    assert "interrupted" in metrics(results, "select")["warnings"][0]
    assert results.arms["model"].top1 > 0.9


@pytest.mark.usefixtures("_fine_tuning")
def test_ctrl_c_during_fine_tuning_keeps_the_frozen_model(source, tmp_path, monkeypatch):
    def interrupt(record):
        if record.stage.name == "train-low" and record.message.startswith("step") and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    sent = []
    monkeypatch.setattr(train, "_PROGRESS_SECONDS", -1)
    results = pretrained.train(source, tmp_path, minutes=60, settings=AT_64_PX, observe=interrupt)
    assert with_status(results, "skipped") == TRAINING - {"train-low"}
    assert metrics(results)["is_frozen"]


def test_a_model_that_had_time_for_few_of_the_images_says_so(first, source, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_SAMPLE_RANGE", (16, 16))
    hurried = pretrained.train(source, tmp_path, minutes=0.01, settings={SPEED: 1e6})
    assert "time for only 16 of 60 training images" in metrics(hurried)["warnings"][-1]
    assert "more than the budget" in metrics(hurried, "select")["warnings"][0]
    assert not metrics(first)["warnings"]


def test_small_images_are_not_stored_enlarged_and_the_budget_alone_limits_their_number(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(600, 44, 44), dtype=np.uint8)
    np.savez(tmp_path / "many.npz", images=pixels, labels=np.arange(len(pixels)) % 2)
    results = pretrained.train(tmp_path / "many.npz", tmp_path, minutes=0.05)
    assert resladder.load_model(results).size == 40
    assert results.state.records["dataset"].stage.spec.data.limit is None
    assert 128 < metrics(results)["images"] < 0.75 * metrics(results, "dataset")["train"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", "0"], "minutes"),
        (["--minutes", "nan"], "minutes"),
        (["--minutes", "1e300"], "minutes"),
        (["--size", "0"], "size"),
        (["--net", "resnet18"], "timm:NAME"),
        (["--weights", "w.safetensors"], "--net timm:NAME"),
        (["--from", "absent"], "no run 'absent'"),
        (["--out", "model.txt"], ".onnx"),
    ],
)
def test_bad_input_is_refused_before_any_work(source, cli, arguments, message):
    reply = cli("train", source, *arguments)
    assert reply.status == 2
    assert message in reply.err
    assert not list(Path().glob("resladder-store/artifacts/*"))
