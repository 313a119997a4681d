"""The train stage: one rung, or all the rungs of an automatic ladder."""

import json
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from tensorboardX import SummaryWriter

from resladder.data.database import StoredDataset
from resladder.errors import Interrupted
from resladder.experiment.data import Split
from resladder.experiment.specs import RungSpec, TrainSpec
from resladder.models.family import Growth
from resladder.signals import deferred_signals
from resladder.stages import distributed, files
from resladder.stages.checkpoint import Position, read_checkpoint, restore, write_checkpoint
from resladder.stages.context import Context, Outcome
from resladder.training.automatic import choose_rungs, step_seconds
from resladder.training.batches import Examples
from resladder.training.climbing import step_up
from resladder.training.device import Device
from resladder.training.loop import State, fit, timed
from resladder.training.scoring import scores, spaced_sample, top_k

_CURVE_POINTS = 5
_CURVE_IMAGES = 1000
_PROGRESS_SECONDS = 0.5


def run(spec: TrainSpec, context: Context) -> Outcome:
    if spec.loop.processes > 1 and not dist.is_initialized():
        return distributed.launch(spec, context)
    return _Training(spec, context).run()


class _Training:
    def __init__(self, spec: TrainSpec, context: Context) -> None:
        self.started = time.perf_counter()
        self.spec, self.context = spec, context
        self.device = Device.choose(spec.loop)
        self.stored = StoredDataset(context.locate("dataset"))
        self.is_leader = not dist.is_initialized() or dist.get_rank() == 0
        self.position, self.state = self._resume_or_begin()

    def run(self) -> Outcome:
        resumed_at = self.state.step
        while len(self.position.finished) < len(self.position.rungs):
            rung = self.position.rungs[len(self.position.finished)]
            train = self._examples("train", rung.size)
            if self.state.net.blueprint.size != rung.size:
                self._step_up(rung, train)
            self.state.setup_seconds += time.perf_counter() - self.started
            self._train(rung, train, self._examples("test", rung.size))
            self.started = time.perf_counter()
        if self.is_leader:
            self._write()
        metrics: dict[str, Any] = {
            "top1": self.position.finished[-1]["top1"],
            "loss": self.state.loss,
            "train_seconds": self.state.seconds,
            "setup_seconds": self.state.setup_seconds,
            "eval_seconds": self.position.eval_seconds,
            "rungs": self.position.finished,
            "resumed_at_step": resumed_at,
        }
        processes = f", {self.spec.loop.processes} processes" if dist.is_initialized() else ""
        return Outcome(metrics, self.device.describe() + processes)

    def _resume_or_begin(self) -> tuple[Position, State]:
        if saved := read_checkpoint(self.context.store.storage, self.context.checkpoint):
            state = self._new_state(saved[0].rungs[len(saved[0].finished)])
            restore(state, *saved)
            return saved[0], state
        position = Position(rungs=tuple(self._rungs()))
        if "model" not in self.context.inputs:
            return position, self._new_state(position.rungs[0])
        state = files.load_state(self.context.locate("model"))
        if self.spec.rung.solver.restart:
            state.momentum = {}
        return position, state

    def _rungs(self) -> list[RungSpec]:
        top, budget = self.spec.rung, self.spec.budget
        if budget is None:
            return [top]
        costs = []
        for rung in (top.replace(size=size) for size in budget.sizes):
            train = self._examples("train", rung.size)
            costs.append(step_seconds(self._new_state(rung).net, rung, train, self.device))
        measured = dict(zip(budget.sizes, self._greatest(costs), strict=True))
        return choose_rungs(top, measured, budget.seconds)

    def _step_up(self, rung: RungSpec, train: Examples) -> None:
        below = self.state
        with timed(self.device) as elapsed:
            self.state = step_up(below, self._new_state(rung), Growth(), train)
        self.state.seconds = below.seconds + elapsed()
        self.state.setup_seconds = below.setup_seconds - elapsed()

    def _train(self, rung: RungSpec, train: Examples, test: Examples) -> None:
        state, loop = self.state, self.spec.loop
        steps = rung.step_count(len(train))
        test_every = loop.test_every or -(-steps // _CURVE_POINTS)
        sample = spaced_sample(test, _CURVE_IMAGES)
        first = last = state.step
        began = saved = shown = time.perf_counter()

        def passed(every: int | None) -> bool:
            return every is not None and state.step // every > last // every

        with deferred_signals() as signalled:
            for step in fit(state, rung, train, self.device, self.spec.seed):
                now = time.perf_counter()
                if passed(test_every) and step < steps:
                    self._test(rung, sample)
                (stopping,) = self._greatest([signalled()])
                is_due = passed(loop.checkpoint_every) or now - saved > loop.checkpoint_seconds
                if (stopping or is_due) and self.is_leader:
                    write_checkpoint(
                        self.context.store.storage, self.context.checkpoint, self.position, state
                    )
                    saved = time.perf_counter()
                if stopping:
                    self._greatest([0])  # No process may end before the leader has saved.
                    raise Interrupted(f"stopped at step {step} of {steps}, with a checkpoint")
                if now - shown > _PROGRESS_SECONDS:
                    left = timedelta(seconds=round((now - began) / (step - first) * (steps - step)))
                    self.context.progress(
                        f"step {step:,} of {steps:,}, loss {state.loss:.3f}, {left} left"
                    )
                    shown = now
                last = step
        summary = {"size": rung.size, "steps": steps, "top1": self._test(rung, test)}
        self.position = self.position.replace(finished=(*self.position.finished, summary))

    def _test(self, rung: RungSpec, test: Examples) -> float:
        state, position = self.state, self.position
        with timed(self.device) as elapsed:
            top1 = top_k(scores(state.net, test), test.labels_N)
        step = state.step + sum(done["steps"] for done in position.finished)
        point = {
            "size": rung.size,
            "step": step,
            "seconds": state.seconds,
            "loss": state.loss,
            "top1": top1,
        }
        self.position = position.replace(
            curve=(*position.curve, point), eval_seconds=position.eval_seconds + elapsed()
        )
        return top1

    def _write(self) -> None:
        out, rung = self.context.out, self.position.rungs[-1]
        files.save_state(self.state, self.stored.description, out, with_momentum=rung.span[1] < 1)
        (out / "curve.json").write_text(json.dumps({"format": 1, "points": self.position.curve}))
        with SummaryWriter(str(out)) as events:
            for point in self.position.curve:
                for name in ("loss", "top1", "seconds"):
                    events.add_scalar(name, point[name], int(point["step"]))

    def _examples(self, split: Split, size: int) -> Examples:
        memory_mb = self.spec.loop.memory_mb if split == "train" else 0
        return files.load_examples(self.stored, split, size, self.device.torch, memory_mb)

    def _new_state(self, rung: RungSpec) -> State:
        return files.new_state(self.stored, rung.net, rung.size, self.spec.seed)

    def _greatest(self, values: list[float]) -> list[float]:
        """Each value's maximum over the processes, so that they all decide alike."""
        if not dist.is_initialized():
            return values
        shared = torch.tensor(values, dtype=torch.float32, device=self.device.torch)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return shared.tolist()
