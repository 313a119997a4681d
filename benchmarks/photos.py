"""The dataset stage on full-size photographs, beside Pillow and ImageMagick on the same cores.

python benchmarks/photos.py FOLDER_OF_JPEGS
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from resladder import build_dataset
from resladder.data.decode import decode

SIZES, COPIES, ROUNDS = (8, 16, 32), 100, 3


def with_pillow(path: Path) -> list[bytes]:
    image = Image.open(path).convert("RGB")
    return [image.resize((size, size), Image.Resampling.BOX).tobytes() for size in SIZES]


def with_imagemagick(paths: list[Path]) -> None:
    """Many files a process, and each decoded once: its quickest ordinary use."""
    command = ["convert", "-limit", "thread", "1", *map(str, paths)]
    for size in sorted(SIZES, reverse=True):
        command += ["-scale", f"{size}x{size}!", "-write", "rgb:-"]
    subprocess.run([*command, "null:"], check=True, stdout=subprocess.DEVNULL)


def on_all_cores(work: Callable, items: list) -> None:
    with Pool() as pool:
        pool.map(work, items)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder: Path) -> None:
    photos = sorted(p for p in folder.resolve().rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        for copy in range(COPIES):
            (source / str(copy)).mkdir(parents=True)
            for number, photo in enumerate(photos):
                (source / f"{copy}/{number}.jpg").symlink_to(photo)
        paths = sorted(source.rglob("*.jpg"))
        ways = {
            "resladder": partial(build_dataset, source, SIZES, Path(scratch, "out")),
            "Pillow": partial(on_all_cores, with_pillow, paths),
        }
        if shutil.which("convert"):
            groups = [paths[at : at + 50] for at in range(0, len(paths), 50)]
            ways["ImageMagick"] = partial(on_all_cores, with_imagemagick, groups)
        rounds = [[seconds(way) for way in ways.values()] for _ in range(ROUNDS)]
    medians = np.median(rounds, 0)
    for name, median in zip(ways, medians, strict=True):
        print(f"{name}: {len(paths) / median:,.0f} images/s, {median / medians[0]:.2f}× our time")

    for size in (32, 224):
        gaps = [np.abs(reduced(photo, size) - full(photo, size)) for photo in photos]
        print(
            f"{size} px against a full decode, of 255: mean {np.mean(gaps):.2f}, "
            f"99th percentile {np.percentile(gaps, 99):.0f}, most {np.max(gaps)}"
        )


def reduced(photo: Path, size: int) -> np.ndarray:
    return decode(photo.read_bytes(), size, "squash").astype(int)


def full(photo: Path, size: int) -> np.ndarray:
    """Through a lossless copy, which cannot be decoded at a reduced scale."""
    with TemporaryDirectory() as scratch:
        image = Image.open(photo)
        image.save(f"{scratch}/copy.tiff", exif=image.getexif())
        return reduced(Path(scratch, "copy.tiff"), size)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
