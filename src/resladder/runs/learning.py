"""A run that teaches another run's model one more batch, or changes its classes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from resladder.analysis.comparison import compare, trials_of
from resladder.errors import BadInput, DamagedArtifact
from resladder.experiment.arms import Batches
from resladder.experiment.data import Data, DecodingVersion
from resladder.experiment.loading import explain, resolve_source
from resladder.experiment.loop import Loop
from resladder.experiment.plan import Plan
from resladder.experiment.refit import MARGIN, Refit
from resladder.experiment.specs import (
    DatasetSpec,
    EvaluateSpec,
    FeaturesSpec,
    HeadSpec,
    LearnSpec,
    PromoteSpec,
    TrainSpec,
    Trial,
)
from resladder.runs.drafts import Draft, dated_name
from resladder.schema import Model, check_name
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.records import Run, RunState, StageRecord

_PARENT, _OLD_DATASET = "parent", "old-dataset"
_INHERITED = {"fit", "max_damaged", "merge_labels", "task"}


class _Settings(Model):
    data: Data
    loop: Loop
    learn: Refit


@dataclass(frozen=True)
class LearningRequest:
    source: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    remove: Sequence[str] = ()
    margin: float = MARGIN
    arm: str | None = None
    old_images: bool = True
    """A net that keeps no features may read its old dataset, or its source, if either is there."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those of `data` and `loop`, by their dotted paths."""
    series: str | None = None
    promote: str | None = None
    files: tuple[str, ...] = ()
    """The fingerprints of the source's files, for the series' ledger."""

    def draft(self, parent: RunState, name: str | None, store: Store) -> Draft:
        if not (self.source or self.rename or self.remove):
            raise BadInput("there is nothing to learn. Pass --data, --rename or --remove")
        trials, plan = self.trials(parent), Plan()
        if _is_ensemble(trials[0]):
            kept = self._extend_ensembles(parent, trials, plan, store)
        else:
            kept = self._refit(parent, trials[0], plan, store)
        stages = {stage.name: stage for stage in (*(r.stage for r in kept), *plan.stages)}
        planned = [stage.name for stage in plan.stages]
        run = Run(
            name=check_name(name or dated_name(self.series or _title(parent))),
            experiment=parent.run.experiment,
            stages=(*(s for s in stages.values() if s.name not in planned), *plan.stages),
            kept=tuple(record.stage.name for record in kept),
            forced=tuple(stage.name for stage in plan.stages if stage.kind == "promote"),
            parent=parent.run.name,
            series=self.series,
            code_folders=parent.run.code_folders,
            placement=parent.run.placement,
        )
        return Draft(run, kept)

    def trials(self, parent: RunState) -> list[Trial]:
        """All the ensembles and sequential nets, or else the first seed of the default arm."""
        every = trials_of(parent.records)
        trials = [trial for trial in every if self.arm in (None, trial.arm)]
        if every and not trials:
            arms = ", ".join(dict.fromkeys(trial.arm for trial in every))
            raise BadInput(f"{parent.run.name!r} has no arm {self.arm!r}. It has: {arms}")
        if ensembles := [*filter(_is_ensemble, trials)]:
            return ensembles
        finished = [trial for trial in trials if parent.records[trial.model].is_current]
        if not finished:
            raise BadInput(f"{parent.run.name!r} has no finished model")
        default = compare(parent).default_arm
        return [next((trial for trial in finished if trial.arm == default), finished[0])]

    def resolved(self, parent: RunState, trial: Trial) -> _Settings:
        """New images are decoded as the model's were. A single net sets none aside for a test."""
        record, loop = parent.records["dataset"], parent.records[trial.model].stage.loop
        assert isinstance(record.stage.spec, DatasetSpec)
        fields: dict[str, dict[str, Any]] = {
            "data": record.stage.spec.data.model_dump(include=_INHERITED)
            | {"source": resolve_source(self.source) if self.source else "", "min_classes": 1}
            | {"pixel_range": record.metrics.get("pixel_range")}
            | ({} if _is_ensemble(trial) else {"test_share": 0, "leave_out": self.remove}),
            "loop": loop.model_dump() | {"processes": 1, "nodes": 1},
            "learn": {"rename": self.rename, "remove": self.remove, "margin": self.margin}
            | {"is_standing": self.series is not None},
        }
        for path, value in self.settings.items():
            section, _, key = path.partition(".")
            if section not in ("data", "loop") or key in ("source", "fit", "processes", "nodes"):
                raise BadInput(
                    f"--set {path} cannot take effect: `learn` takes the settings of data and "
                    "loop, except data.source, data.fit, loop.processes and loop.nodes"
                )
            fields[section][key] = value
        try:
            return _Settings.model_validate(fields)
        except ValidationError as error:
            raise BadInput(f"learn has a bad setting:\n{explain(error, _Settings)}") from None

    def _refit(self, parent: RunState, trial: Trial, plan: Plan, store: Store) -> list[StageRecord]:
        """Only the parent's model is kept, so that `gc` can remove the old images."""
        settings, model = self.resolved(parent, trial), parent.records[trial.model]
        card = json.loads(store.artifacts.open(str(model.artifact)).read("model.json"))
        blueprint, version = card["blueprint"], _decoding_version(parent)
        size = blueprint["size"]
        kept, inputs = [_kept_as(_PARENT, model)], {"model": _PARENT}
        reading = FeaturesSpec(size=size, loop=settings.loop, seed=trial.seed)
        if self.old_images and isinstance(model.stage.spec, TrainSpec | LearnSpec):
            if _is_stored(dataset := parent.records["dataset"], store):
                kept.append(_kept_as(_OLD_DATASET, dataset))
                inputs[_OLD_DATASET] = _OLD_DATASET
            elif again := _read_again(dataset, size, version):
                inputs[_OLD_DATASET] = plan.add(_OLD_DATASET, again, {})
        if _OLD_DATASET in inputs:
            old = {"model": _PARENT, "dataset": _OLD_DATASET}
            inputs["old-features"] = plan.add("old-features", reading, old)
        is_multi_label = bool(blueprint.get("thresholds"))
        data = settings.data.for_model(blueprint["classes"], is_multi_label=is_multi_label)
        plan.add_dataset(data, [size], version)
        batch = {"dataset": "dataset"}
        if self.source:
            inputs |= batch | {
                "features": plan.add("features", reading, {"model": _PARENT} | batch)
            }
        spec = HeadSpec(
            size=size,
            refit=settings.learn,
            merge_labels=settings.data.merge_labels,
            files=self.files,
            loop=settings.loop,
            seed=trial.seed,
        )
        stages = [*(name for name in inputs if "features" in name), plan.add("head", spec, inputs)]
        evaluate = EvaluateSpec(device=settings.loop.device)
        scored = plan.add(f"evaluate-{trial.arm}", evaluate, {"model": "head"} | batch)
        trial = trial.replace(stages=(*stages, scored), model="head", evaluation=scored)
        plan.add_report(_title(parent), [trial])
        gate = PromoteSpec(name=self.promote, margin=self.margin, device=evaluate.device)
        if self.source and (self.promote or self.series):
            plan.add_promotion(gate, trial)
        elif self.promote:
            plan.add("promote", gate, {"model": "head"})
        if not self.source:  # There is nothing to score on, so these stages have no results.
            decoding = {"metrics": _decoding_metrics(parent)}
            kept += [
                StageRecord(stage=stage, status="stale", **(decoding if is_dataset else {}))
                for stage in plan.stages
                if (is_dataset := stage.name == "dataset") or stage.name in (scored, "report")
            ]
        return kept

    def _extend_ensembles(
        self, parent: RunState, trials: Sequence[Trial], plan: Plan, store: Store
    ) -> list[StageRecord]:
        if self.rename or self.remove or self.series or self.promote or self.margin != MARGIN:
            raise BadInput(
                f"{parent.run.name!r} holds an ensemble, which takes no --rename, --remove, "
                "--margin, --promote or --series. Those are for a single net"
            )
        old_data = parent.records["dataset"].stage.spec
        assert isinstance(old_data, DatasetSpec)
        plan.add_dataset(
            self.resolved(parent, trials[0]).data, old_data.sizes, _decoding_version(parent)
        )
        kept, extended, old_test = {}, [], {}
        if self.old_images and _is_stored(parent.records["dataset"], store):
            kept[_OLD_DATASET] = _kept_as(_OLD_DATASET, parent.records["dataset"])
            old_test[_OLD_DATASET] = _OLD_DATASET
        for trial in trials:
            # Earlier batches' stages are listed for their times. Only the last is read.
            earlier = [parent.records[name] for name in trial.stages if name != trial.evaluation]
            if not all(record.is_current for record in earlier):
                raise BadInput(f"{trial.arm} has not finished learning in {parent.run.name!r}")
            for record in earlier:
                inputs = {role: n for role, n in record.stage.inputs.items() if role == "model"}
                stage = record.stage.replace(inputs=inputs)
                kept[stage.name] = record.replace(status="reused", stage=stage)
            last, loop = earlier[-1].stage, self.resolved(parent, trial).loop
            assert isinstance(last.spec, LearnSpec)
            learned = plan.add(
                f"{last.name.rpartition('-')[0]}-{len(earlier) + 1}",
                last.spec.replace(batches=Batches(), batch=0, loop=loop),
                {"model": last.name, "dataset": "dataset"}
                | old_test
                | plan.add_weights(last.spec.nets),
            )
            inputs = {"model": learned, "dataset": "dataset"}
            scored = plan.add(trial.evaluation, EvaluateSpec(device=loop.device), inputs)
            stages = (*trial.stages[:-1], learned, scored)
            extended.append(trial.replace(stages=stages, model=learned, evaluation=scored))
        plan.add_report(_title(parent), extended)
        return list(kept.values())


def _is_ensemble(trial: Trial) -> bool:
    return trial.kind in ("ensemble", "sequential")


def _title(parent: RunState) -> str:
    return str(parent.run.experiment.get("name", parent.run.name))


def _decoding_version(parent: RunState) -> DecodingVersion:
    version: DecodingVersion = parent.records["dataset"].metrics.get("decoding_version", 1)
    return version


def _decoding_metrics(parent: RunState) -> dict[str, Any]:
    metrics = parent.records["dataset"].metrics
    return {name: metrics[name] for name in ("decoding_version", "pixel_range") if name in metrics}


def _kept_as(name: str, record: StageRecord) -> StageRecord:
    return record.replace(stage=record.stage.replace(name=name, inputs={}), status="reused")


def _is_stored(dataset: StageRecord, store: Store) -> bool:
    if not dataset.artifact:
        return False
    try:
        with scratch_folder() as scratch:
            return store.artifacts.open(dataset.artifact).is_whole(scratch)
    except DamagedArtifact:
        return False


def _read_again(dataset: StageRecord, size: int, version: DecodingVersion) -> DatasetSpec | None:
    """The stage that decodes a dataset's source once more, if that is still there."""
    from resladder.data.sources.reading import check_source

    spec = dataset.stage.spec
    assert isinstance(spec, DatasetSpec)
    try:
        check_source(spec.data.source)
    except BadInput:
        return None
    return DatasetSpec(data=spec.data.replace(shards=1), sizes=(size,), decoding_version=version)
