"""Fill in what an arm's rungs inherit, and check that the net can climb them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.arms import Arm, Growth, Rung
from resladder.experiment.nets import AnyNet, LeNet, ResNet, ThesisNet
from resladder.experiment.settings import Experiment
from resladder.experiment.specs import Budget, RungSpec


def resolve_rungs(experiment: Experiment, name: str) -> list[RungSpec]:
    """The arm's rungs. An automatic ladder has only its top one, with no length yet."""
    arm = experiment.arms[name]
    net = arm.net or experiment.net
    if isinstance(net, ResNet):
        net = net.replace(stride=max(1, round(net.stride * experiment.scale)))
    resolved: list[RungSpec] = []
    for index, rung in enumerate(arm.rungs or [Rung(size=arm.size or 1, epochs=1)]):
        try:
            net = _reshaped(net, rung, is_first=index == 0)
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
    if isinstance(top.net, ThesisNet):
        sizes = [top.size // factor for factor in (4, 2) if top.size % (factor * top.net.base) == 0]
    else:
        sizes = [size for eighths in (4, 5, 6) if (size := top.size * eighths // 32 * 4) >= 16]
    return Budget(seconds=arm.seconds * length, sizes=tuple(sorted({*sizes, top.size})))


def cautions(name: str, arm: Arm, rungs: Sequence[RungSpec]) -> Iterator[str]:
    for (small, large), growth in zip(pairwise(rungs), growths(arm), strict=True):
        if not isinstance(large.net, ThesisNet):
            continue
        step = f"{name}, {small.size} to {large.size} px"
        if not large.net.upscales_exactly(small.size, large.size):
            yield (
                f"{step}: this net cannot be upscaled exactly, so some predictions will change. "
                f"It is exact by a whole factor from a multiple of {large.net.base} px."
            )
        if growth.init == "zero" and large.net != small.net:
            yield f"{step}: filters that start at zero get no gradient and stay dead."


def _reshaped(net: AnyNet, rung: Rung, *, is_first: bool) -> AnyNet:
    if rung.filters is not None:
        if not isinstance(net, ThesisNet):
            raise BadInput("filters is a setting of thesis nets alone")
        _check_grows("filters", [conv.filters for conv in net.convs], rung.filters, is_first)
        convs = zip(net.convs, rung.filters, strict=True)
        net = net.replace(convs=tuple(conv.replace(filters=count) for conv, count in convs))
    if rung.width is not None or rung.depth is not None:
        if not isinstance(net, ResNet):
            raise BadInput("width and depth are settings of residual nets alone")
        width, depth = rung.width or net.width, rung.depth or net.depth
        _check_grows("width", [net.width], [width], is_first)
        _check_grows("depth", net.depth, depth, is_first)
        net = net.replace(width=width, depth=depth)
    return net


def _check_grows(field: str, old: Sequence[int], new: Sequence[int], is_first: bool) -> None:
    if len(new) != len(old):
        raise BadInput(f"{field} needs {len(old)} number(s) for this net, not {len(new)}")
    if not is_first and any(after < before for before, after in zip(old, new, strict=True)):
        raise BadInput(f"{field} cannot shrink from {list(old)} to {list(new)}")


def _check_trainable(rung: RungSpec, processes: int) -> None:
    if isinstance(rung.net, ThesisNet):
        rung.net.shapes(rung.size)
    if isinstance(rung.net, ResNet) and rung.size < 2 * rung.net.stride:
        raise BadInput(
            f"a stem of stride {rung.net.stride} needs at least {2 * rung.net.stride} px"
        )
    if isinstance(rung.net, LeNet) and rung.size not in (28, 32):
        raise BadInput("lenet takes 28 or 32 px")
    if rung.solver.optimizer == "levenberg-marquardt" and not isinstance(rung.net, LeNet):
        raise BadInput("levenberg-marquardt trains lenet alone")
    if rung.solver.batch % processes:
        raise BadInput(
            f"a batch of {rung.solver.batch} does not divide among {processes} processes"
        )
