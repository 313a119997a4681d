"""What each kind of stage is told. A spec and the input artifacts decide the result."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, NonNegativeInt, Tag, model_validator

from resladder.decoding import DECODING_VERSION
from resladder.experiment.arms import Batches, Learner
from resladder.experiment.augmentation import Augmentation
from resladder.experiment.data import Data, DecodingVersion
from resladder.experiment.loop import Loop
from resladder.experiment.ramp import Part, Ramp, Segment, divide
from resladder.experiment.refit import MARGIN, Refit
from resladder.experiment.search import Search
from resladder.experiment.solver import Frozen, Solver
from resladder.models.families import AnyNet, Net
from resladder.models.family import Growth, Weights
from resladder.schema import Count, Model, Name, Positive, Seed, Share, Size

ArmKind = Literal["ladder", "scratch", "fixed", "ensemble", "sequential"]
DeferredKind = Literal["train", "upscale", "features", "head"]


class RungSpec(Model):
    """One rung with everything that it inherits filled in."""

    net: Net
    size: Size
    epochs: Positive | None = None
    steps: Count | None = None
    seconds: Positive | None = None
    """Train until the clock reads this, in place of a number of epochs or steps."""
    ramp: Ramp | None = None
    solver: Solver = Solver()
    augmentation: Augmentation = Augmentation()
    span: tuple[float, float] = (0.0, 1.0)
    """The part of the schedule that this rung covers."""

    @property
    def sizes(self) -> list[int]:
        """Every size that it may train at."""
        return self.ramp.possible_sizes(self.size, self.net) if self.ramp else [self.size]

    @property
    def stored_size(self) -> int:
        """The size of the stored images that its batches are made from."""
        crop_from = self.augmentation.crop_from if self.augmentation.crop < 1 else None
        return max(self.size, *self.sizes, crop_from or 0)

    def batch_at(self, size: int) -> int:
        batch = self.solver.batch
        return self.ramp.batch_at(size, self.size, batch) if self.ramp else batch

    def augmentation_at(self, size: int) -> Augmentation:
        return self.augmentation.at(size)

    def parts(self, images: int, seed: int = 0) -> list[Part]:
        """Its sizes in their order, for a training set of this many images."""
        if self.ramp is None:
            return [Part(self.size, min(self.solver.batch, images))]
        parts = self.ramp.plan(self.size, self.solver.batch, seed, self.net)
        return [part._replace(batch=min(part.batch, images)) for part in parts]

    def segments(self, images: int, seed: int = 0) -> list[Segment]:
        """Its steps, unless it follows the clock."""
        shown = (self.epochs or 1) * images
        return divide(self.parts(images, seed), steps=self.steps, images=shown)


class Budget(Model):
    """What an automatic ladder may choose from."""

    seconds: Positive
    sizes: tuple[Size, ...]


class StageSpec(Model):
    @property
    def nets(self) -> tuple[AnyNet, ...]:
        """The nets that the stage builds."""
        return ()

    @property
    def dataset_sizes(self) -> tuple[int, ...] | None:
        """The sizes that it reads from its dataset, or None if its input model decides that."""
        return None


class WeightsSpec(StageSpec, Weights):
    kind: Literal["weights"] = "weights"


class DatasetSpec(StageSpec):
    kind: Literal["dataset"] = "dataset"
    data: Data
    sizes: Annotated[tuple[Size, ...], Field(min_length=1)]
    shard: int | None = None
    """Decode only this shard. The stage without one joins the shards that it is given."""
    decoding_version: DecodingVersion = DECODING_VERSION
    """Images for an existing model are decoded as its own were."""
    seconds: Positive | None = None
    """Take about this long at most, and leave out the images that would take longer."""
    shrink: bool = False
    """Store the images' own size in place of any size that is larger."""
    largest: Size | None = None
    """Store up to this size in place of the top one, if the images have the pixels and are few."""
    most_scored: Count | None = None
    """Keep a sample of this many images of a larger validation or test split."""


class TrainSpec(StageSpec):
    kind: Literal["train"] = "train"
    rung: RungSpec
    budget: Budget | None = None
    """Climb to `rung` by whatever rungs fit this budget."""
    until: float | None = None
    """Shorten a rung that follows the clock, so that it ends this many seconds into the run."""
    segments: tuple[Segment, ...] = ()
    """Take exactly the steps that an earlier run of this rung took."""
    holdout: NonNegativeInt = 0
    """Validate on this many of the training images, if the dataset has no validation split."""
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return (self.rung.net,)

    @property
    def candidates(self) -> tuple[RungSpec, ...]:
        """The rungs that it may train."""
        if self.budget is None:
            return (self.rung,)
        if self.rung.net.takes_any_size:
            return (self.rung.replace(ramp=Ramp(sizes=self.budget.sizes)),)
        return tuple(self.rung.replace(size=size) for size in self.budget.sizes)

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return tuple(sorted({s for rung in self.candidates for s in (rung.size, rung.stored_size)}))


class TimingSpec(StageSpec):
    """Times every kind of step in these rungs, turn about."""

    kind: Literal["timing"] = "timing"
    rungs: tuple[RungSpec, ...]
    loop: Loop = Loop()

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return tuple(rung.net for rung in self.rungs)

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return tuple(sorted({s for rung in self.rungs for s in (rung.size, rung.stored_size)}))


class SelectSpec(StageSpec):
    """Tries nets on samples, and writes the specs of the stages that make the model."""

    kind: Literal["select"] = "select"
    search: Search
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return self.search.nets

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return (self.search.size,)


class ExtractionSpec(StageSpec):
    """Which features of which images. A head and its features stages agree on all of this."""

    net: Net | None = None
    """A pretrained net. The default is the net of the input `trained`, or else of `model`."""
    size: Size
    depth: Count | None = None
    """The default is every depth, or as many as the input model's head reads."""
    images: Count | None = None
    """At most this many training images, taken evenly from the classes."""
    bfloat16: bool = False
    holdout: NonNegativeInt = 0
    """As it was when the net was trained."""
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return (self.net,) if self.net else ()

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return (self.size,)


class FeaturesSpec(ExtractionSpec):
    kind: Literal["features"] = "features"
    shard: NonNegativeInt = 0
    shards: Count = 1
    test: bool = True
    """Read the test split too, so that the evaluate stage need not run the net."""
    until: float | None = None
    """Take no more training images once the run has taken this many seconds."""


class HeadSpec(ExtractionSpec):
    kind: Literal["head"] = "head"
    choice: dict[str, Any] | None = None
    """What the search chose, for the record."""
    lead: Net | None = None
    """A frozen net that takes the trained one as its partner."""
    is_lead_inherited: bool = False
    """The lead is the input model's net, whose own partner gives way to the trained one."""
    is_only: bool = True
    """The run makes no other model."""
    refit: Refit | None = None
    """Set if the head also keeps all that the input model knows, as in `resladder learn`."""
    merge_labels: bool = True
    """A label that differs from a class of the model only in spelling is that class."""
    files: tuple[str, ...] = ()
    """The fingerprints of the batch's files, in a series that learns each file once."""


class UpscaleSpec(StageSpec):
    kind: Literal["upscale"] = "upscale"
    net: Net
    size: Size
    growth: Growth = Growth()
    frozen: Frozen = 0
    """The layers whose norms keep their statistics."""
    holdout: NonNegativeInt = 0
    """As in the train stages. With one, the nets are compared on those images."""
    seed: Seed = 0
    device: str = "auto"

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return (self.net,)


class LearnSpec(StageSpec):
    kind: Literal["learn"] = "learn"
    learner: Learner = Learner()
    rungs: tuple[RungSpec, ...]
    growths: tuple[Growth, ...] = ()
    """How a member gets to each rung after the first."""
    batches: Batches = Batches()
    batch: int = 0
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return tuple(rung.net for rung in self.rungs)

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return tuple(rung.size for rung in self.rungs)


class RetiredSpec(StageSpec):
    """A format 2 run's `train` or `learn` in one stage. It can be read, and cannot run again."""

    model_config = ConfigDict(extra="allow")
    kind: Literal["train", "learn"]


class EvaluateSpec(StageSpec):
    kind: Literal["evaluate"] = "evaluate"
    device: str = "auto"


class PromoteSpec(StageSpec):
    """Points a name at the run, unless its model is worse than the one that has the name."""

    kind: Literal["promote"] = "promote"
    name: Name | None = None
    """With none, the stage only checks that a night of a series did no harm."""
    margin: Share = MARGIN
    device: str = "auto"


class DeferredSpec(StageSpec):
    """Stands for a spec that the run's `select` stage writes. If it writes none, this is skipped.

    The plan must be fixed before the run starts, and the net and its size are chosen only later.
    """

    kind: DeferredKind
    deferred: str
    """The name under which `select` gives the spec."""
    loop: Loop = Loop()


class Trial(Model):
    """One arm with one seed."""

    arm: str
    kind: ArmKind
    seed: Seed = 0
    stages: tuple[str, ...]
    """Every stage that counts towards its time, in order."""
    model: str
    """The stage whose artifact is the finished model."""
    evaluation: str
    """The stage that scores that model."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_last_stages(cls, fields: Any) -> Any:
        """A pipeline that is wired by hand, like a format 1 run, may name neither."""
        if isinstance(fields, dict) and len(stages := fields.get("stages", ())) > 1:
            return {"model": stages[-2], "evaluation": stages[-1]} | fields
        return fields


class ReportSpec(StageSpec):
    kind: Literal["report"] = "report"
    title: str
    trials: tuple[Trial, ...]
    timing: str | None = None
    """The stage that timed the arms' steps, if there is a ladder to compare with a baseline."""

    @property
    def inputs(self) -> dict[str, str]:
        used = ["dataset", *(name for trial in self.trials for name in trial.stages)]
        return {name: name for name in [*used, self.timing] if name}


def _tag(spec: Any) -> Any:
    fields = spec if isinstance(spec, dict) else getattr(spec, "__dict__", {})
    kind = fields.get("kind")
    if "deferred" in fields:
        return "deferred"
    is_retired = kind in ("train", "learn") and not {"search", "refit"}.isdisjoint(fields)
    return "retired" if is_retired or isinstance(spec, RetiredSpec) else kind


Spec = Annotated[
    Annotated[DatasetSpec, Tag("dataset")]
    | Annotated[WeightsSpec, Tag("weights")]
    | Annotated[TrainSpec, Tag("train")]
    | Annotated[SelectSpec, Tag("select")]
    | Annotated[FeaturesSpec, Tag("features")]
    | Annotated[HeadSpec, Tag("head")]
    | Annotated[TimingSpec, Tag("timing")]
    | Annotated[UpscaleSpec, Tag("upscale")]
    | Annotated[LearnSpec, Tag("learn")]
    | Annotated[RetiredSpec, Tag("retired")]
    | Annotated[EvaluateSpec, Tag("evaluate")]
    | Annotated[PromoteSpec, Tag("promote")]
    | Annotated[DeferredSpec, Tag("deferred")]
    | Annotated[ReportSpec, Tag("report")],
    Discriminator(_tag),
]


class Stage(Model):
    name: Name
    spec: Spec
    inputs: dict[str, str] = {}
    """The stage that gives each input, by the input's role."""

    @property
    def kind(self) -> str:
        return self.spec.kind

    @property
    def nodes(self) -> int:
        is_training = isinstance(self.spec, TrainSpec | DeferredSpec) and self.kind == "train"
        return self.loop.nodes if is_training else 1

    @property
    def loop(self) -> Loop:
        return Loop.model_validate(getattr(self.spec, "loop", {}))

    @property
    def upstream(self) -> list[str]:
        return list(dict.fromkeys(self.inputs.values()))
