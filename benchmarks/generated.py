"""Generated sources, and timing a command, for the other benchmarks."""

import io
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

COMMAND = [sys.executable, "-m", "resladder"]
_DISTINCT = 1000


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    """Of its largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_mb:,.0f} MB"


def write_source(folder: Path, images: int, classes: int, side: int = 32) -> Path:
    """Class folders of JPEGs. Past a thousand, the files are links to earlier ones."""
    generator = np.random.default_rng(0)
    paths = [folder / f"class-{n % classes}/{n}.jpg" for n in range(images)]
    for number, path in enumerate(paths):
        if number < classes:
            path.parent.mkdir(parents=True)
        if number >= _DISTINCT:
            path.hardlink_to(paths[number % _DISTINCT])
            continue
        coarse = Image.fromarray(generator.integers(256, size=(8, 8, 3), dtype=np.uint8))
        coarse.resize((side, side)).save(file := io.BytesIO(), "JPEG")
        path.write_bytes(file.getvalue())
    return folder


def cost_of(*arguments: object) -> Cost:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"resladder {arguments} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)
