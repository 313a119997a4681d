"""The seeded batches that training draws."""

from collections.abc import Iterator
from itertools import tee
from typing import NamedTuple

import torch
from torch import Tensor

from resladder.errors import BadInput
from resladder.experiment.ramp import Segment
from resladder.experiment.specs import RungSpec
from resladder.tasks import Task
from resladder.training.augmentation import augment
from resladder.training.batches import Examples, derive_seed, seeded_generator, send

_ENDLESS = 10**9


class Cursor(NamedTuple):
    """How many examples of which epoch have been drawn."""

    epoch: int = 0
    offset: int = 0

    def after(self, steps: int, batch: int, examples: int) -> "Cursor":
        """An epoch ends when too few examples are left in it for a batch."""
        left = (examples - self.offset) // batch
        if steps <= left:
            return Cursor(self.epoch, self.offset + steps * batch)
        epochs, extra = divmod(steps - left - 1, examples // batch)
        return Cursor(self.epoch + 1 + epochs, (extra + 1) * batch)


def balanced_order(labels_N: Tensor, generator: torch.Generator) -> Tensor:
    """N indices in which the classes are equally common, and so are the examples of a class."""
    shuffled = torch.randperm(len(labels_N), generator=generator)
    by_class = shuffled[labels_N[shuffled].argsort(stable=True)]
    counts = labels_N.unique(return_counts=True)[1]
    turn = torch.randperm(len(labels_N), generator=generator)
    chosen = torch.randperm(len(counts), generator=generator)[turn % len(counts)]
    return by_class[(counts.cumsum(0) - counts)[chosen] + turn // len(counts) % counts[chosen]]


class Sampler:
    """One process's share of each step's batch.

    A batch is a function of the seed, the step and the batch sizes before it, so a resumed run
    needs no saved random state. So is dropout, since the step also seeds torch's own generator.
    """

    def __init__(
        self,
        examples: Examples,
        rung: RungSpec,
        task: Task,
        seed: int,
        rank: int = 0,
        world: int = 1,
    ) -> None:
        if len(examples) < 2 * world:
            raise BadInput(
                f"training needs at least {2 * world} images, and there are {len(examples)}"
            )
        self.examples, self.rung, self.task = examples, rung, task
        self.seed, self.rank, self.world = derive_seed(seed, rung.size), rank, world
        self._labels_N = examples.labels_N.cpu()
        flips = torch.rand(len(examples), generator=seeded_generator(self.seed, "flip"))
        self._mirrored_N = flips < 0.5
        self._order: dict[int, Tensor] = {}

    def after(self, cursor: Cursor, segment: Segment, steps: int) -> Cursor:
        return cursor.after(steps, self._batch(segment), len(self.examples))

    def batches(
        self, segment: Segment, cursor: Cursor, steps: range
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The inputs and targets of `steps`, the first of which starts at `cursor`."""
        batch, device = self._batch(segment), self.examples.labels_N.device
        augmentation = self.rung.augmentation_at(segment.size)
        ends = (self.after(cursor, segment, count + 1) for count in range(len(steps)))
        draws, ahead = tee(
            (epoch, self._epoch(epoch)[end - batch : end][self.rank :: self.world])
            for epoch, end in ends
        )
        loaded = self.examples.load(rows for _, rows in ahead)
        for step, (epoch, rows), inputs in zip(steps, draws, loaded, strict=True):
            step_seed = derive_seed(self.seed, step, self.rank)
            torch.default_generator.manual_seed(step_seed)
            if device.type == "cuda":
                torch.cuda.manual_seed(step_seed)
            labels = send(self._labels_N[rows], device)
            mirrored = self._mirrored_N[rows] ^ bool(epoch % 2)
            yield augment(inputs, labels, mirrored, augmentation, segment.size, self.task)

    def endless(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches at one size, for steps that are only measured."""
        segment = Segment(size, self.rung.batch_at(size), _ENDLESS)
        return self.batches(segment, Cursor(), range(_ENDLESS))

    def _batch(self, segment: Segment) -> int:
        return max(1, min(segment.batch, len(self.examples)) // self.world) * self.world

    def _epoch(self, epoch: int) -> Tensor:
        if epoch not in self._order:
            generator = seeded_generator(self.seed, "epoch", epoch)
            self._order = {
                epoch: balanced_order(self.task.strata(self._labels_N), generator)
                if self.rung.solver.balance
                else torch.randperm(len(self.examples), generator=generator)
            }
        return self._order[epoch]
