"""From an image file's bytes to the square of RGB pixels that a viewer would show."""

import io
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from resladder import limits
from resladder.data.shrink import Pixels, shrink
from resladder.errors import BadInput
from resladder.experiment.data import Fit

_ORIENTATION = 0x0112
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class DamagedImage(BadInput):
    """The message is the cause alone. The caller knows the file's name."""


def decode(content: bytes, size: int, fit: Fit) -> Pixels:
    """H×W×3 pixels at `size`. A JPEG is decoded at the smallest scale that still covers that."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(content))
            width, height = image.size
            if width * height > limits.IMAGE_PIXELS:
                raise ValueError(f"{width}×{height} is over {limits.IMAGE_PIXELS:,} pixels")
            # A reduced JPEG ends in a part of a pixel, which must not count as a whole one.
            drafted = image.draft(None, (size, size))
            extent = drafted[1][2:] if drafted else image.size
            profile = image.info.get("icc_profile")
            if image.getexif().get(_ORIENTATION, 1) != 1:
                image = ImageOps.exif_transpose(image)
                extent = image.size
            pixels = np.asarray(_viewed(image, profile))
    except UnidentifiedImageError:
        raise DamagedImage("it is not an image" if content else "it is empty") from None
    except _FAULTS as error:
        raise DamagedImage(str(error)) from error
    return to_square(pixels, size, fit, (extent[1], extent[0]))


def to_square(
    pixels_HWC: Pixels, size: int, fit: Fit, extent: tuple[float, float] | None = None
) -> Pixels:
    """Squash or crop to `size`, as RGB. `extent` is the height and width that hold the picture."""
    height, width = extent or pixels_HWC.shape[:2]
    if (height, width) != (size, size):
        down, across = (min(height, width),) * 2 if fit == "crop" else (height, width)
        rows = (height - down) / 2, (height + down) / 2
        columns = (width - across) / 2, (width + across) / 2
        pixels_HWC = shrink(pixels_HWC[None], size, rows, columns)[0]
    return pixels_HWC[..., :3] if pixels_HWC.shape[2] >= 3 else pixels_HWC[..., [0, 0, 0]]


def _viewed(image: Image.Image, profile: bytes | None) -> Image.Image:
    """8-bit sRGB on a white ground."""
    if image.mode.startswith("I") or image.mode == "F":
        white = 1.0 if image.mode == "F" else 65535
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 / white)
        image = Image.fromarray(np.rint(levels.clip(0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")
    if profile and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=64)
def _to_srgb(profile: bytes, mode: str) -> Any:
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:  # Viewers, too, ignore a profile that is broken or does not fit.
        return None
