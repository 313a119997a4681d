"""Which trials to start, which to stop, and which settings mattered.

Optuna's study is rebuilt from the sweep's record whenever it is needed, so the record is the only
state, and a sweep that is resumed makes the choices that it would have made anyway.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from resladder.errors import BadInput
from resladder.experiment.sweep import Dimension, Sweep
from resladder.store.sweeps import SweepTrial

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution

_RANDOM_TRIALS = 8
FEWEST_FOR_IMPORTANCE = 18
"""With fewer trials, a setting that has no effect often comes first by chance."""
_BEST_SHARE = 0.25
_DRAWS = 20


def propose(sweep: Sweep, earlier: Sequence[SweepTrial], count: int) -> list[SweepTrial]:
    """Up to `count` trials that are new. There are fewer if a small space is used up."""
    tried, new = [trial.settings for trial in earlier], list[SweepTrial]()
    with _study(sweep, earlier) as (study, distributions):
        from optuna.samplers import RandomSampler

        for draw in range(count * _DRAWS):
            if draw == 2 * count:  # The model keeps proposing what was tried.
                study.sampler = RandomSampler(seed=(sweep.seed + len(earlier)) % 2**32)
            drawn = study.ask(distributions).params
            settings = {path: _value(sweep.space[path], drawn[path]) for path in sweep.space}
            if settings not in tried:
                tried.append(settings)
                new.append(SweepTrial(number=len(tried), settings=settings))
            if len(new) == count:
                break
    return new


def judge(trials: Sequence[SweepTrial], rounds: int, reduction: float) -> list[SweepTrial]:
    """After a round, a trial goes on if it is among the best of all that have reached its rung.

    Ties go on, since trials that differ only at higher rungs score alike at this one.
    """

    def judged(trial: SweepTrial) -> SweepTrial:
        at = len(trial.scores) - 1
        if at + 1 == rounds:
            return trial.replace(status="finished")
        rivals = [t.scores[at] for t in trials if len(t.scores) > at and t.status != "failed"]
        better = sum(score > trial.scores[at] for score in rivals)
        goes_on = better < math.ceil(len(rivals) / reduction)
        return trial if goes_on else trial.replace(status="stopped")

    return [judged(trial) if trial.status == "climbing" else trial for trial in trials]


def ranked(trials: Sequence[SweepTrial]) -> list[SweepTrial]:
    """Best first: by the rung reached, and then by the scores from there down."""
    return sorted(trials, key=_merit, reverse=True)


def importance(sweep: Sweep, trials: Sequence[SweepTrial]) -> dict[str, float]:
    """Each setting's share in what sets the best quarter apart, by PED-ANOVA. Largest first."""
    ended = [trial for trial in trials if trial.status != "climbing"]
    if len(ended) < FEWEST_FOR_IMPORTANCE or len({_merit(trial) for trial in ended}) < 2:
        return {}
    with _study(sweep, ended) as (study, _):
        from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

        shares = get_param_importances(
            study, evaluator=PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
        )
    return {path: float(share) for path, share in shares.items()}


def best_quarter(trials: Sequence[SweepTrial]) -> list[SweepTrial]:
    scored = [trial for trial in ranked(trials) if trial.status != "failed"]
    return scored[: math.ceil(len(trials) * _BEST_SHARE)]


def _merit(trial: SweepTrial) -> tuple[float, ...]:
    return (0,) if trial.status == "failed" else (len(trial.scores), *reversed(trial.scores))


@contextmanager
def _study(
    sweep: Sweep, trials: Sequence[SweepTrial]
) -> Iterator[tuple["Study", dict[str, "BaseDistribution"]]]:
    """Scores at different rungs cannot be compared, so the study is told each trial's rank."""
    try:
        import optuna
    except ModuleNotFoundError:
        raise BadInput("a sweep needs Optuna. Run `pip install 'resladder[sweep]'`") from None
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS,
                seed=(sweep.seed * 100_003 + len(trials)) % 2**32,
                multivariate=True,
                constant_liar=True,  # Trials that run side by side should not crowd together.
            )
            study = optuna.create_study(direction="maximize", sampler=sampler)
            distributions = {path: _distribution(d) for path, d in sweep.space.items()}
            ranks = {merit: rank for rank, merit in enumerate(sorted(set(map(_merit, trials))))}
            for trial in trials:
                params = {path: _drawn(sweep.space[path], v) for path, v in trial.settings.items()}
                study.add_trial(
                    optuna.trial.create_trial(
                        params=params, distributions=distributions, value=ranks[_merit(trial)]
                    )
                )
            yield study, distributions
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(dimension: Dimension) -> "BaseDistribution":
    from optuna import distributions

    if dimension.choices:  # By position, since a choice may be a list or a mapping.
        return distributions.CategoricalDistribution(range(len(dimension.choices)))
    if dimension.whole:
        return distributions.IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


def _value(dimension: Dimension, drawn: Any) -> Any:
    """Numbers keep few digits, so that what is printed is exactly what was run."""
    if dimension.choices or dimension.whole:
        return dimension.choices[drawn] if dimension.choices else drawn
    digits = 3 + max(0, round(math.log10(abs(drawn) / (dimension.high - dimension.low) or 1)))
    return min(dimension.high, max(dimension.low, float(f"{drawn:.{digits}g}")))


def _drawn(dimension: Dimension, value: Any) -> Any:
    return dimension.choices.index(value) if dimension.choices else value
