"""The notes beneath a verdict: what would settle it, what limits it, and what to do instead."""

from collections.abc import Iterator, Sequence

from resladder.analysis.arms import ArmRecords
from resladder.analysis.choice import preferred
from resladder.analysis.intervals import TAIL
from resladder.analysis.result import ArmResult, SplitName
from resladder.analysis.rivals import Contest, single_sizes
from resladder.analysis.speedup import EVEN
from resladder.analysis.uncertainty import difference_margin

AS_GOOD = 0.01
"""A lower rung within this much of the top one's accuracy counts as just as good."""
FEW_IMAGES = 400
"""On fewer test images, an accuracy's standard error can pass two and a half points."""
_SEEDS_TO_TRY = (3, 5, 10)
_IMAGES_TIMES_TO_TRY = (2, 4, 10)


def what_would_settle(contest: Contest) -> str:
    """The least addition to the experiment that would give an answer, if the means held."""
    ladder = contest.ladder
    assert ladder.scores
    if contest.learned_nothing:
        return (
            "To settle it, the arms must first be shown to learn: check the labels, train for "
            "longer, or score on more images."
        )
    seeds, own = len(ladder.trials), contest.time(ladder).mean
    times = [contest.time(arm).mean for arm in contest.baselines]
    more = [(count, 1) for count in _SEEDS_TO_TRY if count > seeds]
    more += [(max(seeds, count), n) for n in _IMAGES_TIMES_TO_TRY for count in _SEEDS_TO_TRY]
    enough = next((m for m in more if contest.speed_up(m).answer != "unclear"), None)

    steps, found = [], contest.speed_up()
    if found.bound or enough is None:
        if min(times) > own / EVEN and found.low is None and found.bound != "at least":
            steps.append(f"add a shorter baseline, of about {min(own, *times) / 2:.1f} s")
        elif max(times) < own * EVEN:
            steps.append(f"add a longer baseline, of about {2 * own:.1f} s")
    if enough is None and not steps:
        if not contest.is_priced:
            steps.append("run the experiment again, so that its steps are timed side by side")
        elif not any(own / EVEN <= time <= own * EVEN for time in times):
            steps.append(f"add a baseline that trains for as long as the ladder, {own:.1f} s")
        else:
            return (
                f"Not even {max(seeds, _SEEDS_TO_TRY[-1])} seeds and {_IMAGES_TIMES_TO_TRY[-1]} "
                "times the images would settle it: the arms are too close. To settle it, add a "
                f"much shorter baseline, or train {ladder.name} for less time, where accuracy "
                "still rises."
            )
    # What new baselines will show is unknown, so they come with the usual three seeds.
    count, images_times = enough if enough and not steps else (_SEEDS_TO_TRY[0], 1)
    if count > seeds:
        steps.append(f"run {count} seeds")
    if images_times > 1 and (images := ladder.evaluations[0].get("images")):
        steps.append(f"score on about {images_times * images:,} images")
    return f"To settle it, {' and '.join(steps)}."


def smaller_images(arm: ArmRecords, result: ArmResult) -> str | None:
    """Says so if a lower rung is as good as the top one. Advice never reads the test split."""
    rungs = arm.rung_scores
    if len(rungs) < 2 or result.rungs_split == "test" or not arm.learned_by_validation:
        return None
    *lower, top = rungs
    slack = {size: rungs[size].mean - rungs[top].mean + AS_GOOD for size in lower}
    close = [size for size in lower if slack[size] >= AS_GOOD / 2]
    tail = TAIL / len(lower)
    shown = [
        size for size in close if slack[size] > difference_margin(rungs[size], rungs[top], tail)
    ]
    if not close:
        return None
    size = (shown or close)[0]
    figures = f"{result.rungs_split} top-1 {rungs[size].mean:.2%} against {rungs[top].mean:.2%}"
    if shown:
        return (
            f"In {arm.name}, {size} px is as good as {top} px ({figures}): this net needs smaller "
            "images, not a ladder."
        )
    return (
        f"In {arm.name}, {size} px scores about as well as {top} px ({figures}), but on too few "
        "seeds or images to show that it is as good."
    )


def caveats(
    arms: Sequence[ArmRecords],
    results: Sequence[ArmResult],
    split: SplitName | None,
    *,
    is_format_1: bool,
) -> Iterator[str]:
    first = results[0]
    scores = arms[0].scores
    if len(results) > 1 and scores and scores.images and scores.images < FEW_IMAGES:
        related = "" if scores.groups_N is None else f" in {first.test_groups:,} group(s)"
        yield (
            f"With {first.test_images:,} {first.split} image(s){related}, a difference of under "
            f"{100 / scores.images**0.5:.0f} points may be chance."
        )
    if first.basis_note:
        yield first.basis_note
    if first.left_out:
        yield (
            f"{first.left_out:,} test image(s) are left out of the figures, since the model or an "
            "ancestor learned from them or from related images."
        )
    if first.split == "holdout":
        yield (
            "Holdout figures are from a slice of the training set (data.holdout), which choices "
            "may read. Unset it for figures on the test set."
        )
    if len(candidates := preferred(results)) > 1 and split is None:
        if is_format_1:
            yield "This run's default arm was chosen by its test score, which flatters that score."
        else:
            yield (
                f"With no validation split to choose by, the default arm is {candidates[0].name}, "
                "the first of its kind. Set data.val_share to choose the best."
            )
    devices = {device for arm in arms for device in arm.devices}
    if len(arms) > 1 and len(devices) > 1 and not all(arm.price for arm in arms):
        yield f"Times from different devices cannot be compared: {'; '.join(sorted(devices))}."
    for arm in results:
        if arm.kind == "ladder" and not arm.baselines and single_sizes(arms):
            yield (
                f"{arm.name} has no speed-up over its top size, since no baseline ends in its net "
                "at that size."
            )
        if arm.speed_up and arm.speed_up.bound and arm.speed_up.answer != "unclear":
            needed = "longer" if arm.speed_up.bound == "at least" else "shorter"
            yield f"The speed-up of {arm.name} is a bound. A {needed} baseline would give a figure."
