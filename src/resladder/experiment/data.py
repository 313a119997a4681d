"""Where an experiment's images come from, and how they become squares."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationInfo, field_validator

from resladder.decoding import DecodingVersion as DecodingVersion
from resladder.decoding import Fit as Fit
from resladder.errors import BadInput
from resladder.experiment.corrections import read_corrections
from resladder.schema import Count, Model, Seed, Share

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
Layout = Literal[
    "folders", "table", "names", "parquet", "webdataset", "npz", "cifar", "idx", "caffe"
]
TaskName = Literal["single-label", "multi-label"]
SAMPLE_DIGITS = "sample:digits"
LIST_MARKS, JOINING_MARKS = "|;,\n", " +&/"
"""Either may divide a cell into labels. The second also join the words of one class's name."""


class Data(Model):
    source: str = ""
    """A folder, a tar or zip archive, an s3:// address, or sample:digits."""
    layout: Layout | None = None
    """How the source is laid out. This and the settings below it are inferred unless given."""
    subset: str | None = None
    """Which of several packed sets to read, such as EMNIST's balanced."""
    images: str | None = None
    """The folder in the source that holds the images."""
    labels: tuple[str, ...] | None = None
    """The label tables in the source, as paths or patterns. An empty list uses none."""
    image_column: str | None = None
    """The column, field or array that names or holds the images."""
    label_column: str | None = None
    """The column, field or array that holds the classes."""
    split_column: str | None = None
    """The column that holds the splits. Empty text uses none."""
    label_pattern: str | None = None
    """A regular expression whose first group finds the class in a file's name."""
    group_column: str | None = None
    """The column that names each image's patient, video or other group. Empty text uses none."""
    group_pattern: str | None = None
    """A regular expression whose bracketed parts find the group in an image's path.

    Empty text takes no groups from paths, not even from the folders below each class.
    """
    near_copies: bool = True
    """Keep copies and near copies of an image, such as the frames of a burst, in one group."""
    corrections: dict[str, str] = {}
    """The right label of some images, or the path of a CSV like the report's wrong-labels.csv."""
    leave_out: tuple[str, ...] = ()
    """Classes whose images are not read."""
    class_names: str | None = None
    """The file in the source that names numbered classes. Empty text keeps the numbers."""
    task: TaskName | None = None
    """Whether an image is of one class, or has any number of labels."""
    label_separators: str = LIST_MARKS + JOINING_MARKS
    """The characters of which one may divide a cell into several labels."""
    missing_labels: tuple[str, ...] | None = None
    """The labels that mean that an image has none. The default is #N/A and its like."""
    merge_labels: bool = True
    """Read labels that differ only by case, spaces, Unicode form or a final .0 as one class."""
    train: str | None = None
    """The folder, file pattern or value of the split column that is the training split."""
    val: str | None = None
    """The same for the validation split. Empty text leaves the source's own out."""
    test: str | None = None
    """The same for the test split. Empty text leaves the source's own out."""
    fit: Fit = "squash"
    """Squash the whole image to a square, or crop its central square."""
    test_share: Share = 0.1
    """The share of each class that becomes the test split, if the source has none."""
    val_share: Share = 0.0
    """The share of each class's training images that becomes `val`, if the source has none."""
    holdout: Share = 0.0
    """Score on this share of the training set instead of the test set. Use it to tune."""
    split_seed: Seed = 0
    limit: Count | None = None
    """Train on at most this many images, taken evenly from the classes."""
    min_classes: Count = 2
    """Refuse a source with fewer classes. With 1, a source also needs no test split."""
    max_damaged: Share = 0.01
    """The share of unreadable images that may be skipped before the stage fails."""
    pixel_range: tuple[float, float] | None = None
    """The values that become black and white in deep and float images. The default is measured."""
    shards: Count = 1
    """Decode in this many stages, which a cluster runs side by side."""

    def for_model(self, classes: Sequence[str], *, is_multi_label: bool) -> "Data":
        """With what is not stated settled, so that labels are read as a model knows them."""
        settled: dict[str, Any] = {}
        if self.class_names is None and all(map(str.isdecimal, classes)):
            settled["class_names"] = ""  # Names for the numbers would be new classes.
        if is_multi_label:
            marks = (mark for mark in self.label_separators if mark not in "".join(classes))
            settled |= {"task": "multi-label", "label_separators": "".join(marks)}
        elif self.task == "multi-label":
            raise BadInput("data.task: the model gives one class an image. Train a new one")
        return self.replace(**settled)

    @field_validator("labels", "missing_labels", "leave_out", mode="before")
    @classmethod
    def _as_names(cls, value: Any) -> Any:
        """One name needs no list, and a numbered class no quotes."""
        names = [value] if isinstance(value, str | int) else value
        is_list = isinstance(names, list | tuple)
        return [str(name) if type(name) is int else name for name in names] if is_list else names

    @field_validator("corrections", mode="before")
    @classmethod
    def _read_at_once(cls, value: Any) -> Any:
        """The labels become part of the experiment, so that its keys and its record hold them."""
        return read_corrections(Path(value)) if isinstance(value, str | PathLike) else value

    @field_validator("label_pattern", "group_pattern")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None, info: ValidationInfo) -> str | None:
        try:
            has_brackets = pattern is None or re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"it is not a regular expression: {error}") from None
        if not has_brackets and info.field_name == "label_pattern":
            raise ValueError("put the part that is the class in brackets, as in ^([a-z]+)")
        return pattern
