"""What each kind of stage is told. A spec and the input artifacts decide the result."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from resladder.experiment.arms import Batches, Learner
from resladder.experiment.data import Data
from resladder.experiment.search import Search
from resladder.experiment.solver import Loop, Solver
from resladder.models.families import AnyNet, Net
from resladder.models.family import Growth, Weights
from resladder.schema import Count, Model, Name, Positive, Seed, Size

ArmKind = Literal["ladder", "scratch", "fixed", "ensemble", "sequential"]


class RungSpec(Model):
    """One rung with everything that it inherits filled in."""

    net: Net
    size: Size
    epochs: Positive | None = None
    steps: Count | None = None
    solver: Solver = Solver()
    span: tuple[float, float] = (0.0, 1.0)
    """The part of the schedule that this rung covers."""

    def step_count(self, images: int) -> int:
        per_epoch = images / min(self.solver.batch, images)
        return self.steps or max(1, round((self.epochs or 1) * per_epoch))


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


class TrainSpec(StageSpec):
    kind: Literal["train"] = "train"
    rung: RungSpec
    budget: Budget | None = None
    """Climb to `rung` by whatever rungs fit this budget."""
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return (self.rung.net,)

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return self.budget.sizes if self.budget else (self.rung.size,)


class SearchSpec(StageSpec):
    """A train stage that chooses its own net and size."""

    kind: Literal["train"] = "train"
    search: Search
    loop: Loop = Loop()
    seed: Seed = 0

    @property
    def nets(self) -> tuple[AnyNet, ...]:
        return self.search.nets

    @property
    def dataset_sizes(self) -> tuple[int, ...]:
        return (self.search.size,)


class UpscaleSpec(StageSpec):
    kind: Literal["upscale"] = "upscale"
    net: Net
    size: Size
    growth: Growth = Growth()
    seed: Seed = 0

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


class EvaluateSpec(StageSpec):
    kind: Literal["evaluate"] = "evaluate"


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
    def _from_format_1(cls, fields: Any) -> Any:
        """Format 1 named neither: they were the last two stages."""
        if isinstance(fields, dict) and len(stages := fields.get("stages", ())) > 1:
            return {"model": stages[-2], "evaluation": stages[-1]} | fields
        return fields


class ReportSpec(StageSpec):
    kind: Literal["report"] = "report"
    title: str
    trials: tuple[Trial, ...]

    @property
    def inputs(self) -> dict[str, str]:
        used = ["dataset", *(name for trial in self.trials for name in trial.stages)]
        return {name: name for name in used}


def _tag(spec: Any) -> Any:
    fields = spec if isinstance(spec, dict) else getattr(spec, "__dict__", {})
    return "search" if "search" in fields else fields.get("kind")


Spec = Annotated[
    Annotated[DatasetSpec, Tag("dataset")]
    | Annotated[WeightsSpec, Tag("weights")]
    | Annotated[TrainSpec, Tag("train")]
    | Annotated[SearchSpec, Tag("search")]
    | Annotated[UpscaleSpec, Tag("upscale")]
    | Annotated[LearnSpec, Tag("learn")]
    | Annotated[EvaluateSpec, Tag("evaluate")]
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
    def upstream(self) -> list[str]:
        return list(dict.fromkeys(self.inputs.values()))
