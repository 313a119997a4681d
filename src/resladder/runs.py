"""Making runs: of an experiment, of one stage again, or of one more batch, for any engine."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.arms import Batches
from resladder.experiment.data import Data
from resladder.experiment.loading import resolve_source, revise
from resladder.plan import Plan, downstream, make_plan
from resladder.plan.specs import DatasetSpec, EvaluateSpec, LearnSpec, Stage
from resladder.report.comparison import trials_of
from resladder.schema import Model, check_name
from resladder.store import Store
from resladder.store.runs import EngineName, Run, RunState, StageRecord, now

_STEM = 40


@dataclass(frozen=True)
class Draft:
    """A run that is not in the store yet, with the records that it takes over from its parent."""

    run: Run
    inherited: list[StageRecord] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def record(self, store: Store) -> Run:
        """Write it to the store. If the same run failed before, this takes it up again."""
        run = self.run
        try:
            store.runs.create(run)
        except FileExistsError:
            earlier = store.runs.state(run.name) if store.runs.find(run.name) else None
            if earlier and (earlier.status == "succeeded" or earlier.run.stages != run.stages):
                raise BadInput(f"a run named {run.name!r} exists. Choose another --name") from None
            if (
                earlier
                and earlier.status in ("pending", "running")
                and earlier.run.engine != "local"
            ):
                raise BadInput(
                    f"{run.name!r} is still running. Cancel it, or choose another --name"
                ) from None
            if earlier and "id" not in run.model_fields_set:
                run = run.replace(id=earlier.run.id)
            store.runs.restart(run)
        for record in self.inherited:
            store.runs.write_stage(run.name, record)
        return run


class Opening(Model):
    """A run that a cluster records by itself, when a compiled document or a schedule starts."""

    experiment: dict[str, Any]
    engine: EngineName
    placement: dict[str, str]
    name: str | None = None
    series: str | None = None
    fresh: bool = False

    @property
    def title(self) -> str:
        return self.name or self.series or str(self.experiment.get("name", "experiment"))

    def draft(self) -> Draft:
        experiment = revise(self.experiment, {}, "the experiment")
        draft = new_run(experiment, self.name or dated_name(self.title), fresh=self.fresh)
        run = draft.run.replace(engine=self.engine, series=self.series, placement=self.placement)
        return replace(draft, run=run)

    def record(self, store: Store, handle: str, uid: str) -> Run:
        """`uid` is the engine's id for this start, by which a retried task finds its own run."""
        run_id = hashlib.sha256(uid.encode()).hexdigest()[:12]
        stem = self.name or f"{self.title[:_STEM]}-"
        for name in [name for name in store.runs.names() if name.startswith(stem)][::-1]:
            if (run := store.runs.find(name)) and run.id == run_id:
                return run
        draft = self.draft()
        run = draft.run.replace(id=run_id, placement=self.placement | {"handle": handle})
        return replace(draft, run=run).record(store)


def dated_name(name: str) -> str:
    return f"{name[:_STEM]}-{now():%Y%m%d-%H%M%S}"


def new_run(experiment: Experiment, name: str | None = None, *, fresh: bool = False) -> Draft:
    plan = make_plan(experiment)
    run = Run(
        name=check_name(name or dated_name(experiment.name)),
        experiment=experiment.written(),
        stages=tuple(plan.stages),
        forced=tuple(s.name for s in plan.stages if fresh and s.kind != "dataset"),
    )
    return Draft(run, cautions=plan.cautions)


def rerun(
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
    run = Run(
        name=check_name(name or dated_name(old.name)),
        experiment=written,
        stages=stages,
        forced=tuple(name for name in chosen if name == stage or name in dependents),
        kept=tuple(record.stage.name for record in inherited),
        parent=old.name,
        placement=old.placement,
    )
    return Draft(run, inherited)


def next_batch(parent: RunState, source: str, name: str | None = None) -> Draft:
    """Each of a run's ensembles, and its sequential nets, learn one more batch."""
    trials = [t for t in trials_of(parent.records) if t.kind in ("ensemble", "sequential")]
    if not trials:
        raise BadInput(
            f"{parent.run.name!r} has no ensemble. Start one with `resladder run learnpp`"
        )
    old_data = parent.records["dataset"].stage.spec
    assert isinstance(old_data, DatasetSpec)
    data = Data(
        source=resolve_source(source), fit=old_data.data.fit, max_damaged=old_data.data.max_damaged
    )
    plan = Plan()
    plan.add_dataset(data, old_data.sizes)

    inherited, extended = {}, []
    for trial in trials:
        # Earlier batches' stages are listed for their times. Only the last one's files are read.
        *lessons, evaluation = (parent.records[stage] for stage in trial.stages)
        if not all(record.is_current for record in lessons):
            raise BadInput(f"{trial.arm} has not finished learning in {parent.run.name!r}")
        for record in lessons:
            inputs = {role: n for role, n in record.stage.inputs.items() if role == "model"}
            inherited[record.stage.name] = record.replace(
                status="reused", stage=record.stage.replace(inputs=inputs)
            )
        last = lessons[-1].stage
        assert isinstance(last.spec, LearnSpec)
        learned = plan.add(
            f"{last.name.rpartition('-')[0]}-{len(lessons) + 1}",
            last.spec.replace(batches=Batches(), batch=0),
            {"model": last.name, "dataset": "dataset"},
        )
        scored = plan.add(
            evaluation.stage.name, EvaluateSpec(), {"model": learned, "dataset": "dataset"}
        )
        extended.append(trial.replace(stages=(*trial.stages[:-1], learned, scored)))
    title = parent.run.experiment.get("name", parent.run.name)
    plan.add_report(title, extended)
    run = Run(
        name=check_name(name or dated_name(title)),
        experiment=parent.run.experiment,
        stages=(*(record.stage for record in inherited.values()), *plan.stages),
        kept=tuple(inherited),
        parent=parent.run.name,
        placement=parent.run.placement,
    )
    return Draft(run, list(inherited.values()))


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
