"""A new run, from its draft to its record in the store."""

import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from socket import gethostname

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.bounds import check_numbers
from resladder.experiment.factories import factories_in, folders_of, search_also
from resladder.experiment.plan import make_plan
from resladder.schema import check_name
from resladder.scratch import is_in_use
from resladder.store import Store
from resladder.store.records import HEARTBEAT_SECONDS, Run, RunState, StageRecord, now

_STEM = 40


@dataclass(frozen=True)
class Draft:
    """A run that is not in the store yet, with the records that it takes over from its parent."""

    run: Run
    inherited: list[StageRecord] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def record(self, store: Store) -> Run:
        """Write it to the store, in place of any run of that name that did not succeed."""
        run = self.run
        if run.name.startswith("@"):
            raise BadInput(f"{run.name!r} cannot be a run's name, since @ marks a promoted one")
        try:
            store.runs.create(run)
        except FileExistsError:
            run = _take_over(store, run)
        for record in self.inherited:
            store.runs.write_stage(run.name, record)
        return run


def _take_over(store: Store, run: Run) -> Run:
    """Record a run under a name that is taken, unless the earlier run succeeded or is alive."""
    if store.runs.find(run.name) is None:
        time.sleep(1)  # Its file is empty: it is being written, or its writer was killed.
    old = store.runs.find(run.name)
    taken = BadInput(f"{run.name!r} is still running. Cancel it, or choose another --name")
    if old:
        earlier = store.runs.state(run.name)
        if earlier.status == "succeeded":
            raise BadInput(f"a run named {run.name!r} exists. Choose another --name")
        if run.name in store.names.targets().values():
            raise BadInput(f"a name points at the run {run.name!r}. Choose another --name")
        if _is_alive(store, earlier, run):
            raise taken
        run = _in_place_of(old, run)
    try:
        store.runs.restart(run, old)
    except FileExistsError:
        raise taken from None
    return run


def _is_alive(store: Store, earlier: RunState, run: Run) -> bool:
    """A local run that was just killed still reads as running, and must be free to resume."""
    old = earlier.run
    if old.owner and old.owner[0] == gethostname():
        return is_in_use(Path(old.owner[1]))
    if earlier.status not in ("pending", "running"):
        return False
    if not old.owner:
        return old.engine != "local" or old.stages != run.stages
    # Only its heartbeat can show that a run on another machine is alive.
    for _ in range(3 * HEARTBEAT_SECONDS):
        time.sleep(1)
        if _written(store.runs.state(old.name)) != _written(earlier):
            return True
    return False


def _written(state: RunState) -> list[StageRecord]:
    return [record for record in state.records.values() if record.status != "pending"]


def _in_place_of(old: Run, run: Run) -> Run:
    if run.parent == run.name:
        return run.replace(parent=old.parent)
    # With the same id, forced stages find the artifacts and checkpoints that they had made.
    is_same = (old.stages, old.forced, old.parent) == (run.stages, run.forced, run.parent)
    return run.replace(id=old.id) if is_same and "id" not in run.model_fields_set else run


def dated_name(name: str) -> str:
    """The random ending keeps apart the runs that start in the same second."""
    return f"{name[:_STEM]}-{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def new_run(experiment: Experiment, name: str | None = None, *, fresh: bool = False) -> Draft:
    check_numbers(experiment)
    plan = make_plan(experiment)

    def is_forced(kind: str) -> bool:
        # The report stage logs a run to its tracking server, and a model's page names its run.
        is_personal = experiment.track is not None or any(s.kind == "select" for s in plan.stages)
        is_always = kind == "promote" or (kind == "report" and is_personal)
        return is_always or (fresh and kind not in ("dataset", "weights"))

    factories = factories_in(experiment.model_dump())
    search_also(factories, folders_of(factories))
    run = Run(
        name=check_name(name or dated_name(experiment.name)),
        experiment=experiment.written(),
        code_folders=folders_of(factories),
        stages=tuple(plan.stages),
        forced=tuple(stage.name for stage in plan.stages if is_forced(stage.kind)),
    )
    return Draft(run, cautions=plan.cautions)
