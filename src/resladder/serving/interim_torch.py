"""The bundle's side of serving."""

from typing import Any

from resladder.runtime.bundle import exportable as exportable
from resladder.runtime.bundle import held_out as held_out


def judge(model: Any, images: Any) -> Any:
    return model.judge(images)
