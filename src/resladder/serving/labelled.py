"""A source's labelled images, decoded as a model's own dataset was."""

import json
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from resladder.data.build import build_from
from resladder.data.database import NOTES, StoredDataset
from resladder.data.depth import choose_range
from resladder.data.labels import match_classes
from resladder.data.sources.checks import with_names
from resladder.data.sources.memory import as_source
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput
from resladder.experiment.data import Data
from resladder.experiment.loading import resolve_source
from resladder.experiment.specs import DatasetSpec
from resladder.labels.text import names_in
from resladder.serving.card import Card
from resladder.serving.origin import Origin

DataSource = Data | str | PathLike[str] | Iterable[Any]


def read_labelled(
    source: DataSource, card: Card, origin: Origin | None, scratch: Path
) -> tuple[Found, Data]:
    """A source's examples with their labels spelled as the model's, and the settings used.

    The source of the model's own dataset is read with the settings that it was read with then.
    """
    data = source if isinstance(source, Data) else Data(source=as_source(source))
    data = data.replace(source=resolve_source(data.source))
    dataset = origin.dataset if origin else None
    own = Data.model_validate(dataset.manifest.spec["data"]) if dataset else None
    if own and own.source == data.source:
        data = own.overlaid(data)
    data = data.for_model(card.classes, is_multi_label=bool(card.thresholds))
    found = read_source(data, scratch, any_classes=True)
    if found.reading.task == "multi-label" and not card.thresholds:
        raise BadInput(f"{data.source} has several labels an image, and the model gives one class")
    labels = sorted(found.names("train") | found.names("test"))
    spelling, warnings = match_classes(labels, card.classes)
    named = sorted({spelling[name] for name in found.names("test" if found.test else "train")})
    if set(named).isdisjoint(card.classes):
        raise BadInput(
            f"{data.source} has none of the model's classes: it has {named[:3]}, "
            f"and the model {list(card.classes[:3])}"
        )
    train, test = (with_names(examples, spelling) for examples in (found.train, found.test))
    reading = found.reading.replace(notices=(*found.reading.notices, *warnings))
    return replace(found, train=train, test=test, reading=reading), data


def decode_examples(
    examples: list[Example],
    found: Found,
    data: Data,
    card: Card,
    scratch: Path,
    other_sizes: Iterable[int] = (),
) -> tuple[StoredDataset, dict[str, Any]]:
    """Some of `found` as a dataset of one split, `train`, with its `warnings` and `damaged`."""
    # With several labels an image, one that only the source's other images have was checked for.
    named = [*found.train, *found.test] if card.thresholds else examples
    classes = sorted({name for label in {each.label for each in named} for name in names_in(label)})
    reading = found.reading.replace(classes=tuple(classes))
    chosen = Found(examples, [], found.unused, reading=reading)
    sizes = {card.size, *other_sizes}
    whole = Data(
        source=data.source,
        near_copies=data.near_copies,
        fit=card.fit,
        test_share=0,
        min_classes=1,
        max_damaged=0.999,
    )

    def build(pixel_range: tuple[float, float] | None) -> tuple[StoredDataset, dict[str, Any]]:
        spec = DatasetSpec(
            data=whole.replace(pixel_range=pixel_range),
            sizes=tuple(sorted(sizes)),
            decoding_version=card.decoding_version,
        )
        out, work = (Path(mkdtemp(dir=scratch)) for _ in range(2))
        metrics = build_from(chosen, spec, out, work)
        notes = json.loads((out / NOTES).read_bytes())
        return StoredDataset(out.joinpath), metrics | {"damaged": notes["damaged"]}

    stored, metrics = build(card.pixel_range)
    if (measured := stored.description.pixel_range) and not card.pixel_range:
        # The model has seen only 8-bit images, so deep ones get a usual range, as in `predict`.
        usual = choose_range(measured, among_bytes=True)
        stored, metrics = build(usual)
        metrics["warnings"].append(
            "the model was trained on 8-bit images, so deep ones are read with "
            "{:g} as black and {:g} as white".format(*usual)
        )
    return stored, metrics
