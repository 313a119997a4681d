"""`resladder train`, from a folder to a model, a report and an export."""

import os
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import images, pretrained
from support.experiments import statuses, weights

import resladder
from resladder import api
from resladder.runs.training import TrainingRequest, draft_repeat
from resladder.search import race, strategy


@pytest.fixture(scope="module")
def first(tmp_path_factory, source):
    return pretrained.train(source, tmp_path_factory.mktemp("first"))


def metrics(results):
    return results.state.records["train-model"].metrics


def repeated(results, source):
    return api.start(draft_repeat(results, str(source), None), results.store, None)


def test_the_command_gives_a_model_a_report_and_an_export(source, cli, tmp_path):
    net = "--net", "timm:test_convnext", "--weights", pretrained.weights_file(tmp_path)
    shown = cli(
        "train", source, "--minutes", 2, "--name", "pets", "--size", 32, *net, "--json"
    ).json
    assert shown["status"] == "succeeded"
    assert [(arm["name"], arm["kind"]) for arm in shown["arms"]] == [("model", "fixed")]
    assert shown["arms"][0]["top1"] > 0.9
    assert "test_convnext at 32 px" in Path(shown["report"]).read_text()

    Image.fromarray(picture := images.example("bee", 99, 32)).save("bee.png")
    (predicted,) = cli("predict", "pets", "bee.png", "--json").json
    session = onnxruntime.InferenceSession("pets.onnx")
    (scores,) = session.run(None, {"images": picture.transpose(2, 0, 1)[None]})
    assert (predicted["label"], scores.argmax()) == ("bee", 1)
    assert scores.max() == pytest.approx(predicted["confidence"], abs=0.01)


def test_exactly_one_attempt_is_marked_as_the_choice(first):
    (chosen,) = (attempt for attempt in metrics(first)["tried"] if attempt["chosen"])
    assert chosen["images"] == 60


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


@pytest.mark.parametrize(("net", "layers"), [("test_vit", "all"), ("test_convnext", "last")])
def test_fine_tuning_is_repeated_exactly(source, tmp_path, monkeypatch, net, layers):
    monkeypatch.setattr(strategy.Strategy, "_affordable_layers", lambda *_: layers)
    monkeypatch.setattr(strategy, "WORTHWHILE", float("inf"))
    monkeypatch.setattr(strategy, "_MOST_EPOCHS", {"pretrained": 6})
    settings = {"arms.model.search.resolutions": [64]}
    results = pretrained.train(source, tmp_path, minutes=5, net=net, settings=settings)
    assert metrics(results)["choice"]["training"]["layers"] == layers
    assert weights(repeated(results, source), "model") == weights(results, "model")

    tuned = resladder.load_model(results).module.body.body.backbone.state_dict()
    before = load_file(tmp_path / f"{net}.safetensors")
    changed = [name for name in tuned if not torch.equal(tuned[name], before[name])]
    assert changed
    assert any(name.startswith(("stem", "patch_embed")) for name in changed) == (layers == "all")


def test_fine_tuning_that_does_not_help_is_dropped(source, tmp_path, monkeypatch):
    def ruin(problem, net, *arguments, **options):
        training = train_weights(problem, net, "all", 0.1)
        for weight in net.parameters():
            torch.nn.init.zeros_(weight)
        return training

    train_weights = strategy.train_weights
    monkeypatch.setattr(strategy, "train_weights", ruin)
    monkeypatch.setattr(strategy.Strategy, "_affordable_layers", lambda *_: "all")
    results = pretrained.train(source, tmp_path, minutes=5)
    assert "fine-tuned" in metrics(results)["tried"][-1]["method"]
    assert metrics(results)["is_frozen"]
    assert results.arms["model"].top1 > 0.9


def test_a_net_trains_from_scratch_and_goes_on_from_there(source, monkeypatch):
    monkeypatch.setattr(strategy, "_MOST_EPOCHS", {"scratch": 8})
    settings = {"arms.model.search.nets.0.width": 8}
    results = resladder.train(source, 5, net="resnet", settings=settings)
    assert "trained from scratch" in metrics(results)["model"]
    assert results.arms["model"].top1 > 0.6  # Chance is a third, and the steps follow the clock.
    later = resladder.train(source, 5, parent=results)
    methods = [attempt["method"] for attempt in metrics(later)["tried"]]
    assert methods[0] == "as the earlier run left it"
    assert methods[1].startswith("trained")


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
    assert "interrupted" in metrics(results)["warnings"][0]
    assert results.arms["model"].top1 > 0.9


def test_a_model_that_had_time_for_few_of_the_images_says_so(first, source, tmp_path, monkeypatch):
    monkeypatch.setattr(race, "_SAMPLE_RANGE", (16, 16))
    hurried = pretrained.train(source, tmp_path, minutes=0.01)
    assert "time for only 16 of 60 training images" in metrics(hurried)["warnings"][-1]
    assert not metrics(first)["warnings"]


def test_small_images_are_not_stored_enlarged_and_many_are_limited(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30_000, 40, 40), dtype=np.uint8)
    np.savez(tmp_path / "many.npz", images=pixels, labels=np.arange(len(pixels)) % 2)
    planned = TrainingRequest(str(tmp_path / "many.npz"), 0.1).experiment()
    assert planned.arms["model"].search.size == 40
    assert planned.data.limit < 27_000
    assert TrainingRequest(str(tmp_path / "many.npz"), 600).experiment().data.limit is None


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
