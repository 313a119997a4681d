"""Opening a file's bytes, a Pillow image or an array as a picture that is read in tiles."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from resladder import limits
from resladder.data.colour import flattened, in_srgb, is_white_ink
from resladder.data.dicom import open_dicom

Source = bytes | Image.Image | NDArray[Any]
"""An image file's content, an open image, or H×W×C values."""
ORIENTATION = 0x0112
TILE = 2048
_HEIC_BRANDS = (b"heic", b"heix", b"hevc")
_LOW_BYTES = {
    "RGB;16B": "RGB;16L",
    "RGB;16L": "RGB;16B",
    "RGB;16N": "RGB;16B" if np.little_endian else "RGB;16L",
}


@dataclass(frozen=True)
class Picture:
    content: Image.Image | NDArray[Any]
    extent: tuple[float, float]
    """The height and width that its tiles cover."""
    reduction: int = 1
    """Its tiles hold the means of blocks of this side."""
    orientation: int = 1
    has_more: bool = False
    """It has further pages, frames or channels, which are not read."""
    shows_white_ink: bool = False
    """White strokes on transparency are laid on black, and not on white like all else."""

    def tiles(self) -> Iterator[tuple[int, int, NDArray[Any]]]:
        """The top, left and H×W×C values of each, so that a huge image is never copied whole."""
        content = self.content
        height, width = shape_of(content)
        corners = [*product(range(0, height, TILE), range(0, width, TILE))]
        if isinstance(content, np.ndarray):
            yield from ((y, x, content[y : y + TILE, x : x + TILE]) for y, x in corners)
            return

        def crops() -> Iterator[Image.Image]:
            boxes = ((x, y, min(width, x + TILE), min(height, y + TILE)) for y, x in corners)
            return map(content.crop, boxes) if corners[1:] else iter([content])

        may_vanish = self.shows_white_ink and content.has_transparency_data and not is_deep(content)
        ground = "black" if may_vanish and is_white_ink(crops()) else "white"
        for (top, left), tile in zip(corners, crops(), strict=True):
            yield top // self.reduction, left // self.reduction, self._values(tile, ground)

    def _values(self, tile: Image.Image, ground: str) -> NDArray[Any]:
        if not is_deep(tile):
            profile, tile = tile.info.get("icc_profile"), flattened(tile, ground)
            tile = in_srgb(tile.reduce(self.reduction) if self.reduction > 1 else tile, profile)
        return np.atleast_3d(np.asarray(tile))


def shape_of(content: Image.Image | NDArray[Any]) -> tuple[int, int]:
    return content.shape[:2] if isinstance(content, np.ndarray) else content.size[::-1]


def is_deep(content: Image.Image | NDArray[Any]) -> bool:
    if isinstance(content, np.ndarray):
        return content.dtype != np.uint8
    return content.mode.startswith("I") or content.mode == "F"


def check_size(width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS or max(width, height) > limits.IMAGE_SIDE:
        raise ValueError(
            f"{width:,}×{height:,} is over the limit of {limits.IMAGE_PIXELS:,} pixels, "
            f"or {limits.IMAGE_SIDE:,} a side"
        )


def open_image(content: bytes) -> Image.Image:
    """Read a file's header. A ValueError says why it is not an image that can be read."""
    if content[128:132] == b"DICM":
        return open_dicom(content, check_size)
    if content[4:8] == b"ftyp" and any(brand in content[8:32] for brand in _HEIC_BRANDS):
        try:
            from pillow_heif import register_heif_opener
        except ImportError:
            raise ValueError("it is HEIC, which needs `pip install 'resladder[heic]'`") from None
        register_heif_opener(decode_threads=1)
    try:
        image = Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        if content[:4] in (b"II*\0", b"MM\0*"):
            raise ValueError("it is a damaged TIFF, or of a kind that Pillow cannot read") from None
        raise ValueError("it is not an image" if content else "it is empty") from None
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from None
    check_size(*image.size)
    return image


def has_more_pages(image: Image.Image) -> bool:
    """A phone's JPEG is often an MPO, whose other frames are only previews and depth maps."""
    return image.format != "MPO" and bool(getattr(image, "is_animated", False))


def deep_colour(image: Image.Image, content: bytes) -> NDArray[np.uint16] | None:
    """The values of a 16-bit RGB PNG or TIFF, unless a profile says how they are to be shown.

    Pillow keeps only each value's high byte, which leaves 12-bit data nearly black. Decoding
    again as if the byte order were the other one gives the low byte.
    """
    if image.format not in ("PNG", "TIFF") or image.mode != "RGB" or image.info.get("icc_profile"):
        return None
    tiles: list[Any] = getattr(image, "tile", [])
    settings = [(tile.args,) if isinstance(tile.args, str) else tile.args for tile in tiles]
    if not settings or any(raw_mode not in _LOW_BYTES for raw_mode, *_ in settings):
        return None
    again = Image.open(io.BytesIO(content))
    again.tile = [
        tile._replace(args=(_LOW_BYTES[raw_mode], *rest))
        for tile, (raw_mode, *rest) in zip(tiles, settings, strict=True)
    ]
    values = np.array(image, np.uint16)
    values <<= 8
    values |= np.asarray(again)
    return values
