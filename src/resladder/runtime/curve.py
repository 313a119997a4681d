"""A train stage's scores as it goes, and the files that show them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from resladder.data.database import StoredDataset
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.experiment.specs import RungSpec
from resladder.runtime import files
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.scoring import accuracy, confidences, share, spaced_sample
from resladder.training.state import State

Point = Mapping[str, int | float]
POINTS = 5
_SCORED_SHARE = 0.03
"""The curve scores about this many images for each one that is trained on."""
_FEWEST_IMAGES, _MOST_IMAGES = 64, 1000


class Scorer:
    """Scores one rung on the dataset's `curve_split`, and says when a score is due."""

    def __init__(
        self, stored: StoredDataset, rung: RungSpec, every: int | None, device: Device
    ) -> None:
        self.rung, self.device, self.stored = rung, device, stored
        split = stored.description.curve_split
        if not stored.description.counts.get(split):
            raise BadInput("data: there are no images to score on. Set data.test_share above 0")
        self.examples = files.load_examples(stored, split, rung.size, device.torch)
        segments = rung.segments(stored.description.counts["train"])
        self._planned = sum(segment.steps * segment.batch for segment in segments)
        self._sample: Examples | None = None
        steps = sum(segment.steps for segment in segments)
        self.final_NK: Tensor | None = None
        """The finished rung's confidences, which later stages need not compute again."""
        self.every = every or (None if rung.seconds else -(-steps // POINTS))

    def mark(self, state: State) -> int:
        """A number that rises whenever a point of the curve is due."""
        return state.step // self.every if self.every else int(state.progress * POINTS)

    def leaves_listed_size(self, state: State) -> bool:
        """Whether the last step was the last at one of a ramp's listed, lower sizes."""
        if not (self.rung.ramp and self.rung.ramp.sizes) or state.size >= self.rung.size:
            return False
        if self.rung.seconds is None:
            ahead = [s.size for s in state.segments if s.end > state.progress + 1e-9]
        else:
            parts = self.rung.parts(self.stored.description.counts["train"])
            is_between = state.progress >= state.segments[-1].end - 1e-9
            ahead = [part.size for part in parts if part.end > state.progress or not is_between]
        return state.size not in ahead

    def top1(self, state: State, size: int, *, whole: bool) -> float:
        if whole and size == self.rung.size:
            self.final_NK = confidences(state.net, self.examples)
            logits_NK, labels_N = state.net.task.logits(self.final_NK), self.examples.labels_N
            if self.stored.description.curve_split == "val":
                state.net.take_on(state.net.task.tuned(logits_NK, labels_N))
            return share(state.net.task.is_right(logits_NK, labels_N))
        examples = self.examples if whole else self._sampled(state)
        return accuracy(state.net, examples, self.device, size)

    def _sampled(self, state: State) -> Examples:
        """A rung that follows the clock shows by its first point how many images it will see."""
        if self._sample is None:
            so_far = state.step * self.rung.solver.batch
            shown = so_far / state.progress if self.rung.seconds else self._planned
            allowed = max(round(_SCORED_SHARE * shown / (POINTS - 1)), _FEWEST_IMAGES)
            self._sample = spaced_sample(self.examples, min(allowed, _MOST_IMAGES))
        return self._sample


def write_curve(points: Sequence[Point], split: Split, folder: Path) -> None:
    from tensorboardX import SummaryWriter  # It takes a second, which only one process need spend.

    (folder / "curve.json").write_text(json.dumps({"format": 2, "split": split, "points": points}))
    with SummaryWriter(str(folder)) as events:
        for point in points:
            for name in ("loss", "top1", "seconds"):
                events.add_scalar(name, point[name], int(point["step"]))
