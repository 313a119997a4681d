"""The train stage: one rung, or all the rungs of an automatic ladder."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import reduce
from typing import Any

from resladder.data.view import DatasetView
from resladder.errors import BadInput, Interrupted
from resladder.experiment.costs import cost_key
from resladder.experiment.specs import RetiredSpec, RungSpec, TrainSpec
from resladder.models.family import Growth
from resladder.runtime import files
from resladder.runtime.budget import Deadline, ctrl_c_noted, interruption
from resladder.runtime.checkpoint import Position, read_checkpoint, restore, write_checkpoint
from resladder.runtime.context import Context, Outcome
from resladder.runtime.curve import Scorer, write_curve
from resladder.signals import deferred_signals
from resladder.tasks import task_of
from resladder.training import ranks
from resladder.training.automatic import choose_rungs
from resladder.training.batches import Examples
from resladder.training.climbing import climb
from resladder.training.device import Device
from resladder.training.loop import timed
from resladder.training.state import State
from resladder.training.timing import TimedSteps

_PROGRESS_SECONDS = 0.5
_PROBED_STEPS = 2
_INSTANT = 1e-3
"""The seconds of a rung that has no time left. It still takes one step."""


def run(spec: TrainSpec | RetiredSpec, context: Context) -> Outcome:
    if isinstance(spec, RetiredSpec):
        raise BadInput("an earlier release ran this as one stage. Use `resladder train --repeat`")
    if spec.until is not None and spec.rung.seconds:
        seconds = min(spec.rung.seconds, Deadline(context, spec.until).left)
        spec = spec.replace(rung=spec.rung.replace(seconds=max(seconds, _INSTANT)))
    if spec.loop.world_size > 1:
        from resladder.runtime import distributed  # torch's launcher takes long to import.

        return distributed.launch(spec, context, train)
    return train(spec, context)


def train(spec: TrainSpec, context: Context) -> Outcome:
    """What each of the stage's processes does."""
    return _Training(spec, context).run()


class _Training:
    def __init__(self, spec: TrainSpec, context: Context) -> None:
        started = time.perf_counter()
        self.spec, self.context = spec, context
        self.device = Device.choose(spec.loop)
        self.stored = DatasetView(context.locate("dataset"), spec.holdout)
        self.is_cut_short = False
        self.position, self.state = self._resume_or_begin()
        self.state.setup_seconds += time.perf_counter() - started

    def run(self) -> Outcome:
        resumed_at, left = self.state.step, self.position.rungs[len(self.position.taken) :]
        for rung, self.state, steps in climb(  # noqa: B020
            self.state,
            left,
            [Growth()] * (len(left) - 1),
            untrained=self._untrained,
            examples=self._examples,
            device=self.device,
            seed=self.spec.seed,
        ):
            scorer = Scorer(self.stored, rung, self.spec.loop.test_every, self.device)
            self._follow(rung, steps, scorer)
        state, position, described = self.state, self.position, self.stored.description
        if ranks.rank() == 0:
            goes_on = position.rungs[-1].span[1] < 1
            files.save_state(state, self.context, with_slots=goes_on)
            assert scorer.final_NK is not None
            files.save_scores(scorer.final_NK, described.curve_split, self.context.out)
            write_curve(position.curve, described.curve_split, self.context.out)
            (self.context.out / "schedule.json").write_bytes(position.schedule().encode())
        steps_by_cost: Counter[str] = Counter()
        for rung, segments in zip(position.rungs, position.taken, strict=True):
            for segment in segments:
                steps_by_cost[cost_key(rung, segment.size, self.spec.loop)] += segment.steps
        shown = sum(part.steps * part.batch for rung in position.taken for part in rung)
        metrics: dict[str, Any] = {
            "top1": position.finished[-1]["top1"],
            "split": described.curve_split,
            "loss": state.loss,
            "images": min(shown, described.counts["train"]),
            "train_seconds": state.seconds,
            "setup_seconds": state.setup_seconds,
            "eval_seconds": position.eval_seconds,
            "rungs": sorted(position.finished, key=lambda summary: summary["size"]),
            "steps_by_cost": dict(steps_by_cost),
            "resumed_at_step": resumed_at,
            **interruption(self.is_cut_short),
        }
        device, world = (
            reduce(Device.taking, state.fast_paths or (), self.device),
            ranks.world_size(),
        )
        return Outcome(metrics, device.describe() + (f", {world} processes" if world > 1 else ""))

    def _resume_or_begin(self) -> tuple[Position, State]:
        if saved := read_checkpoint(self.context.store.storage, self.context.checkpoint):
            state = self._untrained(saved[0].rungs[len(saved[0].taken)])
            restore(state, *saved)
            return saved[0], state
        position = Position(rungs=tuple(self._rungs()))
        if "model" in self.context.inputs:
            state = files.input_state(self.context)
            state.net.take_on(task_of(self.stored.description))
        else:
            first = position.rungs[0]
            pretrained = files.pretrained_tensors(self.context, first.net)
            state = files.new_state(self.stored, first.net, first.size, self.spec.seed, pretrained)
        state.segments = list(self.spec.segments)
        return position, state

    def _rungs(self) -> list[RungSpec]:
        if self.spec.budget is None:
            return [self.spec.rung]
        costs = {}
        for rung in self.spec.candidates:
            state, examples = self._untrained(rung), self._examples(rung)
            for size in rung.sizes:
                timer = TimedSteps(state, rung, size, examples, self.device)
                costs[size] = min(timer.seconds(1) for _ in range(_PROBED_STEPS))
        agreed = dict(zip(costs, ranks.maximum(list(costs.values())), strict=True))
        return choose_rungs(self.spec.rung, agreed, self.spec.budget.seconds)

    def _follow(self, rung: RungSpec, steps: Iterator[int], scorer: Scorer) -> None:
        """Run a rung's training, with its scores, checkpoints and messages."""
        state, loop = self.state, self.spec.loop
        last, mark, first = state.step, scorer.mark(state), state.progress
        began = saved = shown = time.perf_counter()
        may_hurry = self.spec.holdout > 0 and ranks.world_size() == 1
        with deferred_signals() as signalled, ctrl_c_noted(enabled=may_hurry) as is_hurried:
            for step in steps:
                if is_hurried():
                    self._cut_short()
                    break
                now = time.perf_counter()
                if scorer.leaves_listed_size(state):
                    self._score(scorer, state.size, is_last=True)
                elif scorer.mark(state) > mark and state.progress < 1 - 1e-9:
                    self._score(scorer, min(state.size, rung.size), is_last=False)
                (stopping,) = ranks.maximum([signalled()])
                every = loop.checkpoint_every
                is_due = every and step // every > last // every
                if ranks.rank() == 0 and (
                    stopping or is_due or now - saved > loop.checkpoint_seconds
                ):
                    storage = self.context.store.storage
                    write_checkpoint(storage, self.context.checkpoint, self.position, state)
                    saved = time.perf_counter()
                if stopping:
                    ranks.barrier()  # No process may end before the first has saved.
                    raise Interrupted(f"stopped at {_place(state, rung)}, with a checkpoint")
                if now - shown > _PROGRESS_SECONDS:
                    left = _seconds_left(state, rung, (now - began) / (state.progress - first))
                    self.context.progress(
                        f"{_place(state, rung)}, loss {state.loss:.3f}, "
                        f"{timedelta(seconds=round(left))} left"
                    )
                    shown = now
                last, mark = step, scorer.mark(state)
        self._score(scorer, rung.size, is_last=True)
        self.position = self.position.replace(taken=(*self.position.taken, tuple(state.segments)))

    def _cut_short(self) -> None:
        """End the rung here, with a record of only the steps that were taken."""
        *whole, last = self.state.segments
        steps = self.state.step - sum(segment.steps for segment in whole)
        self.state.segments = [*whole, last._replace(steps=steps, end=last.progress(steps))]
        self.is_cut_short = True

    def _score(self, scorer: Scorer, size: int, *, is_last: bool) -> None:
        """Add a point to the curve. The last at a size is of the whole split, and is its score."""
        state, position = self.state, self.position
        with timed(self.device) as elapsed:
            top1 = scorer.top1(state, size, whole=is_last)
        step = state.step + sum(segment.steps for rung in position.taken for segment in rung)
        point = {"size": size, "step": step, "seconds": state.seconds, "loss": state.loss}
        steps = sum(segment.steps for segment in state.segments if segment.size == size)
        summaries = [{"size": size, "steps": steps, "top1": top1}] if is_last else []
        self.position = position.replace(
            curve=(*position.curve, point | {"top1": top1}),
            finished=(*position.finished, *summaries),
            eval_seconds=position.eval_seconds + elapsed(),
        )

    def _examples(self, rung: RungSpec) -> Examples:
        return files.load_examples(
            self.stored, "train", rung.stored_size, self.device.torch, self.spec.loop.memory_mb
        )

    def _untrained(self, rung: RungSpec) -> State:
        return files.new_state(self.stored, rung.net, rung.size, self.spec.seed)


def _place(state: State, rung: RungSpec) -> str:
    total = "" if rung.seconds else f" of {sum(segment.steps for segment in state.segments):,}"
    return f"step {state.step:,}{total}" + (f" at {state.size} px" if rung.ramp else "")


def _seconds_left(state: State, rung: RungSpec, seconds_for_all: float) -> float:
    if rung.seconds:
        return max(0.0, rung.seconds - state.seconds)
    return seconds_for_all * (1 - state.progress)
