"""The run that `resladder train` makes: an experiment with one arm that searches."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.choice import LOW, TOP, features_names, head_name
from resladder.experiment.loading import resolve_source, revise
from resladder.experiment.search import Search
from resladder.experiment.specs import Stage
from resladder.models.families import expand_shorthand
from resladder.models.family import USUAL_SIDE
from resladder.runs.drafts import Draft, new_run
from resladder.runs.results import Results
from resladder.store.records import StageRecord, now

ARM = "model"
DEFAULT_NETS = {
    "timm:convnext_atto.d2_in1k": 0.0,
    "timm:vit_small_patch14_dinov2.lvd142m": 1.0,
    "timm:mobilenetv3_large_100.ra_in1k": 1.0,
    "timm:vit_base_patch14_dinov2.lvd142m": 5.0,
    "resnet": 0.0,
}
"""The fewest minutes in which each is worth trying. The pretrained ones are under Apache 2.0."""
LARGEST_SIZE = 640
_PARENT = "parent"
_SEARCH = f"arms.{ARM}.search"


@dataclass(frozen=True)
class TrainingRequest:
    source: str
    minutes: float
    net: str | None = None
    weights: str | None = None
    size: int | str | None = None
    """A side, or a height and width as HxW."""
    seed: int = 0
    exports: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    parent: Results | None = None
    """The run to go on from."""
    promote: str | None = None
    started: datetime = field(default_factory=now)
    """When the budget began."""

    def draft(self, name: str | None) -> Draft:
        draft = _searching(self.experiment(), name, self.started)
        if not self.parent:
            return draft
        return _with_parent(draft, _model_record(self.parent), self.parent.name)

    def experiment(self) -> Experiment:
        if self.weights and not (self.net or "").startswith("timm:"):
            raise BadInput("--weights needs --net timm:NAME, to say what they are the weights of")
        if self.parent and (self.net or self.size):
            raise BadInput("--from goes on with the earlier run's nets, so drop --net and --size")
        usual = [name for name, least in DEFAULT_NETS.items() if not self.minutes < least]
        local = {"file": str(Path(self.weights).expanduser().resolve())} if self.weights else {}
        nets = [expand_shorthand(name) | local for name in ([self.net] if self.net else usual)]
        search: dict[str, Any] = {"minutes": self.minutes, "nets": nets, "exports": self.exports}
        if self.size is None:
            search |= {"size": USUAL_SIDE, "shrink": True, "largest": LARGEST_SIZE}
        else:
            height, width = _shape(self.size)
            search |= {"size": max(height, width), "resolutions": [max(height, width)]}
            if height != width:
                search["nets"] = [net | {"aspect": width / height, "fit": "keep"} for net in nets]
        fields = {
            "name": "train",
            "data": {"source": resolve_source(self.source)},
            "seeds": [self.seed],
            "arms": {ARM: {"search": search}},
            **({"promote": self.promote} if self.promote else {}),
        }
        inherited = _settings_like(self.parent, usual) if self.parent else {}
        return revise(fields, inherited | dict(self.settings), "train")


def draft_repeat(
    earlier: Results, source: str, name: str | None, settings: Mapping[str, Any] | None = None
) -> Draft:
    """The run that makes `earlier`'s model again, from its recorded choices and seed.

    `settings` may change how the source is read, as with corrected labels.
    """
    if others := [path for path in settings or () if not path.startswith("data.")]:
        raise BadInput(f"--repeat takes {others[0]} from the earlier run. Only data may be set")
    records = earlier.state.records
    if not (choice := _model_record(earlier).metrics.get("choice")):
        raise BadInput(f"{earlier.name!r} was not made by `resladder train`. Use `resladder rerun`")
    if choice.get("training"):
        raise BadInput(f"an earlier release trained {earlier.name!r} in another way. Use --from")
    if choice.get("rungs"):
        names = (LOW, TOP)[2 - len(choice["rungs"]) :]
        artifacts = (earlier.store.artifacts.open(str(records[name].artifact)) for name in names)
        segments = [json.loads(each.read("schedule.json"))["segments"][0] for each in artifacts]
        rungs = [
            rung | {"seconds": None, "steps": sum(steps for _, _, steps, *_ in taken)}
            for rung, taken in zip(choice["rungs"], segments, strict=True)
        ]
        choice = choice | {"rungs": rungs, "segments": segments}
    changes = {"data.source": resolve_source(source), f"{_SEARCH}.choice": choice, "promote": None}
    changes |= settings or {}
    draft = _searching(revise(earlier.state.run.experiment, changes, "--repeat"), name, now())
    if _PARENT in records:
        return _with_parent(draft, records[_PARENT], earlier.state.run.parent)
    return draft


def _shape(size: int | str) -> tuple[int, int]:
    if not (given := re.fullmatch(r"([1-9]\d*)(?:[xX×]([1-9]\d*))?", str(size))):
        raise BadInput(f"--size takes a side, or a height and width such as 64x256, not {size!r}")
    return int(given[1]), int(given[2] or given[1])


def _searching(experiment: Experiment, name: str | None, started: datetime) -> Draft:
    """The search depends on the clock, so it is never reused."""
    draft = new_run(experiment, name)
    forced = tuple(dict.fromkeys(["select", *draft.run.forced]))
    return replace(draft, run=draft.run.replace(forced=forced, created=started))


def _model_record(results: Results) -> StageRecord:
    return results.state.records[results.trial().model]


def _with_parent(draft: Draft, record: StageRecord, parent: str | None) -> Draft:
    """Give the search another run's model, which the new one has to beat.

    If that model's net was trained, it also takes the place of the pretrained ones.
    """
    takers = {"select", head_name(tuned=False)}
    if not record.metrics.get("is_frozen"):
        search = Experiment.model_validate(draft.run.experiment).arms[ARM].search
        assert search
        takers |= {LOW, *features_names(search.shards, tuned=False)}

    def given(stage: Stage) -> Stage:
        inputs = stage.inputs | {"model": _PARENT}
        return stage.replace(inputs=inputs) if stage.name in takers else stage

    earlier = record.stage.replace(name=_PARENT, inputs={})
    stages = (earlier, *map(given, draft.run.stages))
    run = draft.run.replace(stages=stages, kept=(_PARENT,), parent=parent)
    return replace(draft, run=run, inherited=[record.replace(stage=earlier, status="reused")])


def _settings_like(parent: Results, usual_nets: list[str]) -> dict[str, Any]:
    """The settings under which a new search sees the data and the nets as `parent` did."""
    record, trial = _model_record(parent), parent.trial()
    if record.stage.kind == "learn" or "old_classes_from" in record.metrics:
        raise BadInput(f"{parent.name!r} was made by learning in batches. Use `resladder learn`")
    earlier = Experiment.model_validate(parent.state.run.experiment)
    data = earlier.data.model_dump(mode="json", exclude_unset=True, exclude={"source", "limit"})
    settings = {f"data.{key}": value for key, value in data.items()} | {"seeds": earlier.seeds[:1]}
    search = earlier.arms[trial.arm].search
    if search is None:
        spec = record.stage.spec
        search = Search(minutes=1, nets=spec.nets, size=max(spec.dataset_sizes or ()))
    fields = search.model_dump(mode="json", exclude={"minutes", "exports", "choice"})
    # A search that had the usual nets gets those that its new budget allows as well.
    names = {f"timm:{net.title}" if net.weights else net.title for net in search.nets}
    if names <= set(usual_nets) and next(iter(DEFAULT_NETS)) in names:
        del fields["nets"]
    return settings | {f"{_SEARCH}.{key}": value for key, value in fields.items()}
