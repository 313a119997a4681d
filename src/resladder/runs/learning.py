"""A run that adds one batch of data to another run's model."""

from resladder.analysis.comparison import trials_of
from resladder.errors import BadInput
from resladder.experiment.arms import Batches
from resladder.experiment.data import Data
from resladder.experiment.loading import resolve_source
from resladder.experiment.plan import Plan
from resladder.experiment.specs import DatasetSpec, EvaluateSpec, LearnSpec
from resladder.runs.drafts import Draft, dated_name
from resladder.schema import check_name
from resladder.store.records import Run, RunState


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
        extended.append(
            trial.replace(
                stages=(*trial.stages[:-1], learned, scored), model=learned, evaluation=scored
            )
        )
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
