"""Labelled images for a trained model: those of a source, and those that it was trained on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import torch

from resladder.data.database import Decoding, StoredDataset
from resladder.data.depth import choose_range, joined
from resladder.data.labels import match_classes
from resladder.data.notes import collect_notes, describe_notes
from resladder.data.part_writer import write_part
from resladder.data.parts import Part, read_pixels
from resladder.data.sources.reading import read_source
from resladder.data.sources.tree import Example, Found
from resladder.errors import BadInput, DamagedArtifact
from resladder.experiment.data import Data
from resladder.experiment.loading import resolve_source
from resladder.store.artifacts import Artifact, Artifacts
from resladder.training.batches import Examples

DataSource = Data | str | PathLike[str]


@dataclass(frozen=True)
class Labelled:
    examples: Examples
    part: Part
    """Its test split describes `examples`."""
    warnings: list[str]


def read_labelled(
    source: DataSource, classes: Sequence[str], dataset: Artifact | None, scratch: Path
) -> Found:
    """A source's examples, with their labels spelled as in `classes`.

    The source of the model's own dataset is read with the settings that it was read with then.
    """
    data = source if isinstance(source, Data) else Data(source=str(source))
    data = data.replace(source=resolve_source(data.source))
    own = Data.model_validate(dataset.manifest.spec["data"]) if dataset else None
    if own and own.source == data.source:
        data = own.overlaid(data)
    found = read_source(data, scratch, any_classes=True)
    labels = sorted({example.label for example in (*found.train, *found.test)})
    spelling, warnings = match_classes(labels, classes)
    named = sorted({spelling[example.label] for example in found.test or found.train})
    if set(named).isdisjoint(classes):
        raise BadInput(
            f"{data.source} has none of the model's classes: it has {named[:3]}, "
            f"and the model {list(classes[:3])}"
        )
    train, test = (
        [example._replace(label=spelling[example.label]) for example in examples]
        for examples in (found.train, found.test)
    )
    reading = found.reading.replace(notices=(*found.reading.notices, *warnings))
    return replace(found, train=train, test=test, reading=reading)


def decode_examples(
    examples: list[Example], size: int, decoding: Decoding, scratch: Path, digest_size: int = 0
) -> Labelled:
    """Decode as the dataset stage does, into a file that is mapped and not read whole."""
    folder = Path(mkdtemp(dir=scratch))
    named = tuple(sorted({example.label for example in examples}))
    sizes = sorted({size, max(size, digest_size)})
    part = write_part(Found([], examples), named, sizes, decoding, folder, lambda *_: None)
    labels = part.labels["test"]
    if not labels:
        raise BadInput(f"there is no readable image: {': '.join(part.damaged[0])}")
    warnings = list(describe_notes(collect_notes([part.replace(damaged=[])]), listed_in=None))
    pixel_range = decoding.pixel_range
    if not pixel_range and (deep := part.deep["test"].values()):
        pixel_range = choose_range(joined([image.measured for image in deep]), among_bytes=True)
        warnings.append(
            "the model was trained on 8-bit images, so deep ones are read with "
            "{:g} as black and {:g} as white".format(*pixel_range)
        )
    with (folder / "pixels").open("wb") as file:
        for block in read_pixels(part, folder.joinpath, "test", size, pixel_range):
            block.tofile(file)
    images = torch.from_numpy(np.memmap(folder / "pixels", np.uint8, "c")).view(-1, size, size, 3)
    return Labelled(Examples(images, torch.tensor(labels)), part, warnings)


def open_stored(dataset: Artifact, scratch: Path) -> StoredDataset:
    return StoredDataset(partial(dataset.fetch, folder=Path(mkdtemp(dir=scratch))))


def earlier_datasets(model: Artifact) -> Iterator[Artifact]:
    """The datasets of the stages that led to a model, as far as the store still has them."""
    artifacts, seen = Artifacts(model.storage), set()
    with suppress(DamagedArtifact):
        while True:
            inputs = model.manifest.inputs
            if (address := inputs.get("dataset")) and address not in seen:
                seen.add(address)
                with suppress(DamagedArtifact):
                    yield artifacts.open(address)
            if "model" not in inputs:
                return
            model = artifacts.open(inputs["model"])
