"""NumPy arrays of images and labels, in .npz or .npy files."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resladder.data.labels import distinct_names
from resladder.data.sources.archives import spooling
from resladder.data.sources.candidates import Candidate, Contents, Evidence
from resladder.data.sources.naming import named_split, split_of, stem, words
from resladder.data.sources.numpy_files import Array, blocks, list_arrays, load
from resladder.data.sources.packed import Files, group_sets, packed_candidates, raw_examples
from resladder.data.sources.source import Source
from resladder.data.sources.tables.cells import as_text
from resladder.data.sources.tables.heads import group_columns
from resladder.data.sources.tree import Example
from resladder.errors import BadInput
from resladder.experiment.data import Data
from resladder.labels.text import packed, respelled

_MOST_FILES = 200
"""More than this are a file for each sample, and are not opened."""
_ROLES = re.compile(r"(?<![a-z])(images?|imgs?|labels?|targets?|x|y)(?![a-z\d])", re.IGNORECASE)
_LABEL_WORDS = frozenset(("label", "labels", "y", "target", "targets"))
_NAME_KEYS = ("classes", "class_names", "label_names", "target_names")
_CHANNELS = (1, 3, 4)


def candidates(source: Source) -> Iterator[Candidate]:
    files, data = source.ending_in(".npz", ".npy"), source.data
    arrays: dict[str, Array] = {}
    for file in files if len(files) <= _MOST_FILES else ():
        try:
            arrays |= {array.name: array for array in list_arrays(source.tree, file)}
        except BadInput as error:
            yield Candidate.refused("npz", Evidence.DOUBTFUL, str(error), [file])
    images = {name: a for name, a in arrays.items() if len(a.shape) > 2 and a.shape[0]}
    if data.image_column:
        images = {n: a for n, a in images.items() if _role(a.own_name) == _role(data.image_column)}
    if arrays and not images:
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in [*arrays.items()][:4])
        objects = any(array.dtype.hasobject for array in arrays.values())
        advice = ". Arrays of objects are pickled, and are not read" if objects else ""
        cause = f"no array holds images as N×H×W or N×H×W×C: {shapes}{advice}"
        yield Candidate.refused("npz", Evidence.DOUBTFUL, cause, files)

    def size(names: Files) -> int:
        return sum(images[name].shape[0] for each in names.values() for name in each)

    def read(names: Files) -> Contents:
        contents = Contents("arrays of images and labels")
        for split, members in names.items():
            if len(members) > 1:
                raise BadInput(f"{' and '.join(members)} both hold images. Set data.image_column")
            array = images[members[0]]
            columns = _columns(array, arrays, data)
            heads = [" ".join(_role(column.own_name)) for column in columns]
            grouping = [columns[at] for at in group_columns(heads, data)]
            labels = _label_array(array, columns, grouping, data)
            if labels is None and split == "train":
                raise BadInput(f"{array.name} has no array of {array.shape[0]:,} labels beside it")
            classes = _labels(labels, arrays, data) if labels else [""] * array.shape[0]
            examples = _examples(source, array, classes)
            for groups in [each for each in grouping if each is not labels][:1]:
                pairs = zip(examples, _labels(groups, {}, data), strict=True)
                examples = [example._replace(group=group) for example, group in pairs]
                contents.groups_from = f"the array {groups.own_name!r}"
            contents.splits[split] = examples
            contents.label_files += [labels.file] if labels else []
        return contents

    sets = group_sets({name: _set_name(array) for name, array in images.items()}, data)
    yield from packed_candidates(
        "npz", Evidence.PACKED, sets, data, size, read, lambda name: images[name].file
    )


def _set_name(array: Array) -> str:
    return _ROLES.sub("", stem(array.file))


def _role(name: str) -> list[str]:
    """The same for coarse, coarse_train and coarse_test."""
    return [word for word in words(name) if not named_split(word)]


def _columns(images: Array, arrays: dict[str, Array], data: Data) -> list[Array]:
    """The arrays with a value for each of the images, such as labels or groups."""
    columns = [
        array
        for array in arrays.values()
        if len(array.shape) in (1, 2)
        and array.shape[0] == images.shape[0]
        and array.key not in _NAME_KEYS
        and _set_name(array) == _set_name(images)
        and split_of(array.name, data) in (split_of(images.name, data), "left out")
    ]
    return [
        a for a in columns if named_split(a.own_name) == named_split(images.own_name)
    ] or columns


def _label_array(
    images: Array, columns: list[Array], groups: list[Array], data: Data
) -> Array | None:
    if data.label_column:
        options = [array for array in columns if _role(array.own_name) == _role(data.label_column)]
    else:
        options = [array for array in columns if array not in groups] or columns
    options = [a for a in options if not _LABEL_WORDS.isdisjoint(words(a.own_name))] or options
    if len(options) > 1:
        names = " or ".join(array.own_name for array in options)
        raise BadInput(f"the labels of {images.name} could be {names}. Set data.label_column")
    return options[0] if options else None


def _labels(array: Array, arrays: dict[str, Array], data: Data) -> list[str]:
    values = load(array).reshape(array.shape[0], -1)
    if values.shape[1] > 1:
        labels = _flagged(array, values, data)
    elif values.dtype.kind == "f":
        return ["" if math.isnan(v) else f"{v:.15g}" for v in values.ravel().tolist()]
    else:
        labels = _texts(values)
    names = next(filter(None, (arrays.get(f"{array.file}/{key}") for key in _NAME_KEYS)), None)
    if names and names.dtype.kind in "SU":
        named = distinct_names({str(n): name for n, name in enumerate(_texts(load(names)))})
        with suppress(KeyError):
            return [respelled(label, named.__getitem__) for label in labels]
    return labels


def _flagged(array: Array, flags_NK: NDArray[Any], data: Data) -> list[str]:
    """A one-hot matrix gives each image a class, and any other a set of labels."""
    if not np.isin(flags_NK, (0, 1)).all():
        raise BadInput(f"{array.name} has several values an image, and they are not all 0 or 1")
    if (flags_NK.sum(1) == 1).all():
        return _texts(flags_NK.argmax(1))
    if data.task == "single-label":
        raise BadInput(f"{array.name} gives an image several labels or none. Unset data.task")
    return [packed(_texts(np.flatnonzero(flags_K))) for flags_K in flags_NK]


def _texts(values: NDArray[Any]) -> list[str]:
    items = values.ravel().tolist()
    return [as_text(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in items]


def _examples(source: Source, array: Array, labels: list[str]) -> list[Example]:
    """Copy the images out as H×W×C, a few at a time."""
    shape = array.shape[1:] if len(array.shape) > 3 else (*array.shape[1:], 1)
    is_planar = shape[-1] not in _CHANNELS
    if len(shape) != 3 or 0 in shape or (is_planar and shape[0] not in _CHANNELS):
        raise BadInput(f"{array.name} is {array.shape}: not images of 1, 3 or 4 channels")
    if array.dtype.kind not in "buif":
        raise BadInput(f"{array.name} holds {array.dtype}, which are not pixel values")
    dtype = np.dtype(np.uint8) if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
    path = source.tree.new_file()
    with spooling(array.path, path, array.name) as spool:
        for block in blocks(array):
            pixels = block.reshape(-1, *shape) * np.uint8(255) if block.dtype == bool else block
            pixels = pixels.reshape(-1, *shape).astype(dtype, copy=False)
            spool.append(BytesIO((pixels.transpose(0, 2, 3, 1) if is_planar else pixels).tobytes()))
    height, width, channels = (*shape[1:], shape[0]) if is_planar else shape
    return raw_examples(array.name, path, 0, (height, width, channels), labels, dtype.name)
