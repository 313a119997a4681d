"""Refusing a net that is too large for memory. Linux would grant it, and then kill the process."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode

from resladder.models.classifier import Blueprint, build_classifier

_COPIES = 3
"""Training holds at least the weights, their gradients and one tensor of optimiser state."""


def check_fits(blueprint: Blueprint) -> None:
    """Raise `MemoryError` before the weights are allocated, if training could not hold them."""
    with _Allocations(_memory_bytes() // (1 if torch.cuda.is_available() else _COPIES)):
        build_classifier(blueprint)


class _Allocations(TorchFunctionMode):
    """Counts the bytes that layers ask for, and skips their initialisation.

    The meta device would do the same, but its first use imports the compiler, which takes seconds.
    """

    def __init__(self, allowed: int) -> None:
        super().__init__()
        self.allowed, self.asked = allowed, 0

    def __torch_function__(
        self, func: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty and args:
            self.asked += 4 * math.prod(args if isinstance(args[0], int) else args[0])
            if self.asked > self.allowed:
                raise MemoryError(
                    f"its weights take at least {self.asked / 1e9:,.1f} GB, "
                    f"and there is room to train {self.allowed / 1e9:,.1f} GB"
                )
        if func.__name__.endswith("_") and not func.__name__.endswith("__"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _memory_bytes() -> int:
    physical: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return physical
