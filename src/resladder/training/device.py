"""Choosing the device, and setting it up for speed."""

import ctypes
import os
import platform
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import torch

from resladder.errors import BadInput
from resladder.experiment.solver import Loop

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Device:
    torch: torch.device
    bfloat16: bool = False
    compile: bool = False
    cuda_graph: bool = False
    winograd: bool = False

    @classmethod
    def choose(cls, loop: Loop) -> "Device":
        has_cuda = torch.cuda.is_available()
        name = loop.device if loop.device != "auto" else "cuda" if has_cuda else "cpu"
        if name == "cuda":
            name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        device = torch.device(name)
        if device.type == "cuda":
            if max(device.index + 1, loop.processes) > torch.cuda.device_count():
                raise BadInput(
                    f"loop: {loop.processes} process(es) on {name} need more than the "
                    f"{torch.cuda.device_count()} GPU(s) here"
                )
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True
        else:
            _keep_freed_memory()
            # Tiny gradients become denormal numbers, on which a CPU is many times slower.
            torch.set_flush_denormal(True)
        native = device.type == "cpu" and cpu_has_bfloat16()
        bfloat16 = loop.precision == "bfloat16" or (loop.precision == "auto" and native)
        compiled = loop.compile and shutil.which(os.environ.get("CXX", "g++")) is not None
        return cls(
            device,
            bfloat16=bfloat16,
            compile=compiled,
            cuda_graph=loop.cuda_graph and device.type == "cuda" and loop.processes == 1,
            winograd=loop.winograd and device.type == "cpu" and not (bfloat16 or compiled),
        )

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.torch.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def synchronize(self) -> None:
        if self.torch.type == "cuda":
            torch.cuda.synchronize(self.torch)

    def describe(self) -> str:
        """Times are comparable only between stages whose descriptions are equal."""
        if self.torch.type == "cuda":
            hardware = torch.cuda.get_device_name(self.torch)
        else:
            hardware = f"{_cpu_name()}, {torch.get_num_threads()} thread(s)"
        return f"{hardware}, {'bfloat16' if self.bfloat16 else 'float32'}"


def cpu_has_bfloat16() -> bool:
    # oneDNN's own check also says yes where bfloat16 is emulated, and slower than float32.
    return torch.cpu._is_avx512_bf16_supported()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel, so every step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)
