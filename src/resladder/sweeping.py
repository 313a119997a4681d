"""Running a sweep, here or on a cluster."""

from collections.abc import Callable, Sequence
from functools import partial

from resladder import api
from resladder.engines.launch import Target
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.sweep import Sweep
from resladder.runs.drafts import Draft
from resladder.runs.results import Results
from resladder.runs.sweep import SweepResults, run_sweep
from resladder.runtime.recorder import Observer
from resladder.store import Store


def sweep(
    experiment: Experiment,
    search: Sweep,
    name: str | None = None,
    *,
    store: api.Location | None = None,
    target: Target | None = None,
    observe: Observer = lambda _: None,
    say: Callable[[str], None] = lambda _: None,
) -> SweepResults:
    """Search an experiment's settings on the validation split. Call it again to resume."""
    opened = Store(store)
    execute = (
        partial(_side_by_side, opened, target, observe, say)
        if target
        else partial(_one_at_a_time, opened, observe)
    )
    return run_sweep(opened, experiment, search, name, execute, say)


def _one_at_a_time(store: Store, observe: Observer, drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        try:
            api.start(draft, store, None, observe)
        except BadInput:
            # A stage's failure is in its record, where the sweep reads it. Any other ends it.
            name = draft.run.name
            if not store.runs.find(name) or store.runs.state(name).status != "failed":
                raise


def _side_by_side(
    store: Store,
    target: Target,
    observe: Observer,
    say: Callable[[str], None],
    drafts: Sequence[Draft],
) -> None:
    """A run that is still on the cluster from before a restart is followed, not sent again."""
    started = []
    for draft in drafts:
        earlier = Results.read(store, draft.run.name) if store.runs.find(draft.run.name) else None
        is_active = earlier and earlier.status in ("pending", "running")
        if earlier and is_active and earlier.state.run.engine != "local":
            started.append(earlier)
        else:
            started.append(api.start(draft, store, target))
    for results in started:
        api.wait(results, token=target.token, observe=observe, say=say)
