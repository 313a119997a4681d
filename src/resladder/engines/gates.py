"""Where a run looks for stages that need no pod.

Whether a result can be reused depends on the code and the libraries in the stage's own image. So a
gate is a small task in that image, with no GPU. It records the stages that are reused or skipped,
and the engine then starts only the others.
"""

from typing import NamedTuple

from resladder.experiment.plan import downstream
from resladder.experiment.specs import DeferredSpec, Stage
from resladder.store.records import Run

FIRST, AFTER_SELECT = "reuse", "reuse-after-select"
PREPARATION = ("dataset", "weights")
"""The kinds of stage that come before the first gate. They need neither torch nor a GPU."""


class Gate(NamedTuple):
    name: str
    after: list[str]
    """The stages that it waits for."""
    guards: list[Stage]
    """The stages that wait for it."""


def gates_of(run: Run) -> list[Gate]:
    """One after the data is prepared, and one after `select`, if they could save a pod."""
    prepared = [stage.name for stage in run.to_run if stage.kind in PREPARATION]
    selects = [stage.name for stage in run.to_run if stage.kind == "select"]
    chosen = {name for select in selects for name in downstream(run.stages, select)}
    rest = [stage for stage in run.to_run if stage.name not in prepared]
    gates = []
    if any(
        stage.name not in run.forced or (isinstance(stage.spec, DeferredSpec) and not selects)
        for stage in rest
    ):
        gates.append(Gate(FIRST, prepared, [stage for stage in rest if stage.name not in chosen]))
    if guards := [stage for stage in rest if stage.name in chosen]:
        gates.append(Gate(AFTER_SELECT, selects, guards))
    return gates
