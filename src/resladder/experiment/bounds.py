"""Refusing numbers that no experiment could mean, before they overflow or run for ever.

These are not bounds on the settings' types, since a stored run must open whatever it holds.
"""

from collections.abc import Iterator
from typing import Any

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.settings import Experiment

_MOST = {
    "epochs": limits.EPOCHS,
    "seconds": limits.TRAINING_SECONDS,
    "depth": limits.BLOCKS,
    "members": limits.MEMBERS,
    "redraws": limits.MEMBERS,
    "processes": limits.PROCESSES,
    "nodes": limits.PROCESSES,
}
_LENGTHS = ("epochs", "steps", "seconds")
_MAY_BE_HUGE = (
    "seeds split_seed pixel_range limit images checkpoint_seconds checkpoint_every test_every "
    "memory_mb speed"
).split()
"""Seeds have a bound of their own. For the rest, a huge value just means "all" or "never"."""


def check_numbers(experiment: Experiment) -> None:
    for path, value in _numbers(experiment.model_dump(mode="json", exclude_unset=True), ()):
        setting = next(part for part in reversed(path) if not part.isdecimal())
        field, most = ".".join(path), _MOST.get(setting, limits.SETTING)
        if setting in _MAY_BE_HUGE:
            continue
        if abs(value) > most:
            raise BadInput(f"{field} is too large: the limit is {most:,}")
        if 0 < abs(value) < limits.SMALLEST_SETTING:
            raise BadInput(f"{field} is too small: the limit is {limits.SMALLEST_SETTING:g}")
        if setting in _LENGTHS and value * experiment.length > most:
            raise BadInput(
                f"length {experiment.length:g} makes {field} too large: the limit is {most:,}"
            )


def _numbers(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _numbers(child, (*path, str(key)))
    elif isinstance(node, int | float):
        yield path, node
