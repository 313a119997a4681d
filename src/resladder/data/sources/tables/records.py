"""JSON of any usual shape as flat records, which are a table's rows."""

from collections.abc import Iterable, Iterator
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


def questions(records: Iterable[Record]) -> list[str]:
    """Those that any Label Studio task has an answer to."""
    lists = (each for record in records if isinstance(each := record.get("annotations"), list))
    return [*dict.fromkeys(q for each in lists for one in each for q in _choices(one) or ())]


def flat_records(record: Record, asked: list[str]) -> Iterator[Record]:
    """One record, or for a Label Studio task one for each annotation, as in that tool's CSV.

    A question that an annotation leaves open has the empty list of choices.
    """
    match record:
        case {"data": dict(fields), "annotations": list(annotations)}:
            given = (choices for each in annotations if (choices := _choices(each)) is not None)
            chosen = [
                {question: choices.get(question, []) for question in asked} for choices in given
            ]
            yield from (_flat(fields) | choices for choices in chosen or [{}])
        case _:
            yield _flat(record)


def _choices(annotation: Any) -> Record | None:
    """The answer to each question. None for a skipped task."""
    match annotation:
        case {"result": list(results)} if not annotation.get("was_cancelled"):
            answers = (each for each in map(_flat, results) if each.get("type") == "choices")
            return {str(each.get("from_name")): each.get("value") for each in answers}
    return None


def _flat(value: Any, head: str = "") -> Record:
    """Nested fields get heads such as annotation.name. A list of one stands for its item."""
    match value:
        case [only] | {"choices": only} if head:
            return _flat(only, head)
        case dict():
            parts = (_flat(each, f"{head}.{key}" if head else key) for key, each in value.items())
            return {name: leaf for part in parts for name, leaf in part.items()}
    return {head: value}
