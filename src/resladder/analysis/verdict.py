"""The sentence that a run's results come to."""

from collections.abc import Sequence

from resladder.analysis.arms import ArmRecords
from resladder.analysis.intervals import LEVEL
from resladder.analysis.result import ArmResult
from resladder.analysis.rivals import Contest
from resladder.analysis.speedup import Answer, SpeedUp

_OPENINGS: dict[Answer, str] = {
    "pays": "The ladder pays",
    "even": "The ladder breaks even",
    "loses": "The ladder does not pay",
    "unclear": "It is unclear whether the ladder pays",
}
_ENDINGS: dict[Answer, str] = {
    "pays": "it pays",
    "even": "it breaks even",
    "loses": "it does not pay",
    "unclear": "the answer is unclear",
}
_LEARNERS = {
    "sequential": "one net retrained on each batch",
    "scratch": "one net given all the data",
}


def accuracy(arm: ArmResult) -> str:
    """Top-1, with its standard deviation over the seeds in points."""
    if arm.top1 is None:
        return "–"
    spread = "" if arm.top1_spread is None else f" ± {100 * arm.top1_spread:.2f}"
    return f"{arm.top1:.2%}{spread}"


def of_ladder(arm: ArmResult, contest: Contest, arms: Sequence[ArmRecords]) -> str:
    seeds = "one seed" if arm.seeds == 1 else f"{arm.seeds} seeds"
    reaches = f"{arm.name} reaches {accuracy(arm)} {arm.split} top-1"
    if contest.learned_nothing:
        return (
            f"{_OPENINGS['unclear']}: {reaches} ({seeds}), and neither it nor a baseline can be "
            "told from chance."
        )
    sizes = {other.name: other.final_net[1] for other in arms if other.final_net}
    top, single = arm.speed_up, arm.speed_up_single
    first = top or single
    assert first
    is_qualified = top and single and top.answer == "pays" and single.answer != "pays"
    opening = _OPENINGS[first.answer] + (" against its top size" if is_qualified else "")
    seconds = (
        f"{contest.time(contest.ladder).mean:.1f} s{' of priced time' if first.priced else ''}"
    )
    sentences = [f"{opening}: {reaches} in {seconds} ({seeds})."]
    if top:
        sentences.append(f"Against {sizes[arm.name]} px alone, {_how_fast(top)}.")
    if single and single.rival:
        rival = f"the best single size ({single.rival}, {sizes[single.rival]} px)"
        ending = f"{_ENDINGS[single.answer]}: " if top else ""
        sentences.append(f"Against {rival}, {ending}{_how_fast(single)}.")
    return " ".join(sentences)


def _how_fast(found: SpeedUp) -> str:
    return f"it is {found}" if found.low or found.high else "the speed-up is undetermined"


def of_model(arm: ArmResult, records: ArmRecords) -> str:
    model = f"The model is {_described(records)}"
    if arm.top1 is None:
        return f"{model}. It has no figures, since there are no {arm.split} images."
    validated = arm.cross_validation or {}
    folds = _on(validated.get("images"), validated.get("groups"))
    if arm.mean_average_precision is not None:
        low, high = records.evaluations[0]["mean_average_precision_interval"]
        return (
            f"{model}. Its {arm.split} mean average precision is {arm.mean_average_precision:.1%} "
            f"({LEVEL:.0%} interval: {low:.1%} to {high:.1%}), micro F1 {arm.micro_f1:.1%}, macro "
            f"F1 {arm.macro_f1:.1%} and exact match {arm.measured_top1:.1%}"
            f"{_on(arm.test_images, arm.test_groups)}."
        )
    if ranking := validated.get("mean_average_precision"):
        return (
            f"{model}. Its cross-validated mean average precision is {ranking:.1%}, and exact "
            f"match {validated['top1']:.1%}{folds}."
        )
    figures = f"{arm.top1_from} top-1 is {arm.top1:.1%}"
    if arm.top1_interval:
        low, high = arm.top1_interval
        kind = "range" if arm.basis == "range" else f"{LEVEL:.0%} interval"
        figures += f" ({kind}: {low:.1%} to {high:.1%})"
    if arm.measured_top1 is None:
        return f"{model}. Its {figures}{folds}."
    if arm.basis != "test":
        model += f". Its {figures}, from the {arm.split} split and cross-validation"
        figures = f"{arm.split} top-1 alone is {arm.measured_top1:.1%}"
    if arm.balanced_accuracy is not None and arm.macro_f1 is not None:
        figures += (
            f", balanced accuracy {arm.balanced_accuracy:.1%} and macro F1 {arm.macro_f1:.1%}"
        )
    return f"{model}. Its {figures}{_on(arm.test_images, arm.test_groups)}."


def _on(images: int | None, groups: int | None) -> str:
    if not images:
        return ""
    return f", on {images:,} images" + (
        f" in {groups:,} groups" if groups and groups < images else ""
    )


def _described(arm: ArmRecords) -> str:
    if sentence := arm.latest("model"):
        return str(sentence)
    if arm.final_net is None:
        return f"that of the arm {arm.name}"
    net, size = arm.final_net
    return f"a net of the {net.family} family at {size} px"


def of_arms(default: ArmResult, arms: Sequence[ArmResult]) -> str:
    """For a run with no ladder to set against a baseline."""
    if default.top1 is None:
        return f"{default.name} has no figures, since there are no {default.split} images."
    reaches = f"reaches {accuracy(default)} {default.top1_from} top-1"
    if default.kind != "ensemble":
        return f"No speed-up is measured. The default arm, {default.name}, {reaches}."
    beside = "".join(
        f"; {_LEARNERS[arm.kind]} reaches {accuracy(arm)}" for arm in arms if arm.kind in _LEARNERS
    )
    count = len(default.after_batch)
    return (
        f"After {'one batch' if count == 1 else f'{count} batches'} the ensemble {reaches}{beside}."
    )
