"""An experiment: the arms to compare on one dataset. Pure settings, with no I/O and no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from resladder.errors import BadInput
from resladder.experiment.arms import Arm, Batches
from resladder.experiment.augmentation import Augmentation
from resladder.experiment.cluster import Cluster
from resladder.experiment.data import Data
from resladder.experiment.loop import Loop
from resladder.experiment.solver import Solver
from resladder.models.families import Net
from resladder.schema import Model, Name, Positive, Seed

ArmName = Annotated[Name, Field(max_length=100)]


class Experiment(Model):
    format: int = 1
    name: Name = "experiment"
    data: Data = Data()
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0,)
    length: Positive = 1.0
    """Multiplies every training length."""
    scale: Positive = 1.0
    """Multiplies every size, and a residual stem's stride, to suit larger or smaller images."""
    net: Net = Field(default="net-3", validate_default=True)
    solver: Solver = Solver()
    augmentation: Augmentation = Augmentation()
    loop: Loop = Loop()
    batches: Batches = Batches()
    arms: Annotated[dict[ArmName, Arm], Field(min_length=1)]
    cluster: Cluster = Cluster()
    promote: Name | None = None
    """End by pointing this name at the run, unless its model is worse than the one there."""
    track: Literal["mlflow"] | None = None
    """Also log the run to the server that MLFLOW_TRACKING_URI names."""

    @field_validator("format")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != 1:
            raise BadInput(f"this release reads format 1, not {version}. Upgrade resladder")
        return version

    @field_validator("data", mode="before", json_schema_input_type=Data | str)
    @classmethod
    def _may_be_a_source(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data

    @field_validator("seeds")
    @classmethod
    def _are_distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise BadInput("a seed is listed twice")
        return seeds

    def written(self) -> dict[str, Any]:
        """Only what was set, since an unset field of an arm's solver means "inherit"."""
        return self.model_dump(mode="json", exclude_unset=True)
