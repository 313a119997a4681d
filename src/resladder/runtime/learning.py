"""Teaching a model a batch: its head is fitted again, to old and new features together.

The net does not change, so this is joint training on its features. The order of the batches does
not matter, and prediction costs one pass of one net however many there were.
"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from resladder.data.database import StoredDataset
from resladder.data.labels import match_classes
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.experiment.specs import HeadSpec
from resladder.heads.cascade import fit_cascade
from resladder.heads.features import NO_GUESS, Features, Role
from resladder.heads.fitting import apply_head, fit_head, with_guesses
from resladder.heads.label_sets import Batch, united
from resladder.heads.retention import Retention, forgetting_warnings, merged, relabelled
from resladder.heads.stand_ins import last_layer, stand_ins
from resladder.labels.sets import NO_LABEL, LabelSets, as_sets, translated, truths
from resladder.models.colour import with_channels
from resladder.models.probe import ProbedClassifier
from resladder.runs.ledger import LEDGER, read_ledger
from resladder.runtime import bundle, files, heads
from resladder.runtime.context import Context
from resladder.runtime.extraction import labelled, open_extractor
from resladder.runtime.feature_cache import tables_of
from resladder.runtime.kept_features import KEPT, read_kept
from resladder.runtime.lineage import seen_by
from resladder.tasks import Task
from resladder.tasks.multi_label import MultiLabel
from resladder.tasks.single_label import SingleLabel
from resladder.training.device import Device
from resladder.training.scoring import apply

RETENTION = "retention.npz"
_INHERITED = ("model", "licence", "is_frozen")
_ROLES: dict[Split, Role] = {"train": Role.TRAINED_ON, "val": Role.TEST, "test": Role.TEST}
"""Of the splits of the dataset that a net was trained on."""
_COLOUR = (
    "the model takes colour from now on. It knows its old classes from grey images alone, "
    "so teach it some of theirs in colour if it will meet those"
)
_GREY = (
    "this batch is in colour, but the net was built for grey images and sees it as grey. "
    "A pretrained net, which is the default of `resladder train`, can add colour"
)
_SOURCES = {Role.UNSEEN: "kept features, each left out in turn", Role.TEST: "the old scored splits"}


def learn_batch(spec: HeadSpec, context: Context, device: Device) -> dict[str, Any]:
    """Write the new model, and give its metrics."""
    metrics = _Learning(spec, context, device).run()
    ledger = read_ledger(context.inputs["model"]).with_files(spec.files)
    (context.out / LEDGER).write_bytes(ledger.encode())
    return metrics


class _Learning:
    def __init__(self, spec: HeadSpec, context: Context, device: Device) -> None:
        assert spec.refit
        self.spec, self.context, self.changes = spec, context, spec.refit
        self.parent = context.inputs["model"]
        self.model = bundle.load_model(context.locate("model"))[0]
        self.known = self.model.blueprint.classes
        has_batch = "dataset" in context.inputs
        self.batch = StoredDataset(context.locate("dataset")) if has_batch else None
        self.extractor = open_extractor(spec, context, self.batch, device)
        self.task = (
            self.model if isinstance(self.model, ProbedClassifier) else self.extractor.net
        ).task
        self.warnings: list[str] = []
        if self.batch and self.batch.description.label_sets and not self.task.label_sets:
            raise BadInput("this batch has several labels an image, and the model gives one class")
        self.old_labels = self.task.label_sets or (), self.known
        """With several labels an image, the old rows' table of sets, and its labels' names."""

    def run(self) -> dict[str, Any]:
        named = self._spelled(self.batch) if self.batch else []
        everything = [*dict.fromkeys([*self.known, *named])]
        self.changes.check(everything)
        classes = self.changes.applied_to(everything)
        renamed = [*map(self.changes.name_of, everything)]
        new = self._new_rows(self.batch, named, everything) if self.batch else None
        old, origin = self._old_rows(new)
        is_renaming = not self.batch and len(classes) == len(self.known)
        task: Task = SingleLabel(len(classes))
        if not self.task.label_sets:
            old, new = (rows and relabelled(rows, renamed, classes) for rows in (old, new))
        elif old and not (is_renaming and isinstance(self.model, ProbedClassifier)):
            old, new, task = self._united(old, new, named, classes)
        spellings = zip(self.batch.description.classes if self.batch else (), named, strict=True)
        named_now = {label: self.changes.name_of(name) for label, name in spellings}
        metrics: dict[str, Any] = {
            **{name: self.parent.manifest.metrics.get(name) for name in _INHERITED},
            "images": len(new or ()),
            "classes": len(classes),
            "added": [name for name in classes if name not in renamed[: len(self.known)]],
            "removed": [name for name in self.changes.remove if name in everything],
            "class_of_label": {label: name for label, name in named_now.items() if label != name},
            "old_classes_from": origin,
            "kept": len(old or ()),
        }
        if is_renaming and (old is None or isinstance(self.model, ProbedClassifier)):
            self._rename(classes, old)
        elif old is None:
            raise BadInput(
                "this net keeps no features and its images are gone, so its classes can be merged "
                "or removed only along with new images. Pass --data"
            )
        else:
            metrics |= self._fit(merged(old, new) if new else old, old, classes, task)
        return metrics | {"warnings": self.warnings}

    def _united(
        self, old: Features, new: Features | None, named: list[str], classes: tuple[str, ...]
    ) -> tuple[Features, Features | None, Task]:
        def batch(rows: Features, sets: LabelSets | None, names: Sequence[str]) -> Batch:
            return Batch(rows, sets or (), [*map(self.changes.name_of, names)])

        added = batch(new, self.batch.description.label_sets, named) if new and self.batch else None
        return united(batch(old, *self.old_labels), added, classes)

    @cached_property
    def _table(self) -> Features:
        return tables_of(self.context, "features")

    def _rename(self, classes: tuple[str, ...], kept: Features | None) -> None:
        model = self.model if isinstance(self.model, ProbedClassifier) else self.extractor.net
        model.blueprint = model.blueprint.replace(classes=classes)
        bundle.save_model(model, self.context)
        if kept:
            kept.save(self.context.out / KEPT)
        if bundle.HELD_OUT in self.parent.manifest.files:
            (self.context.out / bundle.HELD_OUT).write_bytes(self.parent.read(bundle.HELD_OUT))

    def _fit(
        self, rows: Features, old: Features, classes: tuple[str, ...], task: Task
    ) -> dict[str, Any]:
        self.context.progress("fitting the head")
        train = rows[rows.index["role"] != Role.TEST]
        depths, seed = self.extractor.quick_depths, self.spec.seed
        fitted = fit_cascade(train, task, seed=seed, partner_depths=depths)
        probe, net = bundle.probe_of(self.model), self.extractor.net.blueprint.net
        is_rounded = bool(probe and probe.bfloat16)
        kept = heads.save(self.context, self.extractor, fitted, rows, classes, bfloat16=is_rounded)
        if self.batch:
            heads.save_scores(self.context, self.batch, self._table, fitted, bfloat16=is_rounded)
        counts_K = (task.truths(train.labels_N.unique()) == 1).sum(0)
        if empty := [name for name, count in zip(classes, counts_K, strict=True) if not count]:
            self.warnings.append(
                f"no image is left of {empty[:5]}. Drop such a class with --remove"
            )
        model = self.parent.manifest.metrics.get("model")
        return {
            "model": model or f"{net.title} at {self.spec.size} px, with a kernel head",
            "retention": self._retention(rows, kept, len(old), classes, task),
            "cross_validation": heads.cross_validation(fitted, train.labels_N, task),
            "easy_share": fitted.easy_share,
            "kept": len(kept),
        }

    def _retention(
        self, before: Features, after: Features, old: int, classes: tuple[str, ...], task: Task
    ) -> dict[str, Any]:
        """On the images that both models can be fairly judged on. The first `old` rows are old."""
        index, is_new = before.index, np.arange(len(before)) >= old
        is_fair = np.isin(index["role"], (Role.UNSEEN, Role.TEST))
        is_fair &= (after.index["guess"] != NO_GUESS) & (is_new | (index["guess"] != NO_GUESS))
        retention = Retention(
            labels=task.strata(before.labels_N).numpy()[is_fair],
            groups=index["group"][is_fair],
            before=(index["guess"] == index["label"])[is_fair],
            after=(after.index["guess"] == index["label"])[is_fair],
            is_new=is_new[is_fair],
        )
        np.savez(self.context.out / RETENTION, **asdict(retention))
        figures = retention.figures([*classes, NO_LABEL])
        self.warnings += forgetting_warnings(figures, self.changes.margin)
        used = [words for role, words in _SOURCES.items() if role in index["role"][is_fair]]
        return {"split": ", and ".join(used) or "no image", **figures}

    def _spelled(self, dataset: StoredDataset) -> list[str]:
        """A dataset's classes, as the model spells them."""
        if not self.spec.merge_labels:
            return list(dataset.description.classes)
        spelling, warnings = match_classes(dataset.description.classes, self.known)
        self.warnings += warnings
        return [spelling[name] for name in dataset.description.classes]

    def _new_rows(self, batch: StoredDataset, named: list[str], everything: list[str]) -> Features:
        if batch.description.channels > self.model.blueprint.channels:
            self.warnings.append(_COLOUR if self.extractor.net.blueprint.channels == 3 else _GREY)
        rows = labelled(self._table, batch, "train")
        rows = rows if self.task.label_sets else relabelled(rows, named, everything)
        if not self.parent.manifest.metrics.get("is_frozen"):
            is_seen = seen_by(self.parent, batch, "train")
            rows = rows.having(role=np.where(is_seen, Role.TRAINED_ON, Role.UNSEEN))
        return self._guessed(rows, batch, "train", named)

    def _old_rows(self, new: Features | None) -> tuple[Features | None, str]:
        """What stands for the old classes, and where it is from."""
        if kept := read_kept(self.parent.manifest, self.context.locate("model")):
            if (kept.index["guess"] == NO_GUESS).all():
                kept = with_guesses(kept, fit_head(kept, self.task, seed=self.spec.seed))
            return kept, "kept features"
        if "old-dataset" in self.context.inputs:
            return self._from_old_images(), "one pass over the old images"
        return new and self._from_last_layer(new), "the last layer alone"

    def _from_old_images(self) -> Features:
        dataset = StoredDataset(self.context.locate("old-dataset"))
        names, table = self._spelled(dataset), tables_of(self.context, "old-features")
        if missing := [name for name in self.known if name not in names]:
            raise BadInput(
                f"the net's source has changed, and has no images of {missing[:5]}. Put them back, "
                "or pass --no-old-images to go by the net's last layer alone"
            )
        places = np.array([self.known.index(n) if n in self.known else NO_GUESS for n in names])
        if sets := dataset.description.label_sets:
            places, self.old_labels = np.arange(len(sets)), (sets, tuple(names))
        parts = []
        for split in (split for split in _ROLES if dataset.description.counts.get(split)):
            rows = labelled(table, dataset, split)
            rows = rows.having(label=places[dataset.labels(split)], role=_ROLES[split])
            if split != "train":
                is_seen = seen_by(self.parent, dataset, split)
                rows = rows.having(role=np.where(is_seen, Role.TRAINED_ON, _ROLES[split]))
                rows = self._guessed(rows, dataset, split, names)
            parts.append(rows[rows.index["label"] != NO_GUESS])
        return Features.join(parts)

    def _from_last_layer(self, new: Features) -> Features:
        net = self.extractor.net
        shape = (2, net.blueprint.channels, net.blueprint.size, net.blueprint.size)
        noise = torch.randint(256, shape, generator=torch.Generator().manual_seed(0)).byte()
        if self.task.label_sets or not (layer := last_layer(net, noise)):
            raise BadInput(
                f"a {net.blueprint.net.title} net cannot be taught from its last layer alone, and "
                "neither its dataset nor its source is at hand. Put the source back, or train anew"
            )
        self.warnings.append(
            "the old images were not at hand, so the old classes are known from the net's last "
            "layer alone. That costs accuracy: score the model on them with `resladder evaluate`"
        )
        return stand_ins(layer, new, self.spec.seed)

    def _guessed(
        self, rows: Features, dataset: StoredDataset, split: Split, names: list[str]
    ) -> Features:
        """A whole split's rows, with the parent's guesses. `names` are the dataset's classes."""
        task = self.task
        if sets := dataset.description.label_sets:
            own_SK = translated(truths(sets, len(names)), names, self.known)
            task = MultiLabel.of(len(self.known), as_sets(own_SK), task.thresholds)
        return rows.having(guess=task.guesses(self._logits(rows, dataset, split), rows.labels_N))

    def _logits(self, rows: Features, dataset: StoredDataset, split: Split) -> Tensor:
        if isinstance(self.model, ProbedClassifier):
            return apply_head(self.model.head, rows)
        net = self.extractor.net
        examples = files.load_examples(dataset, split, self.spec.size, torch.device("cpu"))
        return apply(lambda batch: net(with_channels(batch, net.blueprint.channels)), examples)
