"""From any of Pillow's 8-bit modes to the sRGB or grey that a viewer shows."""

import io
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_NEARLY_WHITE = 230


def is_white_ink(tiles: Iterable[Image.Image]) -> bool:
    """Whether nine tenths of what is visible in a transparent image would vanish on white."""
    counts = np.zeros(256, np.int64)
    for tile in tiles:
        grey, alpha = tile.convert("RGBA").convert("LA").split()
        counts += grey.histogram(mask=alpha)
    return bool(counts[_NEARLY_WHITE:].sum() > 0.9 * counts.sum())


def flattened(image: Image.Image, ground: str) -> Image.Image:
    """On a ground of the given colour, and in a mode whose values can be averaged."""
    if image.has_transparency_data:
        below = Image.new("RGBA", image.size, ground)
        return Image.alpha_composite(below, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "L", "CMYK", "LAB") else image.convert("RGB")


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


@lru_cache(maxsize=64)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:  # Viewers, too, ignore a profile that is broken or does not fit.
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    """Most profiles are sRGB itself, and applying one takes twice as long as decoding a JPEG."""
    colours = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    changed = np.asarray(transform.apply(Image.fromarray(colours))) != colours
    return bool(changed.mean() < 0.005)
