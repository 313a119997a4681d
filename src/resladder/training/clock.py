"""Fitting a plan of sizes into a time budget, by watching the clock as training goes."""

from collections.abc import Sequence

from resladder.experiment.ramp import Part, Segment

_SLICE = 0.04
"""The share of the budget that a segment may take before the clock is read again."""
_PROBES = 2
"""Single steps that come first, to measure the cost. The first of all is slow."""
_PROBE_PROGRESS = 1e-3
_COST_POWER = 1.5
"""An unmeasured size is taken to cost this power of its side. Fixed costs keep it under 2."""


class Pacer:
    """Gives segments that end at the deadline, with the images shared out as `parts` plan."""

    def __init__(self, parts: Sequence[Part], deadline: float) -> None:
        self.parts, self.deadline = parts, deadline
        self._image_seconds: dict[int, float] = {}
        self._given: list[tuple[Segment, float]] = []

    def next_segment(self, progress: float, now: float) -> Segment:
        """The steps to take next, given that the last segment has just ended."""
        if self._given:
            last, began = self._given[-1]
            self._image_seconds[last.size] = max(now - began, 1e-9) / (last.steps * last.batch)
        segment = self._plan(progress, now)
        self._given.append((segment, now))
        return segment

    def _plan(self, progress: float, now: float) -> Segment:
        ahead = [part for part in self.parts if part.end > progress]
        part, final, left = ahead[0], self.parts[-1], self.deadline - now
        closing = Segment(final.size, final.batch, 1, progress, 1.0)
        if left <= 0:
            return closing
        if len(self._given) < _PROBES:
            end = progress + _PROBE_PROGRESS * (1 - progress)
            return Segment(part.size, part.batch, 1, progress, end)
        if left < 1.5 * final.batch * self._cost(final.size):
            return closing
        seconds = sum((p.end - max(p.start, progress)) * self._cost(p.size) for p in ahead)
        progress_a_step = part.batch * seconds / left
        allowed = _SLICE * (self.deadline - self._given[0][1])
        steps = min(
            (part.end - progress) / progress_a_step, allowed / (part.batch * self._cost(part.size))
        )
        count = max(1, round(steps))
        end = progress + count * progress_a_step
        if end + progress_a_step / 2 >= 1:
            return closing._replace(steps=count if part.size == final.size else 1)
        return Segment(part.size, part.batch, count, progress, end)

    def _cost(self, size: int) -> float:
        nearest = min(self._image_seconds, key=lambda known: abs(known - size))
        return float(self._image_seconds[nearest] * (size / nearest) ** _COST_POWER)
