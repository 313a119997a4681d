"""A run's arms side by side, with the verdict on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from resladder.analysis import advice, choice, verdict
from resladder.analysis.arms import ArmRecords, finished_arms, report_spec
from resladder.analysis.intervals import TAIL
from resladder.analysis.result import ArmResult, SplitName
from resladder.analysis.rivals import Contest, single_sizes, top_size
from resladder.analysis.speedup import Answer
from resladder.experiment.specs import Trial
from resladder.schema import Model
from resladder.store.records import RunState, StageRecord


class Comparison(Model):
    arms: tuple[ArmResult, ...]
    verdict: str
    answer: Answer | None = None
    """None if nothing was compared."""
    notes: tuple[str, ...] = ()
    headline_arm: str | None = None
    """The ladder that `answer` is about."""
    default_arm: str | None = None
    """The arm whose model is used unless another is named."""
    chosen_on: SplitName | None = None
    """The split that chose `default_arm`. None if the order of the arms did."""

    @property
    def best(self) -> ArmResult | None:
        """The default arm."""
        return next((arm for arm in self.arms if arm.name == self.default_arm), None)


def trials_of(records: Mapping[str, StageRecord]) -> tuple[Trial, ...]:
    spec = report_spec(records)
    return spec.trials if spec else ()


def is_one_model(trials: Sequence[Trial]) -> bool:
    return len(trials) == 1 and trials[0].kind != "ensemble"


def compare(state: RunState) -> Comparison:
    """Trials with a stage that is unfinished or stale are left out."""
    arms = finished_arms(state.records)
    if not arms:
        return Comparison(arms=(), verdict="No arm has an up-to-date result.")
    results = {arm.name: arm.result() for arm in arms}
    split = choice.choosing_split(list(results.values()))

    ladders = [arm for arm in arms if arm.kind == "ladder"]
    # The best of several ladders is partly the luckiest, so each is allowed a share of the error.
    tail = TAIL / len(ladders) if split and ladders else TAIL
    top, single = _contests(ladders, arms, tail)
    for ladder in ladders:
        name = ladder.name
        results[name] = results[name].replace(
            baselines=tuple(arm.name for arm in top_size(ladder, arms)),
            speed_up=top[name].speed_up() if name in top else None,
            speed_up_single=single[name].speed_up() if name in single else None,
        )
    listed = list(results.values())

    is_format_1 = state.run.format == 1
    default = (
        choice.format_1_default_arm(listed) if is_format_1 else choice.default_arm(listed, split)
    )
    contests = list((top or single).values())
    headline = choice.headline(contests, split) if contests else None
    found = None
    if headline:
        ladder_result = results[headline.ladder.name]
        found = ladder_result.speed_up or ladder_result.speed_up_single
        sentence = verdict.of_ladder(ladder_result, headline, arms)
    elif is_one_model(trials_of(state.records)):
        sentence = verdict.of_model(default, arms[0])
    else:
        sentence = verdict.of_arms(default, listed)

    notes = list(advice.caveats(arms, listed, split, is_format_1=is_format_1))
    if headline and found and found.answer == "unclear":
        notes.insert(0, advice.what_would_settle(headline))
    notes += (note for arm in ladders if (note := advice.smaller_images(arm, results[arm.name])))
    return Comparison(
        arms=tuple(listed),
        verdict=sentence,
        answer=found.answer if found else None,
        notes=tuple(notes),
        headline_arm=headline.ladder.name if headline else None,
        default_arm=default.name,
        chosen_on=default.split if is_format_1 else split,
    )


def _contests(
    ladders: Sequence[ArmRecords], arms: Sequence[ArmRecords], tail: float
) -> tuple[dict[str, Contest], dict[str, Contest]]:
    """Each ladder against its top size, and against all single sizes if there are others."""
    top, single, singles = {}, {}, single_sizes(arms)
    for ladder in ladders:
        peers = top_size(ladder, arms)
        if contest := Contest.between(ladder, peers):
            top[ladder.name] = replace(contest, tail=tail)
        if len(singles) > len(peers) and (contest := Contest.between(ladder, singles)):
            single[ladder.name] = replace(contest, tail=tail)
    return top, single
