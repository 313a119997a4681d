"""The evaluate stage: a model's accuracy on a dataset's test split."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch.nn.functional as F

from resladder.data.database import StoredDataset
from resladder.ensemble.model import Ensemble
from resladder.ensemble.progress import learning_curves
from resladder.experiment.solver import Loop
from resladder.experiment.specs import EvaluateSpec
from resladder.models.classifier import Classifier
from resladder.stages import files, model_files
from resladder.stages.context import Context, Outcome
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.loop import timed
from resladder.training.scoring import apply, summarise

_HEADLINES = ("images", "top1", "top5", "calibration_error", "after_batch", "forgetting")


def run(_: EvaluateSpec, context: Context) -> Outcome:
    device = Device.choose(Loop(precision="float32"))
    model, _card = model_files.load_model(context.locate("model"))
    with timed(device) as elapsed:
        stored = StoredDataset(context.locate("dataset"))
        test = files.load_examples(stored, "test", model.blueprint.size, device.torch)
        evaluation = evaluate(model.to(device.torch), test, stored.description.classes)
    (context.out / "evaluation.json").write_text(json.dumps({"format": 1, **evaluation}))
    metrics = {name: evaluation[name] for name in _HEADLINES if name in evaluation}
    return Outcome(metrics | {"eval_seconds": elapsed()}, device.describe())


def evaluate(model: Classifier | Ensemble, test: Examples, named: Sequence[str]) -> dict[str, Any]:
    """Classes are matched by name. An image of a class that the model lacks counts as wrong."""
    blueprint = model.blueprint
    index = {name: at for at, name in enumerate(dict.fromkeys([*blueprint.classes, *named]))}
    test = replace(
        test, labels_N=test.labels_N.new_tensor([index[n] for n in named])[test.labels_N]
    )
    if test.images.shape[3] != blueprint.channels:
        images = apply(lambda batch: model_files.with_channels(batch, blueprint.channels), test)
        test = replace(test, images=images.permute(0, 2, 3, 1).contiguous())

    confidences = apply(model.confidences, test)
    unknown = len(index) - len(blueprint.classes)
    summary = summarise(F.pad(confidences, (0, unknown), value=-1).cpu(), test.labels_N.cpu())
    curves = learning_curves(model, test) if isinstance(model, Ensemble) else {}
    return {"classes": list(index), "images": len(test), **summary, **curves}
