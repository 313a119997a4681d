"""Short trials of nets on a dataset. A search's decisions rest on what these measure."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median

import numpy as np
import torch
from torch import Tensor

from resladder.data.order import Integers, class_sample
from resladder.data.view import DatasetView
from resladder.errors import BadInput
from resladder.heads.extraction import Extractor, survives_bfloat16
from resladder.heads.features import Features, standardised
from resladder.heads.kernels import kernels_by_depth
from resladder.heads.kinship import find_kin
from resladder.models.classifier import PARTNER_DEPTHS, Classifier
from resladder.models.families import AnyNet
from resladder.models.family import Growth
from resladder.search.clock import Clock, image_multiplications
from resladder.search.entrants import USUAL_SAMPLE, Attempt, Entrant
from resladder.search.forecast import Forecast, power_of, worth
from resladder.search.ladder import Trainee, at_side, solver_for
from resladder.tasks import task_of
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.loop import fit
from resladder.training.scoring import apply
from resladder.training.state import State

_SAMPLE_RANGE = USUAL_SAMPLE, 512
"""The race's sample has an image for every two seconds of the budget, within these bounds."""
_CHECKED_IMAGES = 8
_SMALLEST_RUNG = 24
"""Below this a step is no quicker, since its fixed costs take over."""
_TOP_RUNG_GAIN = 0.75
"""The share of a low rung's errors that should be left at the top one's size."""
_MIRROR_ERRORS = 2.0
"""Mirroring is taken to change classes if it costs more than this many standard errors."""


@dataclass
class Trials:
    stored: DatasetView
    order: Integers
    """The training images, so that any first few are a fair sample."""
    keys: Integers
    """What each training image's features are cached by."""
    clock: Clock
    device: Device
    may_round: bool
    """The device offers bfloat16."""
    seed: int
    build: Callable[[AnyNet, int], Classifier]
    """Gives a net for a size, with its pretrained weights if it has any."""
    cache: Callable[[Extractor, Features], list[int]]
    """Keeps a sample's features, and says how many images' are known down to each depth."""
    report: Callable[[str], None]
    attempts: list[Attempt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.size = max(self.stored.description.sizes)
        self._task = task_of(self.stored.description)
        wanted = int(np.clip(self.clock.left / 2, *_SAMPLE_RANGE)) // 16 * 16
        self._sample = self.order[class_sample(self.stored.strata("train")[self.order], wanted)]
        self._kin_N: Tensor | None = None
        self._entrants: dict[AnyNet, Entrant] = {}
        self._samples: dict[AnyNet, Features] = {}
        self._shares: dict[str, list[float]] = {}
        self._bodies: dict[str, Classifier] = {}
        self._working: set[AnyNet] = set()

    def body(self, net: AnyNet) -> Classifier:
        """A pretrained net. Each is held at one resolution, since a copy may take half a GB."""
        if not self.holds(net):
            self._bodies.pop(net.title, None)
            self._bodies[net.title] = self.build(net, self.size).to(self.device.torch)
        return self._bodies[net.title]

    def holds(self, net: AnyNet) -> bool:
        return net.title in self._bodies and self._bodies[net.title].blueprint.net == net

    def frozen(self, net: AnyNet, seconds: float) -> Entrant | None:
        """Run a pretrained net over the sample, unless that would take longer than `seconds`."""
        if net in self._entrants:
            return self._entrants[net]
        started, clock = self.clock.now(), self.clock
        self.report(f"trying {net.title} at {net.view(self.size)}")
        body = self.body(net)
        checked_NCHW = self._images(self._sample[:_CHECKED_IMAGES], self.size)
        is_rounded = self.may_round and survives_bfloat16(body, checked_NCHW)
        extractor, parts, costs = Extractor(body, body.feature_depths, is_rounded), [], []
        images, before = self.stored.images("train", self.size), clock.now()
        for batch in extractor.batches(images, self._sample, self.keys):
            clock.spend(extractor.batch * image_multiplications(body))
            parts.append(batch)
            costs.append((clock.now() - before) / extractor.batch)
            before = clock.now()
            to_come = min(costs) * (len(self._sample) - sum(map(len, parts)))
            if seconds < np.inf and (clock.is_interrupted() or (costs[1:] and to_come > seconds)):
                return None
        rows = Features.join(parts)
        sample = rows.having(label=self.stored.labels("train")[self._sample], group=self._kin(rows))
        kernels = kernels_by_depth(sample, self._task)
        # The first batch is slow, and any may be held up.
        cost, loading = median(costs), min(self._loading_seconds(body), min(costs))
        if net.title not in self._shares:
            self._shares[net.title] = self._depth_shares(body, checked_NCHW)
        self._working.add(net)
        self._samples[net] = sample
        self._note(net, self.size, "frozen, on a sample", len(sample), kernels[-1].score, started)
        self._entrants[net] = Entrant(
            net=net,
            sample=len(sample),
            sample_classes=len(self._task.strata(sample.labels_N).unique()),
            kernels=kernels,
            widths=list(sample.widths),
            seconds=[loading + (cost - loading) * share for share in self._shares[net.title]],
            cached=self.cache(extractor, rows),
            bfloat16=is_rounded,
            loading=loading,
            weights=sum(weight.numel() for weight in body.parameters()),
        )
        return self._entrants[net]

    def paired(self, first: Entrant, second: Entrant) -> Entrant | None:
        """Two entrants as one, from the features that they have given. `second` is the partner."""
        if not (net := first.net.paired_with(second.net)):
            return None
        started, (own, others) = self.clock.now(), (self._samples[e.net] for e in (first, second))
        sample = own.beside(others, PARTNER_DEPTHS)
        kernels, added = kernels_by_depth(sample, self._task), len(sample.widths) - len(own.widths)
        self._note(net, self.size, "frozen, on a sample", len(sample), kernels[-1].score, started)
        return replace(
            first,
            net=net,
            kernels=kernels,
            widths=list(sample.widths),
            seconds=first.seconds + [first.seconds[-1] + second.seconds_as_partner] * added,
            partner_seconds=second.seconds_as_partner,
            cached=[0] * len(kernels),
        )

    def runs(self, net: AnyNet) -> bool:
        """Whether a frozen net can take its resolution."""
        if net not in self._working:
            with suppress(BadInput):
                body = self.body(net)
                Extractor(body, body.feature_depths)(self._images(self._sample[:1], self.size))
                self._working.add(net)
        return net in self._working

    def trainee(self, net: AnyNet, size: int, image_seconds: float | None = None) -> Trainee:
        """How a net would be trained. Its cost is measured, unless it is given."""
        body = self.build(net, size).to(self.device.torch)
        solver = solver_for(body, len(self.order))
        return Trainee(net, size, solver, image_seconds or self.cost(body), self._low_rung(body))

    def cost(self, body: Classifier, *, bfloat16: bool = False) -> float:
        """The seconds of an image's forward pass."""
        extractor, costs = Extractor(body.to(self.device.torch), body.feature_depths, bfloat16), []
        images_NCHW = self._images(np.resize(self.order, extractor.batch), body.blueprint.size)
        for _ in range(3):
            started = self.clock.now()
            extractor(images_NCHW)
            self.clock.spend(len(images_NCHW) * image_multiplications(body))
            costs.append((self.clock.now() - started) / len(images_NCHW))
        return median(costs)

    def train(self, trainee: Trainee, held: DatasetView, seconds: float) -> tuple[Forecast, bool]:
        """Train briefly on the lowest rung, unmirrored, and judge the net on `held`'s val split.

        Also tells whether the net does as well on mirrored images.
        """
        started, (net, size) = self.clock.now(), trainee.low or (trainee.net, trainee.size)
        brief = trainee._replace(net=net, size=size, low=None, flip=False)
        train, val = (
            Examples(
                held.images(split, size), torch.from_numpy(held.labels(split)).to(self.device.torch)
            )
            for split in ("train", "val")
        )
        (rung,) = brief.rungs(seconds, len(train), by_clock=True)
        state = State(self.build(net, size).to(self.device.torch))
        step = trainee.passes * rung.solver.batch * image_multiplications(state.net)
        losses = []
        for _ in fit(
            state, rung, train, self.device, self.seed, lambda: self.clock.now() - started
        ):
            self.clock.spend(step)
            losses.append(state.latest_loss)
            self.report(f"training {net.title} briefly, loss {state.loss:.3f}")
            if self.clock.is_interrupted():
                break
        body, task = state.net.eval(), self._task
        logits_NK, mirrored_NK = apply(body, val), apply(lambda batch: body(batch.flip(3)), val)
        right_N, mirrored_N = (
            task.is_right(each, val.labels_N) for each in (logits_NK, mirrored_NK)
        )
        lost, won = int((right_N & ~mirrored_N).sum()), int((mirrored_N & ~right_N).sum())
        score = task.score(logits_NK, val.labels_N)
        shown = max(1, state.step * rung.solver.batch)
        method = "fine-tuned briefly" if net.weights else "trained briefly from scratch"
        self._note(net, size, method, min(shown, len(train)), score, started)
        may_mirror = lost - won <= _MIRROR_ERRORS * (lost + won) ** 0.5
        error = (1 - score) * (_TOP_RUNG_GAIN if trainee.low else 1)
        return Forecast(error, worth(len(train), shown), power_of(losses, self.size)), may_mirror

    def _low_rung(self, top: Classifier) -> tuple[AnyNet, int] | None:
        """From the middle of the family's lower sizes up, the first that can be upscaled from."""
        net, size = top.blueprint.net, top.blueprint.size
        sides = net.lower_sizes(net.side(size))
        snug = dict.fromkeys(map(net.snug_side, sides[(len(sides) - 1) // 2 :]))
        for side in (side for side in snug if _SMALLEST_RUNG <= side < net.side(size)):
            low = at_side(net, side, self.size)
            with suppress(BadInput):
                low[0].check_size(low[1])
                small = self.build(*low)
                small.check_runs()
                top.cpu().grow_from(small, Growth())
                return low
        return None

    def _kin(self, rows: Features) -> Tensor:
        """By the first entrant's features, so that every entrant is judged on the same folds."""
        if self._kin_N is None:
            labels_N, groups_N = (
                torch.from_numpy(column("train")[self._sample])
                for column in (self.stored.strata, self.stored.groups)
            )
            names = self.stored.names("train")
            names = names and [names[row] for row in self._sample]
            self._kin_N = find_kin(
                standardised(rows.read(), rows.widths), labels_N, groups_N, names
            )
        return self._kin_N

    def _loading_seconds(self, body: Classifier) -> float:
        rows, started = self._sample[:_CHECKED_IMAGES], self.clock.now()
        body.prepare(self._images(rows, self.size).to(self.device.torch))
        return (self.clock.now() - started) / len(rows)

    def _depth_shares(self, body: Classifier, images_NCHW: Tensor) -> list[float]:
        """The cost of the layers down to each depth, as a share of that of all."""
        timings, depths = [], body.feature_depths
        loading = len(images_NCHW) * self._loading_seconds(body)
        for depth in range(1, depths + 1):
            started = self.clock.now()
            Extractor(body, depth)(images_NCHW)
            self.clock.spend(len(images_NCHW) * image_multiplications(body) * depth / depths)
            timings.append(max(self.clock.now() - started - loading, 1e-9))
        return [timing / max(timings) for timing in accumulate(timings, max)]

    def _images(self, rows: Integers, size: int) -> Tensor:
        images_NHWC = self.stored.images("train", size).take(rows.tolist())
        return torch.from_numpy(images_NHWC).permute(0, 3, 1, 2)

    def _note(
        self, net: AnyNet, size: int, method: str, images: int, score: float, started: float
    ) -> None:
        seconds = self.clock.now() - started
        self.attempts.append(
            Attempt(
                net=net.title,
                size=net.side(size),
                view=net.view(size),
                method=method,
                images=images,
                score=score,
                seconds=seconds,
            )
        )
