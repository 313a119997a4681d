"""The run that `resladder train` makes: one arm that searches, with data sized to its budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from resladder.data.survey import survey
from resladder.data.workers import cores
from resladder.errors import BadInput
from resladder.experiment import Experiment
from resladder.experiment.loading import resolve_source, revise
from resladder.experiment.search import Search
from resladder.experiment.specs import SearchSpec
from resladder.models.families import expand_shorthand
from resladder.runs.drafts import Draft, new_run
from resladder.runs.results import Results
from resladder.store.records import StageRecord, now

ARM = "model"
DEFAULT_NETS = {
    "timm:convnext_atto.d2_in1k": 0.0,
    "timm:vit_small_patch14_dinov2.lvd142m": 1.0,
    "timm:mobilenetv3_large_100.ra_in1k": 3.0,
}
"""The fewest minutes in which each is worth trying. All are licensed under Apache 2.0."""
LARGEST_SIZE = 224
_SCRATCH_SIZES = {64: 0.0, 96: 10.0, 128: 30.0, 160: 90.0}
"""The fewest minutes in which a net that starts at random gains from each size."""
_SMALLEST_SIZE = 32
_DECODING_SHARE = 0.3
_FEWEST_IMAGES = 128
_IMAGES_A_CORE_SECOND = 12
"""About as many as a small backbone can use."""
_PARENT = "parent"
_SEARCH = f"arms.{ARM}.search"


@dataclass(frozen=True)
class TrainingRequest:
    source: str
    minutes: float
    net: str | None = None
    weights: str | None = None
    size: int | None = None
    seed: int = 0
    exports: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    parent: Results | None = None
    """The run to go on from."""
    started: datetime = field(default_factory=now)
    """When the budget began."""

    def draft(self, name: str | None) -> Draft:
        draft = _searching(self.experiment(), name, self.started)
        return _continuing(draft, self.parent) if self.parent else draft

    def experiment(self) -> Experiment:
        if self.weights and not (self.net or "").startswith("timm:"):
            raise BadInput("--weights needs --net timm:NAME, to say what they are the weights of")
        if self.parent and (self.net or self.size):
            raise BadInput("--from goes on with the earlier run's nets, so drop --net and --size")
        usual = [name for name, least in DEFAULT_NETS.items() if not self.minutes < least]
        local = {"file": str(Path(self.weights).expanduser().resolve())} if self.weights else {}
        search = {
            "minutes": self.minutes,
            "nets": [
                expand_shorthand(name) | local for name in ([self.net] if self.net else usual)
            ],
            "size": LARGEST_SIZE if self.size is None else self.size,
            "exports": self.exports,
            **({"resolutions": [self.size]} if self.size else {}),
        }
        fields = {
            "name": "train",
            "data": {"source": resolve_source(self.source)},
            "seeds": [self.seed],
            "arms": {ARM: {"search": search}},
        }
        inherited = _settings_like(self.parent, usual) if self.parent else {}
        experiment = revise(fields, inherited | dict(self.settings), "train")
        changes = _fit_to_source(experiment, is_size_free=not (self.size or self.parent))
        return revise(experiment.written(), changes, "train")


def draft_repeat(earlier: Results, source: str, name: str | None) -> Draft:
    """The run that makes `earlier`'s model again, from its recorded choices and seed."""
    choice = earlier.state.records[earlier.trial().model].metrics.get("choice")
    if not choice:
        raise BadInput(f"{earlier.name!r} was not made by `resladder train`. Use `resladder rerun`")
    changes = {"data.source": resolve_source(source), f"{_SEARCH}.choice": choice}
    draft = _searching(revise(earlier.state.run.experiment, changes, "--repeat"), name, now())
    if _PARENT in earlier.state.records:
        return _with_model(draft, earlier.state.records[_PARENT], earlier.state.run.parent)
    return draft


def _searching(experiment: Experiment, name: str | None, started: datetime) -> Draft:
    """The search depends on the clock, and the report names the run, so neither is reused."""
    draft = new_run(experiment, name)
    forced = tuple(stage.name for stage in draft.run.stages if stage.kind in ("train", "report"))
    return replace(draft, run=draft.run.replace(forced=forced, created=started))


def _continuing(draft: Draft, parent: Results) -> Draft:
    return _with_model(draft, parent.state.records[parent.trial().model], parent.name)


def _with_model(draft: Draft, record: StageRecord, parent: str | None) -> Draft:
    """Give the search another run's model as an input."""
    earlier = record.stage.replace(name=_PARENT, inputs={})
    stages = [
        stage.replace(inputs=stage.inputs | {"model": earlier.name})
        if isinstance(stage.spec, SearchSpec)
        else stage
        for stage in draft.run.stages
    ]
    run = draft.run.replace(stages=(earlier, *stages), kept=(earlier.name,), parent=parent)
    return replace(draft, run=run, inherited=[record.replace(stage=earlier, status="reused")])


def _settings_like(parent: Results, usual_nets: list[str]) -> dict[str, Any]:
    """The settings under which a new search sees the data and the nets as `parent` did."""
    spec = parent.state.records[parent.trial().model].stage.spec
    if spec.kind != "train" or not spec.dataset_sizes:
        raise BadInput(f"{parent.name!r} was made by learning in batches. Use `resladder learn`")
    earlier = Experiment.model_validate(parent.state.run.experiment)
    data = earlier.data.model_dump(mode="json", exclude_unset=True, exclude={"source", "limit"})
    settings = {f"data.{key}": value for key, value in data.items()}
    settings |= {"seeds": earlier.seeds[:1], f"{_SEARCH}.size": max(spec.dataset_sizes)}
    names = [f"timm:{net.title}" for net in spec.nets]
    # A search that had the usual nets gets those that its new budget allows as well.
    has_usual = isinstance(spec, SearchSpec) and names == [*DEFAULT_NETS][: len(names)]
    if not has_usual or len(names) > len(usual_nets):
        settings[f"{_SEARCH}.nets"] = [net.model_dump(mode="json") for net in spec.nets]
    if isinstance(spec, SearchSpec):
        settings[f"{_SEARCH}.resolutions"] = spec.search.resolutions
    return settings


def _fit_to_source(experiment: Experiment, *, is_size_free: bool) -> dict[str, Any]:
    """The settings that store no more pixels, and decode no more images, than can be used."""
    search = experiment.arms[ARM].search
    assert isinstance(search, Search)
    size, changes = search.size, {}
    is_size_free = is_size_free and size == LARGEST_SIZE
    if is_size_free and not any(net.weights for net in search.nets):
        size = max(side for side, least in _SCRATCH_SIZES.items() if search.minutes >= least)
    found = survey(experiment.data, size)
    if is_size_free:
        changes[f"{_SEARCH}.size"] = max(_SMALLEST_SIZE, found.side // 8 * 8)

    core_seconds = 60 * search.minutes * cores()
    decodable = _DECODING_SHARE * core_seconds / max(found.decode_seconds, 1e-5)
    limit = int(decodable * found.train / found.images)
    if all(net.weights for net in search.nets):
        limit = min(limit, int(_IMAGES_A_CORE_SECOND * core_seconds))
    limit = max(limit, _FEWEST_IMAGES)
    if limit < found.train and experiment.data.limit is None:
        changes["data.limit"] = limit
    return changes
