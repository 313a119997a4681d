"""The learn stage: an ensemble and one batch go in, and a new ensemble comes out."""

import torch

from resladder.data.database import StoredDataset
from resladder.ensemble.learning import Batch, learn
from resladder.ensemble.model import Ensemble, EnsembleBlueprint
from resladder.ensemble.partition import deal
from resladder.experiment.specs import LearnSpec, RefitSpec
from resladder.stages import files, model_files, refit
from resladder.stages.context import Context, Outcome
from resladder.training.batches import Examples
from resladder.training.device import Device


def run(spec: LearnSpec | RefitSpec, context: Context) -> Outcome:
    if isinstance(spec, RefitSpec):
        return refit.run(spec, context)
    device = Device.choose(spec.loop)
    stored = StoredDataset(context.locate("dataset"))
    if "model" in context.inputs:
        ensemble, _ = model_files.load_model(context.locate("model"))
        assert isinstance(ensemble, Ensemble)
    else:
        blueprint = EnsembleBlueprint(
            size=spec.rungs[-1].size,
            channels=stored.description.channels,
            vote=spec.learner.vote if spec.learner.method == "learn++" else "latest",
        )
        ensemble = Ensemble(blueprint)

    batch = _batch(spec, stored, ensemble.blueprint.channels, device)
    pretrained = files.pretrained_tensors(context, spec.rungs[0].net)
    discarded = learn(ensemble, batch, spec, device, context.progress, pretrained)
    model_files.save_model(ensemble, stored.description, context.out)
    lesson = ensemble.blueprint.lessons[-1]
    metrics = {
        "images": len(batch.largest),
        "classes": len(batch.classes),
        "members": len(lesson.members),
        "discarded": discarded,
        "train_seconds": lesson.seconds,
        "warnings": ["no member got half of this batch right, so the gate alone learned it"]
        if discarded and not lesson.members
        else [],
    }
    return Outcome(metrics, device.describe())


def _batch(spec: LearnSpec, stored: StoredDataset, channels: int, device: Device) -> Batch:
    labels = torch.from_numpy(stored.labels("train"))
    hands = deal(labels, spec.batches, spec.seed)
    rows = torch.cat(hands) if spec.learner.method == "joint" else hands[spec.batch]
    present, own_labels = labels[rows].unique(return_inverse=True)
    by_size = {}
    for rung in spec.rungs:
        images_NHWC = files.load_examples(stored, "train", rung.size, device.torch).take(rows)
        images_NCHW = model_files.with_channels(images_NHWC.permute(0, 3, 1, 2), channels)
        images_NHWC = images_NCHW.permute(0, 2, 3, 1).contiguous()
        by_size[rung.size] = Examples(images_NHWC, own_labels.to(device.torch))
    return Batch(by_size, tuple(stored.description.classes[label] for label in present))
