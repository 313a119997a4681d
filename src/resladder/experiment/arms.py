"""The things that an experiment compares: ladders, baselines and incremental learners."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from resladder.errors import BadInput
from resladder.experiment.augmentation import Augmentation
from resladder.experiment.ramp import Ramp
from resladder.experiment.search import Search
from resladder.experiment.solver import Solver
from resladder.models.families import Net
from resladder.models.family import Growth
from resladder.schema import Count, Model, Positive, Size


class Rung(Growth):
    size: Size
    epochs: Positive | None = None
    steps: Count | None = None
    ramp: Ramp | None = None
    """Other sizes to train at within this rung, for a net that takes any size."""
    filters: tuple[Count, ...] | None = None
    """A thesis net's filters in each layer, from this rung on."""
    width: Count | None = None
    """A residual net's width from this rung on."""
    depth: tuple[NonNegativeInt, ...] | None = None
    """A residual net's blocks in each group from this rung on."""
    patch: Count | None = None
    """A transformer's patch size from this rung on."""
    solver: Solver | None = None
    """Settings that differ from the arm's."""
    augmentation: Augmentation | None = None
    """Settings that differ from the arm's."""

    @property
    def net_changes(self) -> dict[str, Any]:
        """The settings that reshape the net at this rung."""
        return self.model_dump(include={"filters", "width", "depth", "patch"}, exclude_none=True)

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise BadInput("give either epochs or steps")
        return self


class Learner(Model):
    """How an arm takes in one batch of data after another. Its rungs train each net."""

    method: Literal["learn++", "sequential", "joint"] = "learn++"
    """Boost new members; go on training one net; or train one net on all batches at once."""
    members: Count = 5
    """Members for each batch."""
    subset: Annotated[float, Field(gt=0, le=1)] = 1.0
    """A member's training draw, as a share of the batch."""
    even_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The part of each draw that ignores the boosting weights. The paper has none."""
    redraws: NonNegativeInt = 5
    """How many members may be discarded in one batch."""
    vote: Literal["paper", "gated"] = "gated"
    """The paper's two-level vote, or one that also works when batches bring new classes."""


class Arm(Model):
    """A baseline has one size. A ladder has several rungs, or a rung with a ramp."""

    rungs: tuple[Rung, ...] = ()
    ladder: Literal["auto"] | None = None
    """Choose the rungs by measuring the device. Needs `size` and `seconds`."""
    size: Size | None = None
    seconds: Positive | None = None
    """The training time that an automatic ladder may spend."""
    net: Net | None = None
    solver: Solver | None = None
    """Settings that differ from the experiment's."""
    augmentation: Augmentation | None = None
    learner: Learner | None = None
    search: Search | None = None
    """Choose the net and the size too, as `resladder train` does."""

    @model_validator(mode="after")
    def _has_rungs_or_a_budget(self) -> Self:
        if self.search:
            if self.model_fields_set - {"search"}:
                raise BadInput("an arm with a search takes no other setting")
        elif self.ladder:
            if self.rungs or self.learner or not (self.size and self.seconds):
                raise BadInput("ladder: auto takes size and seconds, and no rungs or learner")
        elif not self.rungs or self.size or self.seconds:
            raise BadInput("give rungs, or else ladder: auto with size and seconds")
        sizes = [rung.size for rung in self.rungs]
        if sizes != sorted(set(sizes)):
            raise BadInput(f"each rung must be larger than the last, but the sizes are {sizes}")
        return self


class Batches(Model):
    """How one source is divided into batches for arms that have a learner."""

    count: Count = 1
    images: Count | None = None
    """The most images in a batch. The default uses the whole training set."""
    classes: Literal["random", "accumulate", "disjoint"] = "random"
