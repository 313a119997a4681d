"""The timing stage: every arm's kinds of step, timed turn about on one device.

A machine's speed drifts, and a cluster's nodes differ. Steps priced at these costs show neither.
"""

from collections import Counter
from functools import cache

from resladder.data.database import StoredDataset
from resladder.experiment.costs import cost_key
from resladder.experiment.specs import TimingSpec
from resladder.runtime import files
from resladder.runtime.context import Context, Outcome
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.state import State
from resladder.training.timing import TimedSteps, time_in_turns

ROUNDS = 5
_SHARE = 0.01
"""The time spent on timing, as a share of the arms' training, if one step a turn allows that."""
_SHORTEST_TURN, _LONGEST_TURN = 0.01, 0.5
"""In seconds. A shorter turn would mostly measure the caches that the last one left cold."""


def run(spec: TimingSpec, context: Context) -> Outcome:
    device = Device.choose(spec.loop)
    stored = StoredDataset(context.locate("dataset"))

    @cache
    def examples(size: int) -> Examples:
        return files.load_examples(stored, "train", size, device.torch, spec.loop.memory_mb)

    timers: dict[str, TimedSteps] = {}
    for rung in spec.rungs:
        state: State | None = None  # One net serves all of a rung's sizes.
        for size in rung.sizes:
            if (key := cost_key(rung, size, spec.loop)) not in timers:
                context.progress(f"preparing {size} px")
                state = state or files.new_state(stored, rung.net, rung.size, seed=0)
                timers[key] = TimedSteps(state, rung, size, examples(rung.stored_size), device)

    context.progress(f"timing {len(timers)} kinds of step")
    planned = _planned_steps(spec, stored.description.counts["train"])
    training = sum(count * timers[key].estimate for key, count in planned.items())
    turn = min(max(_SHARE * training / (ROUNDS * len(timers)), _SHORTEST_TURN), _LONGEST_TURN)
    costs = {
        key: {"seconds": seconds, "flops": timers[key].flops()}
        for key, seconds in time_in_turns(timers, turn, ROUNDS).items()
    }
    return Outcome({"costs": costs}, device.describe())


def _planned_steps(spec: TimingSpec, images: int) -> Counter[str]:
    planned: Counter[str] = Counter()
    for rung in spec.rungs:
        for segment in rung.segments(images):
            planned[cost_key(rung, segment.size, spec.loop)] += segment.steps
    return planned
