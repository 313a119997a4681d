"""The train stage of `resladder train`: the best model that it can find in the time given."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from resladder.data.database import StoredDataset
from resladder.errors import BadInput
from resladder.experiment.specs import SearchSpec
from resladder.heads import features
from resladder.heads.features import Features, balanced_order
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.models.families import AnyNet
from resladder.models.probe import ProbedClassifier
from resladder.runtime import bundle, files
from resladder.runtime.context import Context, Outcome
from resladder.search.clock import Clock, measure_pace
from resladder.search.problem import Attempt, Candidate, Problem
from resladder.search.strategy import Parent, Strategy
from resladder.store.records import now
from resladder.training.device import Device

_CLOSING_SECONDS, _EXPORT_SECONDS = 3.0, 14.0
"""For saving, loading and reporting, and for an export, at a pace of one."""
_GRACE_SECONDS = 3.0
"""At most, and at most a tenth of the budget."""
_CLOSE_CALLS = 0.15
"""What scoring in bfloat16 spends on making its close calls again, as a share of the rest."""


def run(spec: SearchSpec, context: Context) -> Outcome:
    started, pace = time.monotonic(), measure_pace()
    device = Device.choose(spec.loop)
    stored = StoredDataset(context.locate("dataset"))
    closing = pace * (_CLOSING_SECONDS + _EXPORT_SECONDS * spec.search.exports)
    deadline = time.monotonic() + 60 * spec.search.minutes - _seconds_spent(context) - closing
    problem = _problem(spec, context, stored, device)
    with _ctrl_c_noted() as is_interrupted:
        clock = Clock(deadline, pace, is_interrupted, min(6 * spec.search.minutes, _GRACE_SECONDS))
        strategy = Strategy(problem, clock, _parent(context, problem), context.progress)
        best = strategy.search(spec.search)
        _write(best, problem, stored, context)
    overrun = best.image_seconds * problem.test_images - (deadline - time.monotonic())
    warnings = []
    if is_interrupted():
        warnings.append("the search was interrupted, so this is the best model so far")
    elif overrun > 0.15 * 60 * spec.search.minutes and not spec.search.choice:
        warnings.append(f"even the quickest model needs about {overrun:.0f} s more than the budget")
    fitted, images = best.choice.images, min(len(problem.train), features.MOST_KEPT)
    if not (best.is_trained or spec.search.choice) and 2 * fitted < images:
        warnings.append(
            f"there was time for only {fitted:,} of {images:,} training images, "
            "so more --minutes should give a better model"
        )
    metrics = _metrics(best, strategy.attempts, context)
    metrics |= {"train_seconds": time.monotonic() - started, "warnings": warnings}
    used = device if best.choice.training else Device(device.torch, best.choice.bfloat16)
    return Outcome(metrics, used.describe())


def _seconds_spent(context: Context) -> float:
    """The time that the run has taken so far. Waiting for a cluster's nodes does not count."""
    state = context.store.runs.state(context.run)
    searches = [stage for stage in state.run.to_run if isinstance(stage.spec, SearchSpec)]
    if state.run.engine == "local" and len(searches) == 1:
        return (now() - state.run.created).total_seconds()
    made = (artifact.manifest for artifact in context.inputs.values())
    return sum(manifest.seconds for manifest in made if manifest.run == state.run.id)


@contextmanager
def _ctrl_c_noted() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C only ends the search. A second, or SIGTERM, ends the stage."""
    noted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield noted.is_set
        return

    def note(*_: object) -> None:
        noted.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, note)
    try:
        yield noted.is_set
    finally:
        signal.signal(signal.SIGINT, before)


def _parent(context: Context, problem: Problem) -> Parent | None:
    if "model" not in context.inputs:
        return None
    model, _ = bundle.load_model(context.locate("model"))
    assert isinstance(model, Classifier)
    if model.blueprint.classes != problem.classes:
        raise BadInput("--from needs the earlier run's classes. To add some, use `resladder learn`")
    made = context.inputs["model"].manifest
    is_frozen = made.metrics.get("is_frozen", False)
    is_same_data = made.inputs.get("dataset") == context.inputs["dataset"].address
    kept = None
    if is_frozen and is_same_data and made.spec["seed"] == problem.seed:
        kept = Features.load(context.locate("model")(features.FILE))
        kept = kept[: made.metrics["choice"]["images"]]
    body = model.body if isinstance(model, ProbedClassifier) else model
    return Parent(body.to(problem.device.torch), is_frozen, kept)


def _write(best: Candidate, problem: Problem, stored: StoredDataset, context: Context) -> None:
    out = context.out
    bundle.save_model(best.assemble(problem.classes), stored.description, out)
    Features.join([best.train, *filter(None, [best.val])]).save(out / features.FILE)
    (out / "curve.json").write_text(json.dumps({"format": 2, "points": []}))
    # The evaluate stage takes these in place of running the net again.
    if problem.val and best.val:
        np.save(out / "val-scores.npy", best.fitted.head(best.val.values_ND).softmax(1).numpy())
    if not best.is_trained:
        scores_NK = torch.full((len(problem.train), len(problem.classes)), torch.nan)
        scores_NK[problem.order_N[: len(best.train)]] = best.fitted.logits_NK.softmax(1)
        np.save(out / "train-scores.npy", scores_NK.numpy())


def _metrics(best: Candidate, attempts: list[Attempt], context: Context) -> dict[str, Any]:
    own, net = best.attempt(0), best.choice.net
    source = context.inputs.get(net.weights.role) if net.weights else None
    return {
        "model": f"{own.net} at {own.size} px, {own.method}, with a kernel head",
        "licence": source.manifest.metrics["licence"] if source else None,
        "split": "val" if best.val else "cross-validation",
        "balanced_accuracy": own.score,
        "is_frozen": not best.is_trained,
        "rungs": [],
        "tried": [
            attempt.replace(chosen=attempt.replace(seconds=0) == own).model_dump()
            for attempt in attempts
        ],
        "choice": best.choice.model_dump(mode="json"),
    }


def _problem(spec: SearchSpec, context: Context, stored: StoredDataset, device: Device) -> Problem:
    described, size = stored.description, spec.search.size

    def build(net: AnyNet) -> Classifier:
        torch.manual_seed(spec.seed)
        blueprint = Blueprint(
            net=net, size=size, channels=described.channels, classes=described.classes
        )
        built = build_classifier(blueprint, torch.from_numpy(stored.mean(size)))
        if net.weights:
            built.load_pretrained(load_file(context.locate(net.weights.role)(net.weights.FILE)))
        return built.to(device.torch).eval()

    train = files.load_examples(stored, "train", size, device.torch)
    has_val = "val" in described.counts
    return Problem(
        train=train,
        order_N=balanced_order(train.labels_N.cpu(), spec.seed),
        val=files.load_examples(stored, "val", size, device.torch) if has_val else None,
        test_images=round(described.counts["test"] * (1 + _CLOSE_CALLS * device.bfloat16)),
        classes=described.classes,
        size=size,
        seed=spec.seed,
        device=device,
        build=build,
    )
