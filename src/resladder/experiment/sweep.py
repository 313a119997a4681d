"""The settings of a sweep: which of an experiment's settings to search, and how widely."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment.loading import explain, read_fields
from resladder.experiment.text import parse_yaml
from resladder.schema import Model, Name, Seed

_NUMBER = r"\s*(-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"(log:)?{_NUMBER}\.\.{_NUMBER}")
_FORMS = "give LOW..HIGH, log:LOW..HIGH, or a list of two or more choices"
_TrialCount = Annotated[int, Field(ge=1, le=limits.SWEEP_TRIALS)]


class Dimension(Model):
    """The values that one setting may take: a range of numbers, or a list of choices."""

    low: float = 0.0
    high: float = 0.0
    log: bool = False
    """Give each factor of ten the same chance."""
    whole: bool = False
    """Take whole numbers alone. A setting that must be whole does so unasked."""
    choices: tuple[Any, ...] = ()

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        if self.choices:
            if len(self.choices) < 2 or self.low or self.high:
                raise BadInput(_FORMS)
        elif self.low >= self.high:
            raise BadInput("a range must run from a lower number to a higher one")
        elif self.log and self.low <= 0:
            raise BadInput("a log range must begin above zero")
        return self


def _from_shorthand(value: Any) -> Any:
    if isinstance(value, str):
        if match := _RANGE.fullmatch(value):
            return {"log": bool(match[1]), "low": match[2], "high": match[3]}
        if "," not in value:
            raise BadInput(f"{_FORMS}, not {value!r}")
        value = parse_yaml(f"[{value}]", "the list")
    return {"choices": value} if isinstance(value, list | tuple) else value


_Written = Annotated[
    Dimension, BeforeValidator(_from_shorthand, json_schema_input_type=Dimension | str | list[Any])
]


class Sweep(Model):
    space: dict[str, _Written] = {}
    """The values to try, by each setting's dotted path."""
    arm: Name | None = None
    """The arm to tune. The default is the first of those with the most rungs."""
    trials: _TrialCount = 27
    parallel: _TrialCount = 9
    """Trials that climb together. Later groups are chosen by what earlier ones scored."""
    reduction: Annotated[float, Field(ge=1, le=100)] = 3
    """One in this many trials goes on from each rung. With 1, none is stopped."""
    seed: Seed = 0
    """The seed of the search, and not of training."""


def load_sweep(
    experiment: str | Path, space: Mapping[str, Any] | None = None, **options: Any
) -> Sweep:
    """An experiment file's `sweep` block. `space` adds to it, and other options replace its own."""
    block = read_fields(experiment).get("sweep") or {}
    if not isinstance(block, dict) or not isinstance(block.get("space") or {}, dict):
        raise BadInput(f"{experiment}: sweep and sweep.space must be mappings")
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Sweep.model_validate(
            block | given | {"space": {**(block.get("space") or {}), **(space or {})}}
        )
    except ValidationError as error:
        raise BadInput(f"the sweep is not valid:\n{explain(error, Sweep)}") from None
