"""A run that repeats one stage of another run."""

from collections.abc import Mapping
from typing import Any

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.factories import factories_in, folders_of, search_also
from resladder.experiment.loading import revise
from resladder.experiment.plan import downstream, make_plan
from resladder.experiment.specs import Stage
from resladder.runs.drafts import Draft, dated_name
from resladder.schema import check_name
from resladder.store.records import Run, RunState, StageRecord


def draft_rerun(
    parent: RunState,
    stage: str,
    name: str | None = None,
    *,
    with_downstream: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Draft:
    """One stage again, on its recorded inputs. What depends on it runs too, or becomes stale."""
    old = parent.run
    if stage not in parent.records:
        raise BadInput(f"{old.name!r} has no stage {stage!r}. It has: {', '.join(parent.records)}")
    dependents = downstream(old.stages, stage)
    chosen = [stage, *dependents] if with_downstream else [stage]
    stages, written = old.stages, old.experiment
    if settings:
        experiment = revise(old.experiment, settings, "--set")
        stages = _revised_stages(old, experiment, [stage, *dependents])
        written = experiment.written()

    # A stage that never finished has no result to keep. It runs if the chosen ones need it.
    for planned in reversed(stages):
        if planned.name in chosen:
            for needed in (n for n in planned.upstream if n not in chosen):
                if parent.records[needed].is_current:
                    continue
                if planned.name == stage:
                    state = parent.records[needed].status
                    raise BadInput(
                        f"{stage} needs {needed}, which is {state}. Rerun that with --downstream"
                    )
                chosen.append(needed)
    inherited = [
        _inherit(record, is_outdated=name in dependents)
        for name, record in parent.records.items()
        if name not in chosen
    ]
    factories = factories_in(written)
    search_also(factories, old.code_folders)
    run = Run(
        name=check_name(name or dated_name(old.name)),
        experiment=written,
        stages=stages,
        forced=tuple(name for name in chosen if name == stage or name in dependents),
        kept=tuple(record.stage.name for record in inherited),
        parent=old.name,
        code_folders=tuple(dict.fromkeys((*folders_of(factories), *old.code_folders))),
        placement=old.placement,
    )
    return Draft(run, inherited)


def _inherit(record: StageRecord, *, is_outdated: bool) -> StageRecord:
    if record.is_current and not is_outdated:
        return record.replace(status="reused")
    return record.replace(status="stale", checkpoint=None, message="")


def _revised_stages(old: Run, experiment: Experiment, affected: list[str]) -> tuple[Stage, ...]:
    """Only the stage that is rerun, and those after it, take the new settings."""
    revised = {stage.name: stage for stage in make_plan(experiment).stages}
    for stage in (stage for stage in old.stages if stage.name in affected):
        if stage.name not in revised or revised[stage.name].inputs != stage.inputs:
            raise BadInput(f"--set changes how {stage.name} is wired. Start a new run instead")
    stages = tuple(revised[s.name] if s.name in affected else s for s in old.stages)
    has_same_pods = experiment.written().get("cluster") == old.experiment.get("cluster")
    if stages == old.stages and has_same_pods:
        raise BadInput(f"--set changes nothing in {affected[0]} or the stages after it")
    return stages
