"""The head stage: features go in, and a calibrated model comes out."""

import shutil
import time
from typing import Any

import numpy as np
import torch

from resladder.data.view import DatasetView
from resladder.experiment.choice import FROZEN
from resladder.experiment.specs import HeadSpec
from resladder.heads.cascade import fit_cascade
from resladder.heads.extraction import Extractor
from resladder.heads.features import Features, Role
from resladder.heads.fitting import FittedHead
from resladder.models.classifier import Classifier
from resladder.runtime import bundle, heads
from resladder.runtime.context import Context, Outcome
from resladder.runtime.extraction import (
    build_net,
    labelled,
    open_extractor,
    release_net,
    training_order,
)
from resladder.runtime.feature_cache import tables_of
from resladder.runtime.learning import learn_batch
from resladder.runtime.new_scenes import hidden_cost
from resladder.search.entrants import Attempt
from resladder.search.race import WORTHWHILE
from resladder.tasks import Task, task_of
from resladder.training.device import Device


def run(spec: HeadSpec, context: Context) -> Outcome:
    started, device = time.monotonic(), Device.choose(spec.loop.replace(device="cpu"))
    metrics = learn_batch(spec, context, device) if spec.refit else _fit(spec, context, device)
    release_net()
    seconds = time.monotonic() - started
    return Outcome(metrics | {"train_seconds": seconds}, Device(device.torch).describe())


def _fit(spec: HeadSpec, context: Context, device: Device) -> dict[str, Any]:
    started, stored = time.monotonic(), DatasetView(context.locate("dataset"), spec.holdout)
    classes, table = stored.description.classes, tables_of(context, "features")
    extractor = open_extractor(spec, context, stored, device)
    if spec.lead:
        lead = (
            bundle.net_of(bundle.load_model(context.locate("model"))[0])
            if spec.is_lead_inherited
            else build_net(context, stored, spec.lead, spec.size, spec.seed)
        )
        extractor, table = _joined(lead, tables_of(context, FROZEN), extractor.net, table)
    task, order = task_of(stored.description), training_order(stored, spec.seed)
    train = labelled(table, stored, "train", order[: spec.images])
    train = train.having(role=Role.UNSEEN if spec.net else Role.TRAINED_ON)
    val, images = labelled(table, stored, "val"), len(train)
    # Images that were only kept from the net are the head's to learn, and judge it when left out.
    own_val = None if stored.holds_out else val.having(role=Role.TEST)
    rows = Features.join([train, own_val or val])
    fitted_rows = train if own_val else rows
    depths, names = extractor.quick_depths, heads.names(stored.whole)
    fitted = fit_cascade(
        fitted_rows, task, own_val, seed=spec.seed, names=names, partner_depths=depths
    )

    heads.save(context, extractor, fitted, rows, classes, bfloat16=spec.bfloat16)
    heads.save_scores(context, stored.whole, table, fitted, bfloat16=spec.bfloat16)
    blueprint, method = (
        extractor.net.blueprint,
        _method(spec, context, extractor.net.feature_depths),
    )
    attempt = Attempt(
        net=blueprint.net.title,
        size=blueprint.net.side(blueprint.size),
        view=blueprint.net.view(blueprint.size),
        method=method,
        images=len(fitted_rows),
        score=fitted.score,
        seconds=time.monotonic() - started,
    )
    roles = [member.weights.role for member in blueprint.net.members if member.weights]
    sources = [context.inputs[role].manifest.metrics for role in roles if role in context.inputs]
    rival = context.inputs["model"].manifest.metrics if "model" in context.inputs else {}
    metrics: dict[str, Any] = {
        "model": f"{attempt.net} at {attempt.view}, {method}, with a kernel head",
        "licence": " and ".join({each["licence"]: 0 for each in sources}) or rival.get("licence"),
        "split": "val" if own_val else "cross-validation",
        "mean_average_precision" if task.label_sets else "balanced_accuracy": fitted.score,
        "cross_validation": _cross_validation(
            context, stored, fitted, None if spec.net else extractor
        ),
        "is_frozen": spec.net is not None,
        "easy_share": fitted.easy_share,
        "images": len(fitted_rows),
        "choice": (spec.choice or {}) | {"images": images if images < len(order) else None},
        "warnings": [],
    }
    if spec.net and spec.is_only and 2 * images < len(order):
        metrics["warnings"].append(
            f"there was time for only {images:,} of {len(order):,} training images, "
            "so more --minutes should give a better model"
        )
    earlier = rival.get("tried", []) if "trained" in context.inputs else []
    if not _rival_is_better(context, stored, task, margin=WORTHWHILE if not spec.net else 1.0):
        earlier = [each | {"chosen": False} for each in earlier]
        return metrics | {"tried": [*earlier, attempt.replace(chosen=True).model_dump()]}
    for name in context.inputs["model"].manifest.files:
        shutil.copyfile(context.locate("model")(name), context.out / name)
    return rival | {"tried": [*earlier, attempt.model_dump()], "warnings": []}


def _joined(
    lead: Classifier, lead_table: Features, trained: Classifier, table: Features
) -> tuple[Extractor, Features]:
    """The two nets as a pair, and its features of the images that both have read."""
    places = table.places_of(lead_table.index["identity"])
    own = lead_table[places >= 0].down_to(lead.feature_depths - lead.quick_depths)
    lead.take_partner(trained)
    both = own.beside(table[places[places >= 0]], lead.quick_depths)
    return Extractor(lead, lead.feature_depths), both


def _method(spec: HeadSpec, context: Context, depths: int) -> str:
    if spec.net:
        is_cut = spec.depth and spec.depth < depths
        return f"frozen and cut at {spec.depth} of {depths} depths" if is_cut else "frozen"
    if not (rungs := (spec.choice or {}).get("rungs")):
        return "as the earlier run left it"
    verb = "fine-tuned" if rungs[-1]["net"].get("pretrained") else "trained from scratch"
    verb = f"the second {verb}" if spec.lead else verb
    sides = " and ".join(str(rung["net"].get("resolution") or rung["size"]) for rung in rungs)
    return f"{verb} up a ladder of {sides} px" if len(rungs) > 1 else verb


def _cross_validation(
    context: Context, stored: DatasetView, fitted: FittedHead, trained: Extractor | None
) -> dict[str, Any]:
    # Held-out groups are a random draw, in which a large class has its weight already.
    labels_N = stored.labels("val") if stored.holds_out else stored.whole.labels("train")
    figures = heads.cross_validation(fitted, torch.from_numpy(labels_N), fitted.task)
    # A source's own test split gives the stated figure, whatever the scenes.
    if figures and trained and not stored.description.has_own_test:
        cost = hidden_cost(trained, fitted, DatasetView(context.locate("dataset")))
        figures["kin_top1"] = max(0.0, figures["kin_top1"] - cost)
    return figures and figures | {"tuned": trained is not None}


def _rival_is_better(context: Context, stored: DatasetView, task: Task, margin: float) -> bool:
    """Whether the input model stays, judged on images that both left out."""
    rival = context.inputs.get("model")
    split = stored.origin("val") if stored.description.counts.get("val") else "train"
    name = f"{split}-scores.npy"
    if not (rival and name in rival.manifest.files and (context.out / name).exists()):
        return False
    read = context.fetched("dataset")
    if any(
        read.get(file, digest) != digest for file, digest in rival.manifest.dataset_files.items()
    ):
        return False  # Its scores are of other images.
    both_2NK = np.stack([np.load(context.out / name), np.load(context.locate("model")(name))])
    rows = stored.rows.get("val", stored.rows["train"])
    rows = rows[np.isfinite(both_2NK[:, rows, 0]).all(0)]
    if not len(rows):
        return False
    labels_N = torch.from_numpy(stored.whole.labels(split)[rows])
    own, others = (
        task.losses(task.logits(scores_NK), labels_N).mean()
        for scores_NK in torch.from_numpy(both_2NK[:, rows])
    )
    return bool(own > margin * others)
