"""A new run, from its draft to its record in the store."""

from dataclasses import dataclass, field

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.factories import factories_in, folders_of, search_also
from resladder.experiment.plan import make_plan
from resladder.schema import check_name
from resladder.store import Store
from resladder.store.records import Run, StageRecord, now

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


def dated_name(name: str) -> str:
    return f"{name[:_STEM]}-{now():%Y%m%d-%H%M%S}"


def new_run(experiment: Experiment, name: str | None = None, *, fresh: bool = False) -> Draft:
    plan = make_plan(experiment)
    factories = factories_in(experiment.model_dump())
    search_also(factories, folders_of(factories))
    run = Run(
        name=check_name(name or dated_name(experiment.name)),
        experiment=experiment.written(),
        code_folders=folders_of(factories),
        stages=tuple(plan.stages),
        forced=tuple(s.name for s in plan.stages if fresh and s.kind != "dataset"),
    )
    return Draft(run, cautions=plan.cautions)
