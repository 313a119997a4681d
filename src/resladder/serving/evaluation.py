"""Scoring a model on labelled images, and saying what was scored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from resladder.analysis.scored import scored
from resladder.data.database import StoredDataset
from resladder.data.depth import Pixels
from resladder.data.resize import to_square
from resladder.experiment.data import Split
from resladder.runtime import lineage
from resladder.scratch import scratch_folder
from resladder.serving.card import Card
from resladder.serving.labelled import DataSource, decode_examples, read_labelled
from resladder.serving.net import as_input, batch_size

if TYPE_CHECKING:
    from resladder.serving.predictor import Predictor

_HEADLINES = (
    "images top1 top1_interval top5 balanced_accuracy macro_f1 "
    "mean_average_precision mean_average_precision_interval micro_f1"
).split()


def score_source(model: "Predictor", source: DataSource) -> dict[str, Any]:
    """Score the test split, or everything if there is none."""
    origin = model.find_origin()
    with scratch_folder() as scratch:
        found, data = read_labelled(source, model.card, origin, scratch)
        examples = found.test or found.train
        sizes = lineage.digest_sizes(origin.model) if origin else set()
        stored, built = decode_examples(examples, found, data, model.card, scratch, sizes)
        figures = score_split(model, stored, "train")
    return figures | {
        "split": "test" if found.test else "all",
        "reading": found.reading.model_dump(mode="json"),
        "damaged": built["damaged"],
        "warnings": [*built["warnings"], *figures["warnings"]],
    }


def score_split(model: "Predictor", stored: StoredDataset, split: Split) -> dict[str, Any]:
    """Classes are matched by name. An image of a class that the model lacks counts as wrong."""
    described, groups_N = stored.description, stored.groups(split)
    labels_N = np.array(described.label_texts)[stored.labels(split)]
    offered = described.classes if described.label_sets else np.unique(labels_N).tolist()
    lacking = sorted(set(offered) - set(model.classes))
    rows, step = range(len(labels_N)), batch_size(model.net, model.size)
    batches = (read_images(stored, split, rows[at : at + step], model.card) for at in rows[::step])
    scores_NK = np.concatenate([model.net.judge(batch)[0] for batch in batches])
    answers = scored(scores_NK, labels_N, model.classes, sorted(offered), model.card.thresholds)

    warnings = [f"the model has no class {name!r}, so gets it wrong" for name in lacking]
    if origin := model.find_origin():
        seen_N = lineage.seen_by(origin.model, stored, split)
        warnings += lineage.doubts(origin.model)
    else:
        seen_N = np.zeros(len(rows), bool)
        warnings.append("the model's run is not in the store, so these may be its training images")

    def figures(kept: Any) -> dict[str, Any]:
        return answers[kept].measure(groups_N[kept])

    everything = figures(slice(None))
    seen, headline = int(seen_N.sum()), everything
    if seen:
        headline = dict.fromkeys(everything) | {"images": 0} if seen_N.all() else figures(~seen_N)
        warnings.append(
            f"{seen:,} of these {len(rows):,} images are left out: they are the model's own "
            "training images, or related to them"
        )
    return {
        "model": model.name,
        "classes": answers.classes,
        **headline,
        "training_images": seen if origin else None,
        "with_training_images": _headlines(everything) if seen else None,
        "without_training_images": _headlines(headline) if 0 < seen < len(rows) else None,
        "unknown_classes": lacking,
        "warnings": warnings,
        "per_image": {
            "identities": stored.identities(split).tolist(),
            "groups": groups_N.tolist(),
            "labels": labels_N.tolist(),
            "guesses": answers.guesses_N.tolist(),
            "correct": (answers.guesses_N == labels_N).tolist(),
            "seen": seen_N.tolist(),
        },
    }


def read_images(stored: StoredDataset, split: Split, rows: Sequence[int], card: Card) -> Pixels:
    """Rows of a split as the model's input. A size that is not stored is made from the largest."""
    sizes = stored.description.sizes
    size = card.size if card.size in sizes else max(sizes)
    images_NHWC = stored.images(split, size).take(rows)
    if size != card.size:
        means = to_square(images_NHWC, card.size, (0, size), (0, size))
        images_NHWC = np.rint(means).astype(np.uint8)
    return as_input(images_NHWC, card.channels)


def _headlines(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: figures[name] for name in _HEADLINES if name in figures}
