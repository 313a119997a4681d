"""What `learn` does for an ensemble besides boosting: colour, checkpoints and forgetting."""

from pathlib import Path

import numpy as np
import pytest
from support.experiments import LEARNING, experiment, weights
from support.images import class_files, encoded, example, write

import resladder
from resladder.ensemble import learning


def first_run(source, arm="ensemble"):
    arms = {arm: LEARNING["arms"][arm]}
    return resladder.run(experiment(source, LEARNING, arms=arms, batches={}), "first")


@pytest.mark.parametrize("arm", ["ensemble", "sequential"])
def test_colour_counts_after_a_grey_first_batch(arm):
    grey = {
        f"{c}/{n}.png": encoded(example(c, n)[..., 0]) for c in ("ant", "bee") for n in range(9)
    }
    tints = {"red": [200, 50, 50], "green": [50, 126, 50]}  # Equally bright.
    colour = {
        f"{name}/{n}.png": encoded((np.array(tint) + example("dog", n)[..., :1] // 8).astype("u1"))
        for name, tint in tints.items()
        for n in range(20)
    }
    second = resladder.learn(first_run(write(Path("grey"), grey), arm), write(Path("new"), colour))
    model = resladder.load_model(second)
    assert model.evaluate("new")["top1"] == 1
    if arm == "ensemble":
        assert model.evaluate("grey")["top1"] > 0.9


def test_forgetting_is_measured_on_the_old_test_split(source, cli):
    first_run(source, "sequential")
    reply = cli(
        "learn", "first", "--data", write(Path("new"), class_files(["dog", "eel"])), "--json"
    )
    figures = reply.json["arms"][0]["retention"]
    assert figures["old"]["before"] > 0.7 > 0.3 > figures["old"]["after"]
    assert (figures["new"]["before"], figures["new"]["images"]) == (0, 12)
    assert "fell from" in reply.err


def test_a_killed_batch_keeps_its_finished_members(source, cli, monkeypatch):
    first_run(source)
    new, train, calls = write(Path("new"), class_files(["dog", "eel"])), learning._train, []

    def dying(*given):
        calls.append(given)
        if len(calls) == 2:
            raise SystemExit(137)
        return train(*given)

    monkeypatch.setattr(learning, "_train", dying)
    arguments = ["learn", "first", "--data", new, "--set", "loop.checkpoint_every=1", "--name", "b"]
    assert [cli(*arguments).status for _ in range(2)] == [137, 0]
    assert len(calls) == 3
    resumed = resladder.read_run("b")
    whole = resladder.rerun(resumed, "learn-ensemble-2", downstream=True)
    assert weights(resumed, "ensemble") == weights(whole, "ensemble")
