"""The learn stage of a single net: its head is fitted again, to old and new features together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from resladder.data.database import StoredDataset
from resladder.data.labels import match_classes
from resladder.ensemble.memory import NOTES, Memory, Role
from resladder.ensemble.model import Ensemble
from resladder.ensemble.refit import forgetting_warnings, refit, retention
from resladder.ensemble.stand_ins import last_layer, stand_ins
from resladder.errors import BadInput
from resladder.experiment.data import Split
from resladder.experiment.specs import RefitSpec
from resladder.heads.features import MOST_KEPT
from resladder.heads.ridge import fit_head
from resladder.models.classifier import Classifier
from resladder.models.probe import ProbedClassifier
from resladder.runs.ledger import LEDGER, read_ledger
from resladder.runtime import bundle
from resladder.runtime.context import Context, Outcome
from resladder.runtime.extraction import Extractor
from resladder.runtime.kept_features import fitted_rows, read_memory
from resladder.runtime.partial_work import PartialWork
from resladder.training.device import Device

_MOST_SCORED = 1000
_INHERITED = ("model", "licence")


def run(spec: RefitSpec, context: Context) -> Outcome:
    device = Device.choose(spec.loop)
    work = PartialWork(context, spec.loop)
    with work.saved_if_interrupted():
        refitting = _Refitting(spec, context, device, work)
        metrics = refitting.run()
    ledger = read_ledger(context.inputs["model"]).with_files(spec.files)
    (context.out / LEDGER).write_bytes(ledger.encode())
    return Outcome(metrics | {"train_seconds": work.seconds}, refitting.extractor.device.describe())


class _Refitting:
    def __init__(
        self, spec: RefitSpec, context: Context, device: Device, work: PartialWork
    ) -> None:
        self.spec, self.context = spec, context
        self.parent = context.inputs["model"].manifest
        model, self.card = bundle.load_model(context.locate("model"))
        net = model.members[-1] if isinstance(model, Ensemble) else model  # A `joint` arm's.
        assert isinstance(net, Classifier)
        self.net = net.to(device.torch)
        self.known = net.blueprint.classes
        self.batch = (
            StoredDataset(context.locate("dataset")) if "dataset" in context.inputs else None
        )
        self.extractor = Extractor(self.net, device, work, spec.seed, context.progress)
        self.warnings: list[str] = []

    def run(self) -> dict[str, Any]:
        settings = self.spec.refit
        named = self._spelled(self.batch) if self.batch else []
        everything = [*dict.fromkeys([*self.known, *named])]
        settings.check(everything)
        classes = settings.applied_to(everything)
        is_renaming = not self.batch and len(classes) == len(self.known)

        new = self._new_rows(self.batch, [*map(everything.index, named)]) if self.batch else None
        old, origin = self._old_rows(new)
        if old is None and not is_renaming:
            raise BadInput(
                "this net keeps no features and its images are gone, so its classes can be merged "
                "or removed only along with new images. Pass --data"
            )
        renamed = [*map(settings.name_of, everything)]
        old, new = (rows and rows.relabelled(renamed, classes) for rows in (old, new))
        metrics: dict[str, Any] = {
            **{name: self.parent.metrics.get(name) for name in _INHERITED},
            "images": len(new or ()),
            "classes": len(classes),
            "added": [name for name in classes if name not in renamed[: len(self.known)]],
            "class_of_label": self._classes_of_labels(named),
            "old_classes_from": origin,
            "kept": len(old or ()),
        }
        if old is None or (is_renaming and isinstance(self.net, ProbedClassifier)):
            self.net.blueprint = self.net.blueprint.replace(classes=classes)
            self._write(self.net, old)
        else:
            metrics |= self._fit(old, new, classes)
        return metrics | {"warnings": self.warnings}

    def _fit(self, old: Memory, new: Memory | None, classes: tuple[str, ...]) -> dict[str, Any]:
        self.context.progress("fitting the head")
        refitted = refit(old, new, len(classes), self.spec.seed)
        body, kept = self.extractor.body, refitted.after
        probe = self.net.blueprint.probe
        learned = ProbedClassifier.assemble(
            body,
            refitted.head,
            kept.features.widths,
            classes,
            bfloat16=bool(probe and probe.bfloat16),
        )
        self._write(learned, kept)
        figures = retention(refitted, classes)
        self.warnings += forgetting_warnings(figures, self.spec.refit.margin)
        counts_K = kept.labels_N[kept.roles_N != Role.TEST].bincount(minlength=len(classes))
        if empty := [name for name, count in zip(classes, counts_K, strict=True) if not count]:
            self.warnings.append(
                f"no image is left of {empty[:5]}. Drop such a class with --remove"
            )
        model = self.parent.metrics.get("model") or (
            f"{body.blueprint.net.title} at {self.spec.size} px, with a kernel head"
        )
        return {"model": model, "retention": figures, "kept": len(kept)}

    def _classes_of_labels(self, named: Sequence[str]) -> dict[str, str | None]:
        """The batch's labels that are not their classes' names. A removed one has None."""
        labels = self.batch.description.classes if self.batch else ()
        pairs = zip(labels, map(self.spec.refit.name_of, named), strict=True)
        return {label: name for label, name in pairs if label != name}

    def _spelled(self, dataset: StoredDataset) -> list[str]:
        """A dataset's classes, as the model spells them."""
        spelling, warnings = match_classes(dataset.description.classes, self.known)
        self.warnings += warnings if self.spec.merge_labels else []
        return [spelling[n] if self.spec.merge_labels else n for n in dataset.description.classes]

    def _new_rows(self, batch: StoredDataset, labels: Sequence[int]) -> Memory:
        if batch.description.channels > self.net.blueprint.channels:
            self.warnings.append(self.extractor.admit_colour())
        if (count := batch.description.counts["train"]) > MOST_KEPT:
            self.warnings.append(f"a model keeps {MOST_KEPT:,} images' features, not all {count:,}")
        return self.extractor.rows(batch, "train", labels, Role.UNSEEN, MOST_KEPT)

    def _old_rows(self, new: Memory | None) -> tuple[Memory | None, str]:
        """What stands for the old classes, and where it is from."""
        if memory := read_memory(self.parent, self.context.locate("model")):
            has_guesses = NOTES in self.parent.files
            return memory if has_guesses else self._with_guesses(memory), "kept features"
        if "old-dataset" in self.context.inputs:
            return self._from_old_images(), "one pass over the old images"
        return new and self._from_last_layer(new), "the last layer alone"

    def _with_guesses(self, memory: Memory) -> Memory:
        assert isinstance(self.net, ProbedClassifier)
        rows, device = fitted_rows(self.parent), self.net.head.bias_K.device
        guesses_N: Tensor = self.net.head(memory.features.values_ND.to(device)).argmax(1).cpu()
        if self.parent.metrics["is_frozen"]:
            left_out_NK = fit_head(memory.features[:rows], len(self.known)).logits_NK
            guesses_N[:rows] = left_out_NK.argmax(1)
        return replace(memory, guesses_N=guesses_N)

    def _from_old_images(self) -> Memory:
        dataset = StoredDataset(self.context.locate("old-dataset"))
        names, described = self._spelled(dataset), dataset.description
        if missing := [name for name in self.known if name not in names]:
            raise BadInput(
                f"the net's source has changed, and has no images of {missing[:5]}. Put them back, "
                "or pass --no-old-images to go by the net's last layer alone"
            )
        labels = [self.known.index(name) if name in self.known else None for name in names]
        uses: tuple[tuple[Split, Role, int], ...] = (
            ("train", Role.TRAINED_ON, MOST_KEPT),
            ("val", Role.UNSEEN, _MOST_SCORED),
            ("test", Role.TEST, _MOST_SCORED),
        )
        parts = [
            self.extractor.rows(dataset, split, labels, role, most)
            for split, role, most in uses
            if described.counts.get(split)
        ]
        return Memory.join(parts)

    def _from_last_layer(self, new: Memory) -> Memory:
        blueprint = self.net.blueprint
        shape = (2, blueprint.channels, blueprint.size, blueprint.size)
        noise = torch.randint(256, shape, generator=torch.Generator().manual_seed(0)).byte()
        if not (layer := last_layer(self.net, noise.to(self.extractor.device.torch))):
            raise BadInput(
                f"a {blueprint.net.title} net cannot be taught from its last layer alone, and "
                "neither its dataset nor its source is at hand. Put the source back, or train anew"
            )
        self.warnings.append(
            "the old images were not at hand, so the old classes are known from the net's last "
            "layer alone. That costs accuracy: score the model on them with `resladder evaluate`"
        )
        return Memory.of(stand_ins(layer, new.features, self.spec.seed), Role.STAND_IN)

    def _write(self, model: Classifier, memory: Memory | None) -> None:
        out, earlier = self.context.out, self.card
        card = bundle.Card(
            blueprint=model.blueprint,
            fit=earlier.fit,
            decoding_version=earlier.decoding_version,
            pixel_range=self.batch.description.pixel_range if self.batch else earlier.pixel_range,
        )
        (out / bundle.CARD).write_bytes(card.encode())
        save_file(bundle.storable(model.state_dict()), out / bundle.WEIGHTS)
        if memory:
            memory.save(out)
