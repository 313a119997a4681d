"""Each arm's figures, from the records of its stages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev

from resladder.analysis.speedup import Point, SpeedUp, speed_up
from resladder.experiment.specs import ArmKind, LearnSpec, ReportSpec, TrainSpec, Trial
from resladder.schema import Model
from resladder.store.records import StageRecord

AS_GOOD = 0.005
"""A lower rung within this much of the top one's accuracy counts as just as good."""
FEW_IMAGES = 400
"""On fewer test images, an accuracy's standard error can pass two and a half points."""


class ArmResult(Model):
    """Figures are means over the seeds, and a spread is their standard deviation."""

    name: str
    kind: ArmKind
    top1: float
    top5: float
    train_seconds: float
    """All its training and upscaling."""
    setup_seconds: float
    """Loading, compiling and warming up."""
    eval_seconds: float
    top1_spread: float | None
    seeds: int
    test_images: int | None = None
    rungs: dict[int, float]
    """Top-1 at the end of each rung, by size."""
    after_batch: tuple[float, ...] = ()
    forgetting: float | None = None
    devices: tuple[str, ...]
    baselines: tuple[str, ...] = ()
    """The scratch arms that end in the same net at the same size."""
    speed_up: SpeedUp | None = None


class Comparison(Model):
    arms: tuple[ArmResult, ...]
    verdict: str
    notes: tuple[str, ...]

    @property
    def best(self) -> ArmResult | None:
        """The ensemble, else the most accurate ladder, else the most accurate arm."""
        rank = {"ensemble": 2, "ladder": 1}
        return max(self.arms, key=lambda arm: (rank.get(arm.kind, 0), arm.top1), default=None)


def trials_of(records: Mapping[str, StageRecord]) -> tuple[Trial, ...]:
    specs = (record.stage.spec for record in records.values())
    return next((spec.trials for spec in specs if isinstance(spec, ReportSpec)), ())


def compare(trials: Sequence[Trial], records: Mapping[str, StageRecord]) -> Comparison:
    """Trials with a stage that is unfinished or stale are left out."""
    by_arm: dict[str, list[list[StageRecord]]] = defaultdict(list)
    kinds = {trial.arm: trial.kind for trial in trials}
    for trial in trials:
        if all(name in records and records[name].is_current for name in trial.stages):
            by_arm[trial.arm].append([records[name] for name in trial.stages])
    arms = {name: _result(name, kinds[name], seeds) for name, seeds in by_arm.items()}

    for name, ladder in arms.items():
        if ladder.kind != "ladder":
            continue
        final = _final_net(by_arm[name][0])
        peers = [
            a
            for a in arms.values()
            if a.kind == "scratch" and _final_net(by_arm[a.name][0]) == final
        ]
        arms[name] = ladder = ladder.replace(baselines=tuple(peer.name for peer in peers))
        if peers and len({device for arm in [ladder, *peers] for device in arm.devices}) == 1:
            baselines = [Point(peer.train_seconds, peer.top1) for peer in peers]
            each = [speed_up(_point(seed), baselines) for seed in by_arm[name]]
            spread = None if any(s.bound for s in each) else _spread([s.factor for s in each])
            overall = speed_up(Point(ladder.train_seconds, ladder.top1), baselines)
            arms[name] = ladder.replace(speed_up=overall.replace(spread=spread))
    results = tuple(arms.values())
    return Comparison(arms=results, verdict=_verdict(results), notes=tuple(_notes(results)))


def _total(stages: Sequence[StageRecord], metric: str) -> float:
    return float(sum(record.metrics.get(metric, 0) for record in stages))


def _point(stages: Sequence[StageRecord]) -> Point:
    return Point(_total(stages, "train_seconds"), stages[-1].metrics["top1"])


def _spread(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def _final_net(stages: Sequence[StageRecord]) -> object:
    spec = stages[-2].stage.spec
    return (spec.rung.net, spec.rung.size) if isinstance(spec, TrainSpec) else None


def _result(name: str, kind: ArmKind, seeds: Sequence[Sequence[StageRecord]]) -> ArmResult:
    evaluations = [stages[-1].metrics for stages in seeds]
    records = [record for stages in seeds for record in stages]
    rungs = defaultdict(list)
    for record in records:
        for rung in record.metrics.get("rungs", ()):
            rungs[rung["size"]].append(rung["top1"])
    forgetting = [e["forgetting"] for e in evaluations if e.get("forgetting") is not None]
    trained = (r for r in records if isinstance(r.stage.spec, TrainSpec | LearnSpec))
    return ArmResult(
        name=name,
        kind=kind,
        top1=fmean(e["top1"] for e in evaluations),
        top5=fmean(e["top5"] for e in evaluations),
        train_seconds=_total(records, "train_seconds") / len(seeds),
        setup_seconds=_total(records, "setup_seconds") / len(seeds),
        eval_seconds=_total(records, "eval_seconds") / len(seeds),
        top1_spread=_spread([e["top1"] for e in evaluations]),
        seeds=len(seeds),
        test_images=evaluations[0].get("images"),
        rungs={size: fmean(scores) for size, scores in sorted(rungs.items())},
        after_batch=tuple(
            map(fmean, zip(*(e.get("after_batch", ()) for e in evaluations), strict=True))
        ),
        forgetting=fmean(forgetting) if forgetting else None,
        devices=tuple(sorted({record.device or "" for record in trained})),
    )


def accuracy(arm: ArmResult) -> str:
    spread = "" if arm.top1_spread is None else f" ± {100 * arm.top1_spread:.2f}"
    return f"{arm.top1:.2%}{spread}"


def _verdict(arms: Sequence[ArmResult]) -> str:
    if not arms:
        return "No arm has an up-to-date result."
    if ensemble := next((arm for arm in arms if arm.kind == "ensemble"), None):
        rivals = {
            "sequential": "one net retrained on each batch",
            "scratch": "one net given all the data",
        }
        beside = "".join(
            f"; {rivals[a.kind]} reaches {accuracy(a)}" for a in arms if a.kind in rivals
        )
        count = len(ensemble.after_batch)
        batches = "one batch" if count == 1 else f"{count} batches"
        return f"After {batches} the ensemble reaches {accuracy(ensemble)}{beside}."
    measured = [(arm.speed_up, arm) for arm in arms if arm.speed_up]
    if not measured:
        best = max(arms, key=lambda arm: arm.top1)
        return (
            f"No speed-up is measured. The most accurate arm is {best.name}, at {accuracy(best)}."
        )

    def answer(gain: SpeedUp) -> tuple[int, str]:
        margin = max(gain.spread or 0, 0.05)
        if gain.factor - margin > 1 and gain.bound != "at most":
            return 2, "The ladder pays"
        if gain.factor + margin < 1 and gain.bound != "at least":
            return 0, "The ladder does not pay"
        if gain.bound:
            return 1, "The baselines do not settle whether the ladder pays"
        return 1, "The ladder breaks even"

    gain, arm = max(measured, key=lambda pair: (answer(pair[0])[0], pair[0].factor))
    seeds = "one seed" if arm.seeds == 1 else f"{arm.seeds} seeds"
    return (
        f"{answer(gain)[1]}: {arm.name} reaches {accuracy(arm)} in {arm.train_seconds:.1f} s, "
        f"a speed-up of {gain} over training from scratch ({seeds})."
    )


def _notes(arms: Sequence[ArmResult]) -> Iterator[str]:
    if arms and (images := arms[0].test_images) and images < FEW_IMAGES:
        yield (
            f"With {images} test image(s), a difference of under {100 / images**0.5:.0f} points "
            "may be chance."
        )
    if len(devices := {device for arm in arms for device in arm.devices}) > 1:
        yield f"Times from different devices cannot be compared: {'; '.join(sorted(devices))}."
    for arm in (arm for arm in arms if arm.kind == "ladder"):
        if not arm.baselines and any(other.kind == "scratch" for other in arms):
            yield f"{arm.name} has no speed-up, since no baseline ends in its net at its size."
        if arm.speed_up and arm.speed_up.bound:
            needed = "longer" if arm.speed_up.bound == "at least" else "shorter"
            yield f"The speed-up of {arm.name} is a bound. A {needed} baseline would give a figure."
        *lower, top = arm.rungs
        as_good = (size for size in lower if arm.rungs[size] >= arm.rungs[top] - AS_GOOD)
        if size := next(as_good, None):
            yield (
                f"In {arm.name}, {size} px is as good as {top} px ({arm.rungs[size]:.2%} against "
                f"{arm.rungs[top]:.2%}): this net needs smaller images, not a ladder."
            )
