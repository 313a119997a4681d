"""Keeping a part of a net out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch


def in_float32(device: torch.device) -> AbstractContextManager[object]:
    """It does nothing outside mixed precision, so that an export traces no such block."""
    is_mixed = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_mixed else nullcontext()
