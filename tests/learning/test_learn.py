"""Learning one more batch, without the old ones."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load
from support.experiments import LEARNING, experiment, folder_of, weights, with_status
from support.images import class_files, encoded, noise, write

import resladder
from resladder import BadInput

ENSEMBLE = {"ensemble": LEARNING["arms"]["ensemble"]}


def first_run(source, arms=ENSEMBLE):
    return resladder.run(experiment(source, LEARNING, arms=arms, batches={}), "first")


def labels(results, folder):
    return {p.label for p in resladder.load_model(results).predict([folder])}


def test_new_classes_are_matched_by_name_after_the_old_data_is_gone(cli, source):
    old = write(Path("old"), class_files(["bee", "cat"]))
    first = first_run(old)
    shutil.rmtree(old)
    shutil.rmtree("resladder-store/artifacts/dataset")
    new = write(Path("new"), class_files(["ant", "cat"], side=32))
    assert cli("learn", "first", "--data", new, "--name", "second").status == 0
    second = resladder.read_run("second")
    assert resladder.load_model(second).classes == ("bee", "cat", "ant")
    for name in ("ant", "bee", "cat"):
        assert labels(second, source / "test" / name) == {name}
    assert resladder.load_model(first).classes == ("bee", "cat")

    third = resladder.learn(second, write(Path("newer"), class_files(["dog", "eel"])), "third")
    assert len(third.arms["ensemble"].after_batch) == 3
    assert resladder.load_model(third).evaluate(source)["top1"] == 1


def test_the_ensemble_keeps_no_image():
    """Nothing in it grows with the number of images."""

    def shapes(count):
        source = write(Path(f"source-{count}"), class_files(train=count))
        planned = experiment(source, LEARNING, arms=ENSEMBLE, batches={})
        tensors = load(weights(resladder.run(planned, str(count)), "ensemble"))
        return {name: tensor.shape for name, tensor in tensors.items()}

    assert shapes(10) == shapes(40)


@pytest.mark.parametrize("kind", ["random", "accumulate", "disjoint"])
def test_the_default_handles_each_kind_of_batch(kind):
    source = write(Path("four"), class_files(["ant", "bee", "cat", "dog"]))
    results = resladder.run(experiment(source, LEARNING, batches={"count": 2, "classes": kind}))
    assert results.arms["ensemble"].top1 > 0.9
    assert results.arms["ensemble"].forgetting < 0.1
    if kind == "disjoint":
        assert results.arms["ensemble"].after_batch == (0.5, 1)
        assert results.arms["sequential"].forgetting > 0.5
        evaluation = folder_of(results, "evaluate-ensemble") / "evaluation.json"
        assert json.loads(evaluation.read_text())["matrix"] == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    "files",
    [
        class_files(["dog"]),
        class_files(["ant", "dog"], train=1, test=1),
        class_files(["dog"], train=2, test=0),
        class_files(["dog", "eel"], train=1, test=0),
    ],
    ids=["one class", "a handful", "two images", "nothing to test on"],
)
def test_a_small_batch_is_learned(source, files):
    second = resladder.learn(first_run(source, LEARNING["arms"]), write(Path("new"), files))
    assert "dog" in resladder.load_model(second).classes
    assert resladder.load_model(second).evaluate(source)["top1"] > 0.9


@pytest.mark.parametrize("vote", ["gated", "paper"])
def test_a_batch_on_which_no_member_passes(source, vote):
    arm = ENSEMBLE["ensemble"] | {"learner": {"members": 1, "redraws": 1, "vote": vote}}
    first = first_run(source, {"ensemble": arm})
    before = weights(first, "ensemble")
    alike = {f"{label}/{n}.png": encoded(noise(0)) for label in "vwxyz" for n in range(4)}
    if vote == "gated":
        second = resladder.learn(first, write(Path("alike"), alike))
        assert "gate alone" in second.state.records["learn-ensemble-2"].metrics["warnings"][0]
    else:
        with pytest.raises(BadInput, match="none of 2 members got half"):
            resladder.learn(first, write(Path("alike"), alike))
    assert weights(resladder.read_run("first"), "ensemble") == before


def test_learn_stages_are_reused_and_rerun_like_any_other(source):
    first = resladder.run(experiment(source, LEARNING, arms=ENSEMBLE), "first")
    again = resladder.run(experiment(source, LEARNING, arms=ENSEMBLE), "again")
    assert with_status(again, "done") == set()
    rerun = resladder.rerun(first, "learn-ensemble-2", "rerun", downstream=True)
    assert with_status(rerun, "reused") == {"dataset", "learn-ensemble-1"}
    assert weights(rerun, "ensemble") == weights(first, "ensemble")
