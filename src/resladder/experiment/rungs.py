"""Fill in what an arm's rungs inherit, and check that the net can climb them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.arms import Arm, Rung
from resladder.experiment.settings import Experiment
from resladder.experiment.specs import Budget, RungSpec
from resladder.models.family import Growth


def resolve_rungs(experiment: Experiment, name: str) -> list[RungSpec]:
    """The arm's rungs. An automatic ladder has only its top one, with no length yet."""
    arm = experiment.arms[name]
    net = (arm.net or experiment.net).scaled(experiment.scale)
    resolved: list[RungSpec] = []
    for index, rung in enumerate(arm.rungs or [Rung(size=arm.size or 1, epochs=1)]):
        try:
            net = net.reshaped(rung.net_changes, is_first=index == 0)
            size = round(rung.size * experiment.scale)
            if not (resolved[-1].size if resolved else 0) < size <= limits.RUNG_PIXELS:
                raise BadInput(
                    f"scale makes it {size} px, which is not above the last rung and "
                    f"at most {limits.RUNG_PIXELS}"
                )
            spec = RungSpec(
                net=net,
                size=size,
                epochs=rung.epochs and rung.epochs * experiment.length,
                steps=rung.steps and max(1, round(rung.steps * experiment.length)),
                solver=experiment.solver.overlaid(arm.solver, rung.solver),
            )
            _check_trainable(spec, experiment.loop.processes)
        except BadInput as error:
            raise BadInput(f"arms.{name}.rungs.{index}: {error}") from None
        resolved.append(spec)
    if all(rung.solver.restart for rung in resolved):
        return resolved
    if any(rung.solver.restart for rung in resolved):
        raise BadInput(f"arms.{name}: solver.restart must be the same at every rung")
    if len({rung.steps is None for rung in resolved}) > 1:
        raise BadInput(f"arms.{name}: one schedule cannot span both epochs and steps")
    return share_schedule(resolved)


def share_schedule(rungs: Sequence[RungSpec]) -> list[RungSpec]:
    """Give each rung a part of one schedule, in proportion to the images that it sees."""
    ends = list(accumulate(r.epochs or (r.steps or 0) * r.solver.batch for r in rungs))
    spans = pairwise(round(end / ends[-1], 9) for end in [0, *ends])
    return [rung.replace(span=span) for rung, span in zip(rungs, spans, strict=True)]


def growths(arm: Arm) -> list[Growth]:
    return [Growth(init=rung.init, dense=rung.dense) for rung in arm.rungs[1:]]


def budget(arm: Arm, top: RungSpec, length: float) -> Budget | None:
    if arm.seconds is None:
        return None
    sizes = top.net.lower_sizes(top.size)
    return Budget(seconds=arm.seconds * length, sizes=tuple(sorted({*sizes, top.size})))


def cautions(name: str, arm: Arm, rungs: Sequence[RungSpec]) -> Iterator[str]:
    for (small, large), growth in zip(pairwise(rungs), growths(arm), strict=True):
        below: Any = small.net  # It is of the same family.
        for caution in large.net.cautions(below, small.size, large.size, growth):
            yield f"{name}, {small.size} to {large.size} px: {caution}"


def _check_trainable(rung: RungSpec, processes: int) -> None:
    rung.net.check_size(rung.size)
    if rung.solver.optimizer == "levenberg-marquardt" and not rung.net.has_curvature:
        raise BadInput("levenberg-marquardt trains lenet alone")
    if rung.solver.batch % processes:
        raise BadInput(
            f"a batch of {rung.solver.batch} does not divide among {processes} processes"
        )
