"""What a search settles on, and the specs of the stages that carry it out."""

from dataclasses import dataclass

from pydantic import NonNegativeInt

from resladder.experiment.ramp import Segment
from resladder.experiment.specs import (
    FeaturesSpec,
    HeadSpec,
    RungSpec,
    StageSpec,
    TrainSpec,
    UpscaleSpec,
)
from resladder.models.families import Net
from resladder.schema import Count, Model

LOW, UPSCALE, TOP = "train-low", "upscale", "train-top"
FROZEN = "frozen"
"""How the roles begin under which `head-tuned` takes the frozen net's features."""


def features_names(shards: int, *, tuned: bool) -> list[str]:
    stem = "features-tuned" if tuned else "features"
    return [f"{stem}-{shard}" for shard in range(shards)] if shards > 1 else [stem]


def head_name(*, tuned: bool) -> str:
    return "head-tuned" if tuned else "head"


class Choice(Model):
    """One model. With the seed and the data, this decides its weights."""

    net: Net
    depth: Count | None = None
    """The head reads the features of this many depths. The default is all."""
    images: Count | None = None
    """The head is fitted to this many training images. The default is all."""
    bfloat16: bool = False
    """The features are extracted in bfloat16. With a `lead`, only that net's are."""
    rungs: tuple[RungSpec, ...] = ()
    """The one or two rungs on which the net is trained first. With none, it stays as it is."""
    segments: tuple[tuple[Segment, ...], ...] = ()
    """The steps that the clock allowed at each rung, once they have been taken."""
    holdout: NonNegativeInt = 0
    """How many training images the net does not learn from, so that they can judge it."""
    lead: Net | None = None
    """A larger frozen net, whose features the head reads beside the trained net's."""

    @property
    def lead_alone(self) -> "Choice | None":
        """The frozen model that is made first, from the same images."""
        same = self.model_dump(include={"images", "bfloat16", "holdout"})
        return Choice(net=self.lead, **same) if self.lead else None


@dataclass(frozen=True)
class Route:
    """A choice, and how many seconds into the run its stages must end. None is no limit."""

    choice: Choice
    rungs_until: tuple[float, ...] = ()
    features_until: tuple[float, ...] = ()
    """One for each shard."""
    scores_last: bool = False
    """The test split is left to the finished model, whose cascade spares the larger net."""

    def specs(
        self, size: int, shards: int, seed: int, *, is_own_net: bool, is_only: bool
    ) -> dict[str, StageSpec]:
        """By the names under which the plan's stages ask for them.

        `is_own_net` is false if the run goes on from another's trained net. `is_only` says that no
        other route competes, so the test split may as well be read along with the rest.
        """
        choice, is_tuned = self.choice, bool(self.choice.rungs)
        reading = {
            "net": choice.net if is_own_net and not is_tuned else None,
            "size": choice.rungs[-1].size if is_tuned else size,
            **choice.model_dump(include={"depth", "images", "bfloat16", "holdout"}),
            "seed": seed,
        }
        specs = self._training_specs(seed)
        for shard, name in enumerate(features_names(shards, tuned=is_tuned)):
            until = self.features_until[shard] if self.features_until else None
            test = is_only and not self.scores_last
            own = {"shard": shard, "shards": shards, "test": test, "until": until}
            own |= {"bfloat16": False} if choice.lead else {}
            specs[name] = FeaturesSpec.model_validate(reading | own)
        recorded = {
            "choice": choice.model_dump(mode="json"),
            "lead": choice.lead,
            "is_lead_inherited": bool(choice.lead) and not is_own_net,
            "is_only": is_only,
        }
        return specs | {head_name(tuned=is_tuned): HeadSpec.model_validate(reading | recorded)}

    def _training_specs(self, seed: int) -> dict[str, StageSpec]:
        choice, specs = self.choice, dict[str, StageSpec]()
        names = (LOW, TOP)[2 - len(choice.rungs) :]
        for at, (name, rung) in enumerate(zip(names, choice.rungs, strict=True)):
            if at:
                specs[UPSCALE] = UpscaleSpec(
                    net=rung.net, size=rung.size, holdout=choice.holdout, seed=seed
                )
            specs[name] = TrainSpec(
                rung=rung,
                segments=choice.segments[at] if choice.segments else (),
                until=self.rungs_until[at] if self.rungs_until else None,
                holdout=choice.holdout,
                seed=seed,
            )
        return specs
