"""Scoring a model on a source, and saying what was scored."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from resladder.data.database import Decoding
from resladder.data.sources.tree import Found
from resladder.ensemble.model import Ensemble
from resladder.errors import DamagedArtifact
from resladder.models.classifier import Classifier
from resladder.serving.labelled import decode_examples, open_stored
from resladder.stages.evaluate import evaluate
from resladder.store.artifacts import Artifact

_OF_OTHER_IMAGES = ("images", "top1", "top5", "balanced_accuracy", "macro_f1")


def score_source(
    model: Classifier | Ensemble,
    decoding: Decoding,
    found: Found,
    datasets: Sequence[Artifact],
    scratch: Path,
) -> dict[str, Any]:
    """Score the test split, or everything if there is none. `datasets` are the model's own."""
    digest_size, trained = _training_digests(datasets, scratch)
    size = model.blueprint.size
    decoded = decode_examples(found.test or found.train, size, decoding, scratch, digest_size)
    part = decoded.part
    scored = evaluate(model, decoded.examples, part.classes)
    unknown = [name for name in part.classes if name not in model.blueprint.classes]
    warnings = [
        *found.reading.notices,
        *(f"skipped {name}: {cause}" for name, cause in part.damaged),
        *(f"the model has no class {name!r}, so gets it wrong" for name in unknown),
        *decoded.warnings,
    ]
    if found.unused:
        warnings.append(f"{len(found.unused):,} file(s) not used, such as {found.unused[0]}")

    rows = [at for at, digest in enumerate(part.digests["test"]) if digest not in trained]
    seen, others = scored["images"] - len(rows), None
    if seen:
        warnings.append(
            f"{seen:,} of these {scored['images']:,} images are the model's own training images, "
            "so the figures overstate its accuracy on new ones"
        )
    elif not trained:
        warnings.append("the model's dataset is not at hand, so these may be its training images")
    if seen and rows:
        again = evaluate(model, decoded.examples.subset(torch.tensor(rows)), part.classes)
        others = {name: again[name] for name in _OF_OTHER_IMAGES if name in again}
    return scored | {
        "split": "test" if found.test else "all",
        "reading": found.reading.model_dump(mode="json"),
        "training_images": seen if trained else None,
        "without_training_images": others,
        "damaged": part.damaged,
        "unknown_classes": unknown,
        "warnings": warnings,
    }


def _training_digests(datasets: Sequence[Artifact], scratch: Path) -> tuple[int, set[int]]:
    """Digests are taken at a dataset's largest size, which `learn` keeps from batch to batch."""
    by_size: dict[int, set[int]] = {}
    for dataset in datasets:
        with suppress(DamagedArtifact):
            stored = open_stored(dataset, scratch)
            digests = stored.digests("train")
            by_size.setdefault(max(stored.description.sizes), set()).update(digests)
    return next(iter(by_size.items()), (0, set()))
