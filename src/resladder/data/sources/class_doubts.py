"""Signs that the classes that were read are something else: ids, measurements or splits."""

import re
from collections.abc import Iterator, Sequence

from resladder.data.sources.naming import is_split_name
from resladder.data.sources.summary import listed
from resladder.data.sources.tables.heads import may_number_classes
from resladder.data.sources.tree import Found
from resladder.experiment.data import Data

_ENOUGH_TO_JUDGE = 10
_NUMBER = re.compile(r"-?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
_UNDECODED = re.compile(r"\\x[89a-f][\da-f]")
_OTHERWISE = "If they are the classes, set data.task=single-label"


def class_doubts(found: Found, label_head: str, data: Data) -> Iterator[str]:
    """Each cause to stop, with the setting that settles it."""
    classes = found.reading.classes
    if garbled := [name for name in classes if _UNDECODED.search(name)]:
        yield (
            f"the names of its classes are not UTF-8 ({listed(garbled)}). Unpack it on the system "
            "that made it and give the folder, or pack it again with UTF-8 names"
        )
    if len(classes) < data.min_classes:
        yield (
            f"it has only {'one class' if len(classes) == 1 else f'{len(classes)} classes'} "
            f"({listed(classes)}). Give each class a folder, or say where the labels are with "
            f"data.labels or data.label_pattern. If that is right, "
            f"set data.min_classes={len(classes)}"
        )
    if found.reading.layout == "folders" or data.task:
        return
    is_stated = data.layout or data.label_column or data.label_pattern
    if not is_stated and len(classes) > 1 and all(map(is_split_name, classes)):
        yield f"its classes ({listed(classes)}) are the names of splits. Set data.label_column"
    many = f"its {len(classes):,} classes ({listed(classes)})"
    if _are_measurements(classes, "" if is_stated else label_head):
        yield f"{many} look like measurements. Put them into a few classes first. {_OTHERWISE}"
    are_ids = len(found.train) == len(classes) >= _ENOUGH_TO_JUDGE and not found.test
    if are_ids and not is_stated and data.min_classes > 1:
        yield f"each of {many} has one image, as an id would. Set data.label_column"


def _are_measurements(classes: Sequence[str], head: str) -> bool:
    """Many numbers that are not whole, or that their column does not give as classes' numbers."""
    numbers = [float(name.replace(",", ".")) for name in classes if _NUMBER.fullmatch(name)]
    if len(numbers) < max(_ENOUGH_TO_JUDGE, 0.9 * len(classes)):
        return False
    is_count = min(numbers) in (0, 1) and max(numbers) - min(numbers) == len(numbers) - 1
    is_whole = all(number.is_integer() for number in numbers)
    return not (is_whole and may_number_classes(head, is_count=is_count))
