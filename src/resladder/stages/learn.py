"""The learn stage: an ensemble and one batch go in, and a new ensemble comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from resladder.data.database import StoredDataset
from resladder.data.labels import match_classes
from resladder.ensemble.learning import Batch, learn
from resladder.ensemble.model import Ensemble, EnsembleBlueprint
from resladder.ensemble.partition import split_into_batches
from resladder.errors import BadInput
from resladder.experiment.refit import MARGIN
from resladder.experiment.specs import LearnSpec, RetiredSpec
from resladder.heads.retention import forgetting_warnings
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.models.colour import with_channels
from resladder.runtime import bundle, files
from resladder.runtime.context import Context, Outcome
from resladder.runtime.partial_work import PartialWork
from resladder.training.batches import Examples
from resladder.training.device import Device
from resladder.training.scoring import apply

_BLUEPRINT = "blueprint.json"


def run(spec: LearnSpec | RetiredSpec, context: Context) -> Outcome:
    if isinstance(spec, RetiredSpec):
        raise BadInput("an earlier release ran this as one stage. Run `resladder learn` again")
    device = Device.choose(spec.loop)
    stored = StoredDataset(context.locate("dataset"))
    described = stored.description
    if described.label_sets:
        raise BadInput("an ensemble gives one class an image. For several, use `resladder train`")
    if "model" in context.inputs:
        ensemble, _ = bundle.load_model(context.locate("model"))
        assert isinstance(ensemble, Ensemble)
        if described.channels > ensemble.blueprint.channels:
            ensemble.admit_colour()
    else:
        vote = spec.learner.vote if spec.learner.method == "learn++" else "latest"
        size = spec.rungs[-1].size
        ensemble = Ensemble(EnsembleBlueprint(size=size, channels=described.channels, vote=vote))

    spelling, warnings = _spelling(stored, ensemble)
    batch = _batch(spec, stored, spelling, ensemble.blueprint.channels, device)
    pretrained = files.pretrained_tensors(context, spec.rungs[0].net)
    work = PartialWork(context, spec.loop)
    with work.saved_if_interrupted():
        members = _Members(work, device, context.progress)
        discarded = learn(ensemble, batch, spec, device, members, pretrained)
    bundle.save_model(ensemble, context)

    learned = ensemble.blueprint.batches[-1]
    if discarded and not learned.members:
        warnings.append("no member got half of this batch right, so the gate alone learned it")
    metrics: dict[str, Any] = {
        "images": len(batch.largest),
        "classes": len(batch.classes),
        "members": len(learned.members),
        "discarded": discarded,
        "train_seconds": learned.seconds,
        "class_of_label": {label: name for label, name in spelling.items() if label != name},
    }
    # An experiment's own batches share a test split, which its evaluate stage replays them on.
    if "model" in context.inputs and spec.batches.count == 1:
        old, new = (
            _before_and_after(ensemble, context, r, device) for r in ("old-dataset", "dataset")
        )
        metrics["retention"] = figures = {"split": "test splits", "old": old, "new": new}
        warnings += forgetting_warnings(figures, MARGIN)
    return Outcome(metrics | {"warnings": warnings}, device.describe())


@dataclass
class _Members:
    """Each member's seed follows from its number, so a resumed batch ends as a whole one does."""

    work: PartialWork
    device: Device
    progress: Callable[[str], None]
    count: int = 0

    @property
    def seconds(self) -> float:
        return self.work.seconds

    def next(self, train: Callable[[], Classifier]) -> Classifier:
        self.count += 1
        self.progress(f"member {self.count}")
        if self.count > len(self.work.pieces):
            member = train()
            text = bytearray(member.blueprint.model_dump_json().encode())
            self.work.add(
                member.state_dict() | {_BLUEPRINT: torch.frombuffer(text, dtype=torch.uint8)}
            )
            return member
        tensors = dict(self.work.pieces[self.count - 1])
        blueprint = Blueprint.model_validate_json(tensors.pop(_BLUEPRINT).numpy().tobytes())
        member = build_classifier(blueprint)
        member.load_state_dict(tensors)
        return member.to(self.device.torch)


def _spelling(stored: StoredDataset, ensemble: Ensemble) -> tuple[dict[str, str], list[str]]:
    """Each label's class. Labels that a dataset keeps apart stay apart."""
    labels = stored.description.classes
    spelling, warnings = match_classes(labels, ensemble.blueprint.classes)
    if len(set(spelling.values())) < len(labels):
        return {label: label for label in labels}, []
    return spelling, warnings


def _batch(
    spec: LearnSpec, stored: StoredDataset, spelling: dict[str, str], channels: int, device: Device
) -> Batch:
    labels = torch.from_numpy(stored.labels("train"))
    parts = split_into_batches(labels, spec.batches, spec.seed)
    rows = torch.cat(parts) if spec.learner.method == "joint" else parts[spec.batch]
    present, own_labels = labels[rows].unique(return_inverse=True)
    by_size = {}
    for rung in spec.rungs:
        images_NHWC = files.load_examples(stored, "train", rung.size, device.torch).take(rows)
        images_NCHW = with_channels(images_NHWC.permute(0, 3, 1, 2), channels)
        images_NHWC = images_NCHW.permute(0, 2, 3, 1).contiguous()
        by_size[rung.size] = Examples(images_NHWC, own_labels.to(device.torch))
    return Batch(by_size, tuple(spelling[stored.description.classes[label]] for label in present))


def _before_and_after(
    ensemble: Ensemble, context: Context, role: str, device: Device
) -> dict[str, Any]:
    """Top-1 on an input's test split, without the latest batch and with it."""
    stored = StoredDataset(context.locate(role)) if role in context.inputs else None
    if not (stored and stored.description.counts.get("test")):
        return {"before": None, "after": None, "images": 0}
    blueprint = ensemble.to(device.torch).eval().blueprint
    test = files.load_examples(stored, "test", blueprint.size, device.torch)
    places = {name: at for at, name in enumerate(blueprint.classes)}
    names = _spelling(stored, ensemble)[0].values()
    labels_N = test.labels_N.new_tensor([places.get(name, -1) for name in names])[test.labels_N]
    ends = list(dict(ensemble.moments()).items())[-2:]

    def guesses(images_NCHW: torch.Tensor) -> torch.Tensor:
        replayed = ensemble.replay(with_channels(images_NCHW, blueprint.channels), ends)
        return torch.stack([scores_NK.argmax(1) for scores_NK in replayed], 1)

    before, after = (apply(guesses, test) == labels_N[:, None]).cpu().double().mean(0).tolist()
    return {"before": before, "after": after, "images": len(test)}
