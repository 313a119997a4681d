"""What the component of each kind of stage takes and gives."""

from typing import NamedTuple


class Kind(NamedTuple):
    description: str
    result: str
    """The name of KFP's type for its artifact."""
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    """The roles of its inputs."""
    is_single: bool = False
    """A run has one such stage, which is named after the kind."""


_BOTH = ("dataset", "model")
KINDS = {
    "dataset": Kind(
        "Decodes the images at `source`, and stores them at each of the spec's sizes.",
        "Dataset",
        is_single=True,
    ),
    "weights": Kind("Finds the pretrained weights that the spec names in the store.", "Model"),
    "select": Kind(
        "Chooses the net, the size and the training that fit the spec's time.",
        "Artifact",
        ("dataset",),
        ("model",),
        is_single=True,
    ),
    "features": Kind(
        "Runs a net over the images, or over one shard of them.",
        "Artifact",
        ("dataset",),
        ("model",),
    ),
    "head": Kind(
        "Fits a classifier to the features.", "Model", ("dataset",), ("model", "features")
    ),
    "train": Kind(
        "Trains at one rung, from `model` or from scratch.", "Model", ("dataset",), ("model",)
    ),
    "upscale": Kind("Carries a model's parameters up to the next rung.", "Model", _BOTH),
    "timing": Kind(
        "Times the steps of the spec's rungs, turn about.", "Artifact", ("dataset",), is_single=True
    ),
    "learn": Kind(
        "Adds one batch to the ensemble in `model`, or starts one.",
        "Model",
        ("dataset",),
        ("model",),
    ),
    "evaluate": Kind("Scores a model on the test split.", "Artifact", _BOTH),
    "promote": Kind(
        "Points the spec's name at the run, unless its model is worse than the one there.",
        "Artifact",
        _BOTH,
        ("evaluation",),
        is_single=True,
    ),
    "report": Kind(
        "Compares the trials that the spec lists. Run it `.after` their evaluations.",
        "HTML",
        is_single=True,
    ),
}
