"""Settings that moved keep their effect in stored runs, and are pointed out in a user's file."""

import json

import pytest

from resladder import BadInput, Experiment, load_experiment
from resladder.experiment.plan import make_plan
from resladder.schema import UnreadableDocument
from resladder.store.records import Run


def stored(**fields):
    return Run.parse(json.dumps({"format": 2, "name": "old", **fields}), "run.json")


def test_flips_and_shifts_are_inherited_as_they_were():
    rungs = [
        {"size": 8, "steps": 1},
        {"size": 16, "steps": 1, "solver": {"flip": False, "shift": 0.3}},
        {"size": 32, "steps": 1, "augmentation": {"flip": False, "shift": 0}},
    ]
    old = {"data": "photos", "solver": {"flip": True, "shift": 0.1}}
    run = stored(
        experiment=old | {"arms": {"solver": {"augmentation": {"shift": 0.2}, "rungs": rungs}}}
    )
    assert Run.parse(run.encode(), "run.json") == run
    stages = make_plan(Experiment(**run.experiment)).stages
    varied = [stage.spec.rung.augmentation for stage in stages if stage.kind == "train"]
    assert [(own.flip, own.shift) for own in varied] == [(True, 0.2), (False, 0.2), (True, 0.1)]


def test_an_old_document_of_the_wrong_shape_is_damaged():
    with pytest.raises(UnreadableDocument):
        stored(experiment={"solver": "flip"})


@pytest.mark.parametrize("path", ["solver.flip", "arms.ladder.solver.shift"])
def test_a_users_file_is_told_the_new_key(path):
    with pytest.raises(BadInput, match=f"{path}: .* augmentation.{path.rpartition('.')[2]}"):
        load_experiment("demo", settings={path: 0})
