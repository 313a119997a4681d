"""Filling a template. Users' text is always escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from resladder.analysis.verdict import accuracy
from resladder.report import charts, tables


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "tables": tables, "accuracy": accuracy}
    environment.filters |= {"percent": tables.percent, "seconds": tables.seconds}
    return environment
