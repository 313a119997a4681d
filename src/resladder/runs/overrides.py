"""What `rerun --set` does to a run's stages. A setting takes effect, or it is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.loading import resolve_source, revise
from resladder.experiment.plan import make_plan
from resladder.experiment.specs import DatasetSpec, LearnSpec, ReportSpec, Stage
from resladder.store.records import Run

_IN_NO_STAGE = ("cluster", "track")


@dataclass(frozen=True)
class Overridden:
    experiment: dict[str, Any]
    stages: tuple[Stage, ...]
    cautions: list[str]


def override_settings(old: Run, settings: Mapping[str, Any], affected: Sequence[str]) -> Overridden:
    """Only the `affected` stages, which are the one rerun and those after it, take the settings."""
    settings = {
        path: resolve_source(str(value)) if path == "data.source" else value
        for path, value in settings.items()
    }
    experiment = revise(old.experiment, settings, "--set")
    written = experiment.written()
    revised = _planned(experiment, old)
    for stage in (stage for stage in old.stages if stage.name in affected):
        if stage.name not in revised or revised[stage.name].inputs != stage.inputs:
            raise BadInput(f"--set changes how {stage.name} is wired. Start a new run instead")

    for stage in _built_on(old, affected):
        if stage.name in revised and _handed_on(revised[stage.name]) != _handed_on(stage):
            raise _too_late(", ".join(settings), stage.name, affected[0])
    cautions = []
    for path in (path for path in settings if path.partition(".")[0] not in _IN_NO_STAGE):
        changed = _changed_by(path, old, settings, revised)
        kept = [name for name in changed if name not in affected]
        if kept and len(kept) == len(changed):
            raise _too_late(path, kept[0], affected[0])
        if kept:
            cautions.append(
                f"{path} applies from {affected[0]} on. These keep the results of its old value: "
                + ", ".join(kept[:5])
                + (", …" if kept[5:] else "")
            )

    stages = tuple(revised[s.name] if s.name in affected else s for s in old.stages)
    if stages == old.stages and all(written.get(k) == old.experiment.get(k) for k in _IN_NO_STAGE):
        raise BadInput(f"--set changes nothing in {affected[0]} or the stages after it")
    return Overridden(written, stages, cautions)


def _planned(experiment: Experiment, like: Run) -> dict[str, Stage]:
    """A run that was stored without a timing stage stays without one."""
    stages = {stage.name: stage for stage in make_plan(experiment).stages}
    if "timing" in stages and all(stage.kind != "timing" for stage in like.stages):
        del stages["timing"]
        spec = stages["report"].spec
        assert isinstance(spec, ReportSpec)
        spec = spec.replace(timing=None)
        stages["report"] = Stage(name="report", spec=spec, inputs=spec.inputs)
    return stages


def _built_on(run: Run, affected: Sequence[str]) -> list[Stage]:
    """The stages that keep their results, and whose data or weights the affected ones use."""
    reached = set(affected)
    for stage in reversed(run.stages):
        if stage.name in reached and stage.kind != "report":
            reached.update(stage.upstream)
    return [stage for stage in run.stages if stage.name in reached and stage.name not in affected]


def _handed_on(stage: Stage) -> object:
    """The settings that later stages get from this stage's artifact, whatever their specs say."""
    spec = stage.spec
    if isinstance(spec, LearnSpec):
        return spec.nets, spec.dataset_sizes, spec.learner.method, spec.learner.vote, spec.batches
    if isinstance(spec, DatasetSpec):  # A new budget for the search need not decode it again.
        return spec.replace(seconds=None)
    return spec if stage.kind == "weights" else spec.nets


def _changed_by(
    path: str, old: Run, settings: Mapping[str, Any], revised: Mapping[str, Stage]
) -> list[str]:
    """The stages that would be different without this one setting."""
    others = {other: value for other, value in settings.items() if other != path}
    try:
        without = revise(old.experiment, others, "--set")
        stages = _planned(without, old)
    except BadInput:  # The others need it, so it stands or falls with them.
        return []
    changed = [name for name, stage in revised.items() if stage != stages.get(name)]
    if not changed and without != revise(old.experiment, settings, "--set"):
        raise BadInput(f"--set {path} changes nothing: every arm or rung has a value of its own")
    return changed


def _too_late(what: str, first: str, rerun: str) -> BadInput:
    return BadInput(
        f"--set {what} cannot take effect from {rerun}, since it changes {first}. "
        f"Rerun {first} with --downstream, or start a new run"
    )
