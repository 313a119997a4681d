"""One arm's figures, as `show --json` gives them."""

from typing import Any, Literal

from resladder.analysis.speedup import SpeedUp
from resladder.experiment.specs import ArmKind
from resladder.schema import Model

SplitName = Literal["val", "test", "holdout"]
"""`holdout` is the slice of training that `data.holdout` puts in the test split's place."""


class ArmResult(Model):
    """Figures are means over the seeds, and a spread is their standard deviation."""

    name: str
    kind: ArmKind
    split: SplitName = "test"
    """Where the figures are from, except `top1`, `rungs` and those named `val`."""
    top1: float | None
    """The accuracy to expect on new images. None if nothing measures it."""
    top1_interval: tuple[float, float] | None = None
    """Its 90% interval, over the groups of images and any seeds."""
    basis: Literal["test", "cross-validation", "range"] = "test"
    """What those two rest on. See `analysis.expected`."""
    basis_note: str | None = None
    measured_top1: float | None = None
    """On `split` alone. None, like the other figures of `split`, if that has no images."""
    cross_validation: dict[str, Any] | None = None
    top5: float | None
    balanced_accuracy: float | None = None
    macro_f1: float | None = None
    mean_average_precision: float | None = None
    """With several labels an image. Top-1 is then the share of images with every label right."""
    micro_f1: float | None = None
    val_top1: float | None = None
    val_balanced_accuracy: float | None = None
    train_seconds: float
    """All its training and upscaling, by the clock."""
    priced_seconds: float | None = None
    """Its steps at the costs that the timing stage measured, and its upscaling."""
    flops: float | None = None
    setup_seconds: float
    """Loading, compiling and warming up."""
    eval_seconds: float
    top1_spread: float | None
    seeds: int
    test_images: int | None = None
    test_groups: int | None = None
    """The number of groups of related images that `test_images` are in."""
    left_out: int = 0
    """Test images that are in no figure, since the model learned from them or their relatives."""
    rungs: dict[int, float]
    """Top-1 at the end of each rung, by size."""
    rungs_split: SplitName = "test"
    after_batch: tuple[float, ...] = ()
    forgetting: float | None = None
    retention: dict[str, Any] | None = None
    """Top-1 on old and new images, before and after its first seed's latest batch."""
    devices: tuple[str, ...]
    baselines: tuple[str, ...] = ()
    """The arms of one size that end in the same net at the same size."""
    speed_up: SpeedUp | None = None
    """Over `baselines`."""
    speed_up_single: SpeedUp | None = None
    """Over the best single size of any kind, if there are such arms besides `baselines`."""

    @property
    def top1_from(self) -> str:
        """The word that goes before "top-1" wherever `top1` is shown."""
        if self.basis == "test":
            return self.split
        is_alone = self.basis == "cross-validation" and self.measured_top1 is None
        return "cross-validated" if is_alone else "expected"
