"""Choosing the device, and setting it up for speed."""

import os
import platform
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from resladder.allocator import keep_freed_memory
from resladder.errors import BadInput
from resladder.experiment.loop import Loop

FastPath = Literal["bfloat16", "cuda_graph", "compile"]


@dataclass(frozen=True)
class Device:
    """Where a step runs, and which fast paths it takes."""

    torch: torch.device
    bfloat16: bool = False
    compile: bool = False
    cuda_graph: bool = False
    winograd: bool = False
    candidates: tuple[FastPath, ...] = ()
    """The fast paths left to `auto`. Each is off until `fast_paths.choose` has checked it."""
    chosen: tuple[FastPath, ...] = ()
    """The fast paths that `fast_paths.choose` turned on."""

    @classmethod
    def choose(cls, loop: Loop) -> "Device":
        """This process's device, with the fast paths that `loop` asks for outright."""
        device = _select(loop)
        is_cpu, is_cuda = device.type == "cpu", device.type == "cuda"
        can_compile = shutil.which(os.environ.get("CXX", "g++")) is not None
        can_capture = is_cuda and loop.world_size == 1
        is_native = is_cpu and cpu_has_bfloat16()
        bfloat16 = loop.precision == "bfloat16" or (loop.precision == "auto" and is_native)
        compiled = loop.compile is True and can_compile
        # A choice by timing can differ between runs, so on a CPU nothing is left to one.
        is_open: dict[FastPath, bool] = {
            "bfloat16": loop.precision == "auto" and not is_cpu,
            "cuda_graph": loop.cuda_graph == "auto" and can_capture,
            "compile": loop.compile == "auto" and is_cuda and can_compile,
        }
        return cls(
            device,
            bfloat16=bfloat16,
            compile=compiled,
            cuda_graph=loop.cuda_graph is True and can_capture,
            winograd=loop.winograd and is_cpu and not (bfloat16 or compiled),
            candidates=tuple(path for path in is_open if is_open[path]),
        )

    def taking(self, path: FastPath) -> "Device":
        """The same device with one more fast path turned on, if that is among its candidates.

        A checkpoint may name a path that was chosen on another kind of device.
        """
        if path not in self.candidates:
            return self
        changes: dict[str, Any] = {path: True}
        return replace(self, **changes, winograd=False, chosen=(*self.chosen, path))

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.torch.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def synchronize(self) -> None:
        if self.torch.type == "cuda":
            torch.cuda.synchronize(self.torch)
        elif self.torch.type == "mps":
            torch.mps.synchronize()

    def describe(self) -> str:
        """Times are comparable only between stages whose descriptions are equal.

        The "(fast paths: …)" does not count: each stage had the same choice, and took the fastest.
        """
        if self.torch.type == "cuda":
            hardware = torch.cuda.get_device_name(self.torch)
        elif self.torch.type == "mps":
            hardware = f"{torch.backends.mps.get_name()} (mps)"
        else:
            hardware = f"{_cpu_name()}, {torch.get_num_threads()} thread(s)"
        precision = "bfloat16" if self.bfloat16 and "bfloat16" not in self.chosen else "float32"
        choice = f" (fast paths: {', '.join(self.chosen)})" if self.chosen else ""
        return f"{hardware}, {precision}{choice}"


def _select(loop: Loop) -> torch.device:
    _check_granted_gpus(loop)
    if loop.device == "mps":
        if not torch.backends.mps.is_available():
            raise BadInput("loop.device: mps needs a Mac with Apple silicon. Use auto or cpu")
        if loop.world_size > 1:
            raise BadInput("loop.device: mps trains in one process, so unset processes and nodes")
        return torch.device("mps")
    if loop.device == "cpu" or (loop.device == "auto" and not torch.cuda.is_available()):
        keep_freed_memory()
        # Tiny gradients become denormal numbers, on which a CPU is many times slower.
        torch.set_flush_denormal(True)
        return torch.device("cpu")
    first = int(loop.device.partition(":")[2] or 0)
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", loop.processes))
    if first + processes > (count := torch.cuda.device_count()):
        raise BadInput(
            f"loop: {processes} process(es) from cuda:{first} on need more than the "
            f"{count} GPU(s) here" + ("" if count else f": {_cuda_fault()}")
        )
    device = torch.device("cuda", first + int(os.environ.get("LOCAL_RANK", 0)))
    if fault := _cuda_fault(device):
        raise BadInput(f"loop.device: {device} cannot be used: {fault}")
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    return device


def _check_granted_gpus(loop: Loop) -> None:
    """A pod that holds GPUs must not fall back on its CPU. Engines set RESLADDER_GPUS."""
    granted = int(os.environ.get("RESLADDER_GPUS") or 0)
    if not granted or loop.device == "cpu":
        return
    if not torch.cuda.is_available():
        raise BadInput(f"this pod holds {granted} GPU(s) and cannot use them: {_cuda_fault()}")
    if (count := torch.cuda.device_count()) < granted:
        raise BadInput(
            f"this pod holds {granted} GPU(s), and CUDA sees {count}. Check CUDA_VISIBLE_DEVICES"
        )


def _cuda_fault(device: torch.device | str = "cuda") -> str | None:
    """Why no kernel runs on a GPU, and what to do about it. None if one does."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Use a CUDA build or image"
    try:
        torch.ones(1, device=device).sum().item()
    except RuntimeError as error:
        return (
            f"{str(error).strip().splitlines()[0]} (torch needs a GPU and an NVIDIA driver that "
            f"support CUDA {torch.version.cuda}, and libcuda.so.1 on the library path; "
            f"LD_LIBRARY_PATH is {os.environ.get('LD_LIBRARY_PATH') or 'unset'})"
        )
    return None


def cpu_has_bfloat16() -> bool:
    # oneDNN's own check also says yes where bfloat16 is emulated, and slower than float32.
    return torch.cpu._is_avx512_bf16_supported()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
