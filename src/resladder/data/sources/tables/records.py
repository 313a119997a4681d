"""JSON of any usual shape as flat records, which are a table's rows."""

from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]


def listed_records(document: Any) -> list[Any]:
    """From a list of records, a label for each file, or the files of each class."""
    if isinstance(document, dict) and len(document) == 1:
        (inner,) = document.values()
        document = inner if isinstance(inner, list | dict) else document
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    return [
        {"key": key} | (item if isinstance(item, dict) else {"value": item})
        for key, value in document.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def flat_records(record: Record) -> Iterator[Record]:
    """One record, or for a Label Studio task one for each annotation, as in that tool's CSV."""
    match record:
        case {"data": dict(fields), "annotations": list(annotations)}:
            chosen = [choices for each in annotations if (choices := _choices(each))]
            yield from (_flat(fields) | choices for choices in chosen or [{}])
        case _:
            yield _flat(record)


def _choices(annotation: Any) -> Record:
    """The answer to each question. A skipped task has none."""
    match annotation:
        case {"result": list(results)} if not annotation.get("was_cancelled"):
            answers = (each for each in map(_flat, results) if each.get("type") == "choices")
            return {str(each.get("from_name")): each.get("value") for each in answers}
    return {}


def _flat(value: Any, head: str = "") -> Record:
    """Nested fields get heads such as annotation.name. A list of one stands for its item."""
    match value:
        case [only] | {"choices": only} if head:
            return _flat(only, head)
        case dict():
            parts = (_flat(each, f"{head}.{key}" if head else key) for key, each in value.items())
            return {name: leaf for part in parts for name, leaf in part.items()}
    return {head: value}
