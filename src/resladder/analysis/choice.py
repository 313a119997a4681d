"""Which arm a run ships, and which ladder its verdict is about. Neither reads the test split."""

from collections.abc import Sequence

from resladder.analysis.arms import ArmRecords
from resladder.analysis.result import ArmResult, SplitName
from resladder.analysis.rivals import Contest
from resladder.analysis.uncertainty import Scores


def choosing_split(arms: Sequence[ArmResult]) -> SplitName | None:
    """The split that choices may read, if there is one."""
    if arms and all(arm.val_top1 is not None for arm in arms):
        return "val"
    if arms and all(arm.split == "holdout" and arm.measured_top1 is not None for arm in arms):
        return "holdout"
    return None


def preferred(arms: Sequence[ArmResult]) -> list[ArmResult]:
    """The ensembles, or else the ladders, or else all the arms."""
    of_kind = ([arm for arm in arms if arm.kind == kind] for kind in ("ensemble", "ladder"))
    return next(filter(None, of_kind), list(arms))


def default_arm(arms: Sequence[ArmResult], split: SplitName | None) -> ArmResult:
    """An ensemble, or else the best on `split`. With no split, the first of `preferred`."""
    candidates = preferred(arms)
    if split is None:
        return candidates[0]
    if candidates[0].kind != "ensemble":
        candidates = [*candidates, *arms]  # A tie goes to a ladder.
    return max(
        candidates, key=lambda arm: (arm.val_top1 if split == "val" else arm.measured_top1) or 0
    )


def format_1_default_arm(arms: Sequence[ArmResult]) -> ArmResult:
    """A stored run keeps the model that it has been serving, though the test split chose it."""
    return max(preferred(arms), key=lambda arm: arm.top1 or 0)


def headline(contests: Sequence[Contest], split: SplitName | None) -> Contest:
    """The ladder with the greatest speed-up on `split`. With no split, the first."""
    if split is None or len(contests) == 1:
        return contests[0]

    def scores(arm: ArmRecords) -> Scores | None:
        return arm.val_scores if split == "val" else arm.scores

    def merit(contest: Contest) -> tuple[bool, float]:
        # A quick ladder that is worse than every baseline has a high bound, and no speed-up.
        found = contest.speed_up(scores=scores)
        return found.bound != "at most", found.factor

    return max(contests, key=merit)
