"""The select stage: short trials, and then the specs of the stages that make the model."""

import time
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from resladder.allocator import return_freed_memory
from resladder.data.view import DatasetView
from resladder.errors import BadInput
from resladder.experiment.choice import Choice, Route
from resladder.experiment.specs import SelectSpec
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features
from resladder.models.classifier import Classifier
from resladder.runtime import bundle
from resladder.runtime.budget import Deadline, ctrl_c_noted, interruption
from resladder.runtime.context import Context, Outcome
from resladder.runtime.extraction import (
    build_net,
    keep_loaded,
    offers_bfloat16,
    pixel_keys,
    training_order,
)
from resladder.runtime.feature_cache import FeatureCache, table_name
from resladder.search.clock import Clock, CountingClock
from resladder.search.entrants import Workload
from resladder.search.strategy import Strategy
from resladder.search.trials import Trials
from resladder.training.device import Device

_TOLERATED_OVERRUN, _CASCADE_STAKE = 0.15, 0.1
"""Shares of the budget."""


def run(spec: SelectSpec, context: Context) -> Outcome:
    started, device = time.monotonic(), Device.choose(spec.loop.replace(processes=1, nodes=1))
    stored = DatasetView(context.locate("dataset"))
    parent = _parent(context, stored)
    is_own_net = not parent or context.inputs["model"].manifest.metrics.get("is_frozen", False)
    metrics: dict[str, Any] = {}
    if spec.search.choice:
        choice = _recorded(spec.search.choice)
        routes = [Route(each) for each in (choice.lead_alone, choice) if each]
    else:
        routes, metrics = _search(spec, context, stored, device, parent, is_own_net=is_own_net)
        return_freed_memory()  # Or the tried nets would stay through a local run's later stages.

    size = max(stored.description.sizes) if is_own_net or not parent else parent.blueprint.size
    of = {"is_own_net": is_own_net, "is_only": len(routes) == 1}
    specs = [route.specs(size, spec.search.shards, spec.seed, **of) for route in routes]
    metrics |= {
        "specs": {name: one.model_dump(mode="json") for own in specs for name, one in own.items()},
        "optional": [name for own in specs[1:] for name in own],
        "train_seconds": time.monotonic() - started,
    }
    return Outcome(metrics, Device(device.torch).describe())


def _search(
    spec: SelectSpec,
    context: Context,
    stored: DatasetView,
    device: Device,
    parent: Classifier | None,
    *,
    is_own_net: bool,
) -> tuple[list[Route], dict[str, Any]]:
    search, counts = spec.search, stored.description.counts
    budget, run = 60 * search.minutes, context.store.runs.state(context.run).run
    parallel = 1 if run.engine == "local" or search.speed else search.shards
    load = Workload(
        images=counts["train"],
        scored=counts.get("val", 0) + counts.get("test", 0),
        classes=len(stored.description.classes),
        size=max(stored.description.sizes),
        parallel=parallel,
        # Several labels make no cascade, and shards read the test split sooner side by side.
        cascaded=0 if stored.description.label_sets or parallel > 1 else counts.get("test", 0),
        at_stake=_CASCADE_STAKE * budget,
    )
    with ctrl_c_noted() as is_interrupted:
        clock = (
            CountingClock(budget, search.speed, is_interrupted)
            if search.speed
            else Clock(Deadline(context, budget).left, is_interrupted)
        )
        closing = clock.closing_seconds(exports=search.exports)
        clock.end -= closing
        trials = Trials(
            stored=stored,
            order=training_order(stored, spec.seed),
            keys=pixel_keys(stored, "train"),
            clock=clock,
            device=device,
            may_round=offers_bfloat16(device),
            seed=spec.seed,
            build=lambda net, size: build_net(context, stored, net, size, spec.seed),
            cache=partial(_cache, context, stored),
            report=context.progress,
        )
        strategy = Strategy(search, trials, load, budget - closing, parent, not is_own_net)
        routes = strategy.decide()
    if trials.holds(first := routes[0].choice.net):
        keep_loaded(context, trials.body(first))
    metrics: dict[str, Any] = {"tried": [attempt.model_dump() for attempt in trials.attempts]}
    if strategy.overrun > _TOLERATED_OVERRUN * budget:
        late = f"even the quickest model needs about {strategy.overrun:.0f} s more than the budget"
        metrics["warnings"] = [late]
    return routes, metrics | interruption(is_interrupted())


def _cache(
    context: Context, stored: DatasetView, extractor: Extractor, sample: Features
) -> list[int]:
    """Keep the sample's features for the features stage, and count those that it will find."""
    name, described = table_name(extractor, stored.description), stored.description
    sample.save(context.out / name)
    keys = [pixel_keys(stored, split) for split, count in described.counts.items() if count]
    cache = FeatureCache(context, name, 1, np.concatenate(keys))
    return [max(len(sample), cache.count(depth + 1)) for depth in range(extractor.depth)]


def _parent(context: Context, stored: DatasetView) -> Classifier | None:
    if "model" not in context.inputs:
        return None
    model, _ = bundle.load_model(context.locate("model"))
    if model.blueprint.classes != stored.description.classes:
        raise BadInput("--from needs the earlier run's classes. To add some, use `resladder learn`")
    if bool(bundle.thresholds_of(model.blueprint)) != bool(stored.description.label_sets):
        raise BadInput("--from needs the earlier run's task: one class an image, or several labels")
    return bundle.net_of(model)


def _recorded(fields: dict[str, Any]) -> Choice:
    try:
        return Choice.model_validate({key: v for key, v in fields.items() if v is not None})
    except ValidationError as error:
        raise BadInput(f"search.choice is not one that this release can repeat: {error}") from None
