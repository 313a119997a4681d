"""Fill in what an arm's rungs inherit, and check that the net can climb them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.arms import Arm, Rung
from resladder.experiment.loop import Loop
from resladder.experiment.settings import Experiment
from resladder.experiment.specs import Budget, RungSpec
from resladder.models.family import Growth


def resolve_rungs(experiment: Experiment, name: str) -> list[RungSpec]:
    """The arm's rungs. An automatic ladder has only its top one, with no length yet."""
    arm = experiment.arms[name]
    net = (arm.net or experiment.net).scaled(experiment.scale)
    augmentation = experiment.augmentation.overlaid(arm.augmentation)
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
                ramp=rung.ramp and rung.ramp.scaled(experiment.scale),
                augmentation=augmentation.overlaid(rung.augmentation).scaled(experiment.scale),
            )
            _check_sizes(spec)
            _check_solver(spec, experiment.loop)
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


def _check_sizes(rung: RungSpec) -> None:
    if rung.ramp and not rung.net.takes_any_size:
        raise BadInput("this net is built for one size, so it cannot ramp. Give it several rungs")
    if rung.stored_size > limits.RUNG_PIXELS:
        raise BadInput(f"it needs images of {rung.stored_size} px, over {limits.RUNG_PIXELS}")
    for size in {rung.size, *rung.sizes}:
        rung.net.check_size(size)
    for size in rung.ramp.batches.keys() - rung.sizes if rung.ramp else ():
        raise BadInput(f"ramp.batches: {size} is not one of the ramp's sizes, {rung.sizes}")


def _check_solver(rung: RungSpec, loop: Loop) -> None:
    solver, processes = rung.solver, loop.world_size
    if solver.optimizer == "levenberg-marquardt":
        if not rung.net.has_curvature:
            raise BadInput("levenberg-marquardt trains lenet alone")
        if loop.cuda_graph is True:
            raise BadInput(
                "levenberg-marquardt does not repeat the same step, so unset loop.cuda_graph"
            )
        if (
            solver.clip
            or solver.accumulate > 1
            or solver.depth_decay < 1
            or rung.augmentation.mixup
        ):
            raise BadInput("levenberg-marquardt takes no clip, accumulate, depth_decay or mixup")
    for batch in (solver.batch, *(rung.ramp.batches.values() if rung.ramp else ())):
        if batch % processes:
            raise BadInput(f"a batch of {batch} does not divide among {processes} processes")
