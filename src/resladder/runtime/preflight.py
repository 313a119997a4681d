"""Checks that refuse a run before it spends time on training."""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from resladder.errors import BadInput
from resladder.experiment.factories import factories_in, search_also
from resladder.experiment.specs import DatasetSpec, LearnSpec, Stage, TrainSpec, UpscaleSpec
from resladder.models.families import AnyNet
from resladder.models.family import Growth
from resladder.runtime.digests import DESCRIPTION
from resladder.runtime.user_code import read_code
from resladder.store.artifacts import Artifact
from resladder.store.records import Run

if TYPE_CHECKING:
    from resladder.models.classifier import Blueprint, Classifier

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


def check_nets(run: Run, stage: Stage, inputs: Mapping[str, Artifact]) -> None:
    """Before a first rung trains, see that every ladder that begins there can be climbed.

    It waits for the dataset, since a factory may have the channels and classes built in.
    """
    for ladder in _ladders_from(run, stage):
        # Imported by name, as stages are, since the engines that come here must not need torch.
        models = import_module("resladder.models.classifier")
        described = json.loads(inputs["dataset"].read(DESCRIPTION))
        data = {"channels": described["channels"], "classes": described["classes"]}
        plans = [models.Blueprint(net=net, size=size, **data) for net, size, _ in ladder]
        if plans[-1].net.family not in _KNOWN_ONLY_WHEN_BUILT:
            import_module("resladder.runtime.memory_check").check_fits(plans[-1])
        elif len(ladder) > 1:
            _climb(models.build_classifier, plans, [growth for *_, growth in ladder])


def _ladders_from(run: Run, first: Stage) -> list[list[_Rung]]:
    spec = first.spec
    if "model" in first.inputs:
        return []
    ladders: list[list[_Rung]] = []
    if isinstance(spec, LearnSpec):
        growths = zip(spec.rungs, (Growth(), *spec.growths), strict=False)
        ladders = [[(rung.net, rung.size, growth) for rung, growth in growths]]
    elif isinstance(spec, TrainSpec):
        sizes = spec.budget.sizes if spec.budget else (spec.rung.size,)
        start = [(spec.rung.net, size, Growth()) for size in sizes]
        ladders = [start + above for above in _rungs_above(run.stages, first.name)]
    return ladders


def _climb(
    build: Callable[["Blueprint"], "Classifier"], plans: list["Blueprint"], growths: list[Growth]
) -> None:
    below = build(plans[0])
    for plan, growth in zip(plans[1:], growths[1:], strict=True):
        try:
            above = build(plan)
            above.grow_from(below, growth)
            above.check_runs()
        except BadInput as error:
            raise BadInput(f"the net cannot climb to {plan.size} px: {error}") from error
        below = above


def _rungs_above(stages: Sequence[Stage], name: str) -> list[list[_Rung]]:
    """Each way up from a stage. Arms that begin alike share it."""
    ways = []
    for stage in (stage for stage in stages if stage.inputs.get("model") == name):
        spec = stage.spec
        own = [(spec.net, spec.size, spec.growth)] if isinstance(spec, UpscaleSpec) else []
        ways += [own + above for above in _rungs_above(stages, stage.name)]
    return ways or [[]]
