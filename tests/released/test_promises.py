"""Training gives the first release's losses, and what that release stored still opens.

The files beside this one came from commit 6d5d63b. Never rewrite them.
"""

import json
from pathlib import Path

import pytest
from support import released

import resladder

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture
def _stored(unpack):
    unpack(HERE / "store.tar.xz")


@pytest.mark.parametrize("case", released.CASES)
def test_seeded_training_gives_the_released_losses(case, source):
    losses = released.losses(released.run(case, source))
    assert losses == pytest.approx(EXPECTED["losses"][case], rel=2e-3)


def test_no_key_of_show_is_gone(source):
    document = released.run("thesis-caffe", source, shards=2, fit="crop").document()
    assert set(EXPECTED["show"]) <= released.key_paths(document)


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize("case", released.STORED)
def test_stored_models_give_the_released_answers(case):
    results = resladder.read_run(case)
    assert {name: arm.top1 for name, arm in results.arms.items()} == EXPECTED["top1"][case]
    for arm, found in released.confidences(results).items():
        assert found == pytest.approx(EXPECTED["confidences"][case][arm], rel=1e-3, abs=1e-4)


@pytest.mark.usefixtures("_stored")
def test_a_released_store_is_collected(cli):
    assert cli("gc", "--json").json["folders"] == {}
    before = len(list(Path("resladder-store/artifacts").rglob("manifest.json")))
    assert "thesis-caffe" in cli("gc", "--keep-last", 1, "--json").json["runs"]
    kept = resladder.read_run("paper")
    assert len(list(Path("resladder-store/artifacts").rglob("manifest.json"))) < before
    assert released.confidences(kept).keys() == {"ensemble"}
