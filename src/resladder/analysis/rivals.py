"""A ladder's two rivals: training at its top size, and the best single size of any kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from resladder.analysis.arms import ArmRecords
from resladder.analysis.intervals import TAIL
from resladder.analysis.pricing import Time
from resladder.analysis.speedup import Measured, SpeedUp, speed_up
from resladder.analysis.uncertainty import Scores


def single_sizes(arms: Sequence[ArmRecords]) -> list[ArmRecords]:
    return [arm for arm in arms if arm.kind in ("scratch", "fixed") and arm.final_net]


def top_size(ladder: ArmRecords, arms: Sequence[ArmRecords]) -> list[ArmRecords]:
    return [arm for arm in single_sizes(arms) if arm.final_net == ladder.final_net]


@dataclass(frozen=True)
class Contest:
    """A ladder, and baselines whose times can be compared with its own."""

    ladder: ArmRecords
    baselines: Sequence[ArmRecords]
    tail: float = TAIL

    @classmethod
    def between(cls, ladder: ArmRecords, baselines: Sequence[ArmRecords]) -> Self | None:
        """None if there is nothing to compare, or only the clocks of different devices."""
        contest, arms = cls(ladder, baselines), [ladder, *baselines]
        devices = {device for arm in arms for device in arm.devices}
        is_scored = all(arm.scores for arm in arms)
        return (
            contest if baselines and is_scored and (contest.is_priced or len(devices) < 2) else None
        )

    @property
    def is_priced(self) -> bool:
        return all(arm.price for arm in (self.ladder, *self.baselines))

    @property
    def learned_nothing(self) -> bool:
        return not any(arm.is_above_chance for arm in (self.ladder, *self.baselines))

    def time(self, arm: ArmRecords) -> Time:
        return arm.price.time if arm.price and self.is_priced else arm.clock

    def speed_up(
        self,
        projected: tuple[int, int] | None = None,
        scores: Callable[[ArmRecords], Scores | None] = lambda arm: arm.scores,
    ) -> SpeedUp:
        def measured(arm: ArmRecords) -> Measured:
            scored = scores(arm)
            assert scored
            return Measured(arm.name, self.time(arm), scored)

        baselines = [measured(arm) for arm in self.baselines]
        found = speed_up(measured(self.ladder), baselines, self.tail, projected)
        if self.learned_nothing:
            return found.replace(low=None, high=None, answer="unclear")
        return found
