"""The dataset stage on full-size photographs, beside Pillow and ImageMagick on the same cores.

python benchmarks/photos.py FOLDER_OF_JPEGS [--copies 30] [--imagemagick]

The rivals only decode and resize. Our time also covers colour profiles, checks and writing LMDB.
"""

import io
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from PIL import Image

from resladder import build_dataset
from resladder.data.decode import decode

SIZE_SETS, ROUNDS = [(8, 16, 32), (96, 128, 160, 224), (224,)], 3
PHONE_SIZE, PHONE_PHOTOS = (4032, 3024), 8


def with_pillow(sizes: tuple[int, ...], path: Path) -> list[bytes]:
    image = Image.open(path).convert("RGB")
    return [image.resize((size, size), Image.Resampling.BOX).tobytes() for size in sizes]


def with_imagemagick(sizes: tuple[int, ...], paths: list[Path]) -> None:
    """Many files a process, and each decoded once: its quickest ordinary use."""
    command = ["convert", "-limit", "thread", "1", *map(str, paths)]
    for size in sorted(sizes, reverse=True):
        command += ["-scale", f"{size}x{size}!", "-write", "rgb:-"]
    subprocess.run([*command, "null:"], check=True, stdout=subprocess.DEVNULL)


def on_all_cores(work: Callable, items: list) -> None:
    with Pool() as pool:
        for _ in pool.imap(work, items, chunksize=max(1, min(16, len(items) // 32))):
            pass


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time, and the CPU time of this process and its children."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def race(photos: list[Path], copies: int, sizes: tuple[int, ...], imagemagick: bool) -> None:
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        for copy in range(copies):
            (source / f"copy-{copy}").mkdir(parents=True)
            for number, photo in enumerate(photos):
                (source / f"copy-{copy}/{number}.jpg").symlink_to(photo)
        paths = sorted(source.rglob("*.jpg"))
        outs = (Path(scratch, f"out-{number}") for number in range(ROUNDS))
        ways = {
            "resladder": lambda: build_dataset(source, sizes, next(outs)),
            "Pillow": partial(on_all_cores, partial(with_pillow, sizes), paths),
        }
        if imagemagick:
            groups = [
                paths[at : at + len(photos) // 2] for at in range(0, len(paths), len(photos) // 2)
            ]
            ways["ImageMagick"] = partial(on_all_cores, partial(with_imagemagick, sizes), groups)
        medians = np.median([[seconds(way) for way in ways.values()] for _ in range(ROUNDS)], 0)
    for name, (wall, cpu) in zip(ways, medians, strict=True):
        print(
            f"  {sizes} {name}: {len(paths) / wall:,.0f} images/s, "
            f"{wall / medians[0, 0]:.2f}× our time, {cpu / medians[0, 1]:.2f}× our CPU time"
        )


def write_phone_photos(photos: list[Path], folder: Path) -> list[Path]:
    """Twelve megapixels each, tiled from the photographs so that they are sharp throughout."""
    generator, paths = np.random.default_rng(0), []
    for number in range(PHONE_PHOTOS):
        sheet = Image.new("RGB", PHONE_SIZE)
        for top in range(0, sheet.height, 301):
            for left in range(0, sheet.width, 333):
                sheet.paste(Image.open(photos[generator.integers(len(photos))]), (left, top))
        paths.append(folder / f"{number}.jpg")
        sheet.save(paths[-1], quality=90)
    return paths


def against_lossless_copies(photos: list[Path]) -> None:
    for size in (32, 224):
        gaps = []
        for photo in photos:
            image, copy = Image.open(photo), io.BytesIO()
            image.save(copy, "PNG", exif=image.getexif(), compress_level=0)
            ours = decode(photo.read_bytes(), size, "squash").astype(int)
            gaps.append(np.abs(ours - decode(copy.getvalue(), size, "squash")))
        print(
            f"  {size} px against a PNG copy, of 255: mean {np.mean(gaps):.2f}, most {np.max(gaps)}"
        )


def main(folder: Path, copies: int = 30, imagemagick: bool = False) -> None:
    photos = sorted(p for p in folder.resolve().rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    print(f"{len(photos)} photographs, {copies} times")
    for sizes in SIZE_SETS:
        race(photos, copies, sizes, imagemagick)
    against_lossless_copies(photos)
    with TemporaryDirectory() as scratch:
        print(f"{PHONE_PHOTOS} of twelve megapixels, {copies} times")
        large = write_phone_photos(photos, Path(scratch))
        race(large, copies, (224,), imagemagick)
        against_lossless_copies(large)


if __name__ == "__main__":
    typer.run(main)
