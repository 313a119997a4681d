"""Generated images, and sources made of them."""

import io

import numpy as np
from PIL import Image

CLASSES = ("ant", "bee", "cat")


def encoded(pixels, form="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def noise(seed, side=16):
    return np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)


def example(label, number, side=16):
    """The class's own coarse pattern under noise, so that a small net learns it in a few steps."""
    pattern = noise([*label.encode()], 4).repeat(side // 4, 0).repeat(side // 4, 1)
    return (0.4 * pattern + 0.6 * noise([number, *label.encode()], side)).astype(np.uint8)


def class_files(classes=CLASSES, train=20, test=6, side=16):
    """The files of a clean source, by their paths."""
    splits = {"train": range(train), "test": range(train, train + test)}
    return {
        f"{split}/{label}/{number:03}.png": encoded(example(label, number, side))
        for split, numbers in splits.items()
        for label in classes
        for number in numbers
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
