"""Image sizes that change within a rung, and the runs of steps that follow from them."""

import random
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from resladder.errors import BadInput
from resladder.models.family import Family
from resladder.schema import Count, Model, Positive, Share, Size


class Part(NamedTuple):
    """A planned share of the images seen in training, all at one size."""

    size: int
    batch: int
    start: float = 0.0
    end: float = 1.0


class Segment(NamedTuple):
    """Consecutive steps at one size, which take training's progress from `start` to `end`."""

    size: int
    batch: int
    steps: int
    start: float = 0.0
    end: float = 1.0

    def progress(self, steps: float) -> float:
        return self.start + (self.end - self.start) * steps / self.steps


class Ramp(Model):
    """The sizes on the way to a rung's own. Give either `start` or `sizes`."""

    start: Size | None = None
    """The size moves from this one to the rung's, up or down."""
    until: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the rung after which the size is the rung's."""
    power: Positive = 1.0
    """Above 1, the size stays near `start` for longer."""
    jitter: Share = 0.0
    """Each size is drawn at random, within this share of the moving mean."""
    parts: Annotated[int, Field(gt=0, le=100_000)] = 32
    """How many times a size is chosen on the way."""
    unit: Count | None = None
    """Sizes differ from the rung's by a multiple of this. The default suits the net."""
    sizes: tuple[Size, ...] = ()
    """Every size in its turn, in any order."""
    shares: tuple[Positive, ...] = ()
    """The relative number of images at each of `sizes`. The default is the same for all."""
    batch_power: Annotated[float, Field(ge=0, le=2)] = 0.0
    """The batch is the solver's × (the rung's size ÷ size) to this power. 2 keeps its pixels."""
    batches: dict[Size, Count] = {}
    """The batch at particular sizes."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.start is None) == (not self.sizes):
            raise BadInput("give either start or sizes")
        if self.shares and len(self.shares) != len(self.sizes):
            raise BadInput("give one of the shares for each of the sizes")
        if self.sizes and (self.jitter or self.unit or self.power != 1):
            raise BadInput("jitter, unit and power go with start, not with sizes")
        return self

    def scaled(self, scale: float) -> Self:
        def times(size: int) -> int:
            return max(1, round(size * scale))

        return self.replace(
            start=self.start and times(self.start),
            unit=self.unit and times(self.unit),
            sizes=tuple(map(times, self.sizes)),
            batches={times(size): batch for size, batch in self.batches.items()},
        )

    def possible_sizes(self, top: int, net: Family | None = None) -> list[int]:
        """Every size that some seed may draw on the way to `top`, in rising order."""
        if self.start is None:
            return sorted(set(self.sizes))
        unit = self.unit or _default_unit(top, net)
        lowest = min(self.start, top) * (1 - self.jitter)
        units = range(round((lowest - top) / unit), round(max(0, self.start - top) / unit) + 1)
        return [size for count in units if (size := top + count * unit) > 0]

    def batch_at(self, size: int, top: int, batch: int) -> int:
        return self.batches.get(size) or max(2, round(batch * (top / size) ** self.batch_power))

    def plan(self, top: int, batch: int, seed: int, net: Family | None = None) -> list[Part]:
        sizes, shares = list(self.sizes), list(self.shares or [1.0] * len(self.sizes))
        if self.start is not None:
            draw, possible = random.Random(seed), self.possible_sizes(top, net)
            for index in range(self.parts):
                mean = self.start + (top - self.start) * (index / self.parts) ** self.power
                wanted = mean * draw.uniform(1 - self.jitter, 1 + self.jitter)
                sizes.append(min((abs(size - wanted), size) for size in possible)[1])
            sizes.append(top)
            shares = [self.until / self.parts] * self.parts + [1 - self.until]
        ends = list(accumulate(shares))
        parts: list[Part] = []
        for size, (start, end) in zip(sizes, pairwise([0, *ends]), strict=True):
            begins = parts.pop().start if parts and parts[-1].size == size else start / ends[-1]
            parts.append(Part(size, self.batch_at(size, top, batch), begins, end / ends[-1]))
        return parts


def divide(parts: Sequence[Part], *, steps: int | None = None, images: float = 0) -> list[Segment]:
    """Segments that take this many steps in all, or else show about this many images.

    A part that is too short for a step is left to the next. The last always gets one.
    """
    ends = list(accumulate((part.end - part.start) / part.batch for part in parts))
    total = steps or max(1, round(images * ends[-1]))
    segments: list[Segment] = []
    taken, start = 0, 0.0
    for part, end in zip(parts, ends, strict=True):
        reached = total if part is parts[-1] else min(total - 1, round(total * end / ends[-1]))
        if reached > taken:
            segments.append(Segment(part.size, part.batch, reached - taken, start, part.end))
            taken, start = reached, part.end
    return segments


def _default_unit(top: int, net: Family | None) -> int:
    """A round number, or the next that the net takes, such as a whole number of patches."""
    preferred = 16 if top >= 128 else 8 if top >= 48 else 4
    for unit in range(preferred, top):
        with suppress(BadInput):
            if net:
                net.check_size(top - unit)
            return unit
    return preferred
