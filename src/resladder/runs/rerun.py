"""A run that repeats one stage of another run."""

from collections.abc import Mapping
from typing import Any

from resladder.errors import BadInput
from resladder.experiment.factories import factories_in, folders_of, search_also
from resladder.experiment.plan import downstream
from resladder.runs.drafts import Draft, dated_name
from resladder.runs.overrides import Overridden, override_settings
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
    overridden = Overridden(old.experiment, old.stages, [])
    if settings:
        overridden = override_settings(old, settings, [stage, *dependents])
    stages, written = overridden.stages, overridden.experiment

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
    return Draft(run, inherited, overridden.cautions)


def _inherit(record: StageRecord, *, is_outdated: bool) -> StageRecord:
    if record.is_current and not is_outdated:
        return record if record.status == "skipped" else record.replace(status="reused")
    return record.replace(status="stale", checkpoint=None, message="")
