"""Checks that refuse a run before it spends time on training."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module

from resladder.errors import BadInput
from resladder.experiment.factories import factories_in, search_also
from resladder.experiment.specs import DatasetSpec, LearnSpec, Stage, TrainSpec, UpscaleSpec
from resladder.models.families import AnyNet
from resladder.models.family import Growth
from resladder.stages.contents import DESCRIPTION
from resladder.stages.user_code import read_code
from resladder.store.artifacts import Artifact
from resladder.store.records import Run

_Rung = tuple[AnyNet, int, Growth]
_KNOWN_ONLY_WHEN_BUILT = ("custom", "timm")


def check(run: Run) -> None:
    """Refuse a missing source or factory, before the run is recorded. It needs no torch."""
    from resladder.data.sources.reading import check_source

    for stage in run.to_run:
        if isinstance(stage.spec, DatasetSpec) and not stage.inputs:
            check_source(stage.spec.data.source)
    factories = factories_in([net.model_dump() for stage in run.to_run for net in stage.spec.nets])
    search_also(factories, run.code_folders)
    for factory in factories:
        read_code(factory)


def check_climb(run: Run, stage: Stage, inputs: Mapping[str, Artifact]) -> None:
    """Before a first rung trains, climb with untrained nets every ladder that begins there.

    It waits for the dataset, since a factory may have the channels and classes built in.
    """
    for ladder in _untried_ladders(run, stage):
        described = json.loads(inputs["dataset"].read(DESCRIPTION))
        _climb(ladder, described["channels"], tuple(described["classes"]))


def _untried_ladders(run: Run, first: Stage) -> list[list[_Rung]]:
    """The ladders that begin at this stage, and that only building their nets can check."""
    spec = first.spec
    if "model" in first.inputs or not any(n.family in _KNOWN_ONLY_WHEN_BUILT for n in spec.nets):
        return []
    ladders: list[list[_Rung]] = []
    if isinstance(spec, LearnSpec):
        growths = zip(spec.rungs, (Growth(), *spec.growths), strict=False)
        ladders = [[(rung.net, rung.size, growth) for rung, growth in growths]]
    elif isinstance(spec, TrainSpec):
        sizes = spec.budget.sizes if spec.budget else (spec.rung.size,)
        start = [(spec.rung.net, size, Growth()) for size in sizes]
        ladders = [start + above for above in _rungs_above(run.stages, first.name)]
    return [ladder for ladder in ladders if len(ladder) > 1]


def _climb(ladder: Sequence[_Rung], channels: int, classes: tuple[str, ...]) -> None:
    # Imported by name, as the stages are, since the engines that come here must not need torch.
    models = import_module("resladder.models.classifier")
    below = None
    for net, size, growth in ladder:
        try:
            built = models.build_classifier(
                models.Blueprint(net=net, size=size, channels=channels, classes=classes)
            )
            if below is not None:
                built.grow_from(below, growth)
        except BadInput as error:
            raise BadInput(f"the net cannot climb to {size} px: {error}") from error
        below = built


def _rungs_above(stages: Sequence[Stage], name: str) -> list[list[_Rung]]:
    """Each way up from a stage. Arms that begin alike share it."""
    ways = []
    for stage in (stage for stage in stages if stage.inputs.get("model") == name):
        spec = stage.spec
        own = [(spec.net, spec.size, spec.growth)] if isinstance(spec, UpscaleSpec) else []
        ways += [own + above for above in _rungs_above(stages, stage.name)]
    return ways or [[]]
