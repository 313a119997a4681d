"""Teaching a net that keeps no features, as those of `resladder run` and of the first release."""

import shutil
from pathlib import Path

import pytest
from support.experiments import LADDER, experiment
from support.images import class_files, write

import resladder


@pytest.mark.parametrize(
    ("gone", "origin"),
    [
        (["old"], "one pass over the old images"),
        (["resladder-store/artifacts/dataset"], "one pass over the old images"),
        (["old", "resladder-store/artifacts/dataset"], "the last layer alone"),
    ],
    ids=["from its dataset", "from its source", "from its head"],
)
def test_a_plain_net_learns_a_class(cli, source, gone, origin):
    old = shutil.copytree(source, "old")
    # Twenty steps in bfloat16, which only some processors have, give another net.
    arms, loop = {"scratch": LADDER["arms"]["scratch"]}, {"precision": "float32"}
    resladder.run(experiment(old, arms=arms, loop=loop), "first")
    for folder in gone:
        shutil.rmtree(folder)
    new = write(Path("new"), class_files(["dog"]))
    reply = cli("learn", "first", "--data", new, "--name", "second", "--json")
    assert origin in reply.err
    arm = reply.json["arms"][0]
    assert arm["top1"] > 0.8
    assert resladder.load_model(resladder.read_run("second")).evaluate(source)["top1"] > 0.8
    # The net was trained on the old training images, so only the 18 test images can judge it.
    assert arm["retention"]["old"]["images"] == (18 if "one pass" in origin else 0)
    assert ("cannot be measured" in reply.err) == ("last layer" in origin)
