"""From an image to squares of pixels. Training, `predict` and `evaluate` all come through here."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from resladder.data.depth import Pixels, Range, choose_range, joined, measure, to_bytes
from resladder.data.picture import ORIENTATION, Picture, Source, is_deep
from resladder.data.reduction import open_pictures
from resladder.data.resize import Span, to_square
from resladder.decoding import Decoding, Fit
from resladder.errors import BadInput

_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)
_SMALL_SIDE = 96


class DamagedImage(BadInput):
    """The message is the cause alone. The caller knows the file's name."""


@dataclass
class Decoded:
    squares: dict[int, NDArray[Any]] = field(default_factory=dict)
    """H×W×C by size, with one channel or three. A deep image's are floats on its own scale."""
    measured: Range | None = None
    """The range of a deep image's values."""
    has_more: bool = False
    """It has further pages, frames or channels, which were not read."""
    is_grey: bool = True

    def pixels(self, size: int, pixel_range: Range | None) -> Pixels:
        """H×W×3 bytes."""
        square = self.squares[size]
        if self.measured:
            square = to_bytes(square, pixel_range or choose_range(self.measured, among_bytes=True))
        return square if square.shape[2] == 3 else square.repeat(3, 2)


def decode(content: Source, size: int, fit: Fit) -> Pixels:
    """One image as H×W×3 pixels at `size`."""
    (image,) = decode_all([content], [size], Decoding(fit=fit))
    if isinstance(image, DamagedImage):
        raise image
    return image.pixels(size, None)


def decode_all(
    sources: Iterable[Source | DamagedImage], sizes: Sequence[int], decoding: Decoding
) -> list[Decoded | DamagedImage]:
    """Each image at every size. No square depends on the other images, or on the other sizes."""
    results: list[Decoded | DamagedImage] = []
    # A call costs more than the arithmetic of a small image, so those of one shape share it.
    small: dict[tuple[Any, ...], list[tuple[Decoded, Pixels]]] = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for source in sources:
            if isinstance(source, DamagedImage):
                results.append(source)
                continue
            image = Decoded()
            try:
                for picture, its_sizes in open_pictures(source, sizes, decoding.version):
                    image.has_more = picture.has_more
                    if _is_small_and_plain(picture):
                        ((_, _, pixels),) = picture.tiles()
                        image.is_grey = _is_grey(pixels)
                        small[picture.extent, its_sizes, pixels.shape].append((image, pixels))
                    else:
                        _add_squares(image, picture, its_sizes, decoding)
                results.append(image)
            except _FAULTS as error:
                results.append(DamagedImage(str(error)))

    for (extent, its_sizes, _), members in small.items():
        batch = np.array([pixels for _, pixels in members])
        for size in its_sizes:
            squares = batch
            if extent != (size, size):
                squares = _rounded(to_square(batch, size, *_spans(extent, decoding.fit)))
            for (image, _), square in zip(members, squares, strict=True):
                image.squares[size] = square
    return results


def _is_small_and_plain(picture: Picture) -> bool:
    is_plain = picture.orientation == 1 and not is_deep(picture.content)
    return is_plain and max(picture.extent) <= _SMALL_SIDE


def _add_squares(
    image: Decoded, picture: Picture, sizes: Sequence[int], decoding: Decoding
) -> None:
    sums: dict[int, NDArray[np.float32]] = {}
    ranges = []
    for top, left, values in picture.tiles():
        if decoding.version == 1 and values.dtype != np.uint8:
            white = 1 if values.dtype.kind == "f" else 65535
            values = to_bytes(np.nan_to_num(values), (0, white))
        if values.dtype != np.uint8:
            values, measured = measure(values)
            ranges.append(measured)
        image.is_grey = image.is_grey and _is_grey(values)
        for size in sizes:
            share = to_square(values[None], size, *_spans(picture.extent, decoding.fit, top, left))[
                0
            ]
            sums[size] = sums[size] + share if size in sums else share
    if ranges:
        image.measured = joined([measured for measured in ranges if measured])
    for size, square in sums.items():
        image.squares[size] = _upright(square if ranges else _rounded(square), picture.orientation)


def _is_grey(values_HWC: NDArray[Any]) -> bool:
    """The middle pixel settles most colour images."""
    height, width, channels = values_HWC.shape
    if channels == 1 or len(set(values_HWC[height // 2, width // 2].tolist())) > 1:
        return bool(channels == 1)
    red, green, blue = values_HWC.transpose(2, 0, 1)
    return np.array_equal(red, green) and np.array_equal(red, blue)


def _spans(extent: tuple[float, float], fit: Fit, top: int = 0, left: int = 0) -> tuple[Span, Span]:
    """The rows and columns that become the square, counted from a tile's corner."""
    height, width = extent
    down, across = (min(extent),) * 2 if fit == "crop" else extent
    return (
        ((height - down) / 2 - top, (height + down) / 2 - top),
        ((width - across) / 2 - left, (width + across) / 2 - left),
    )


def _rounded(values: NDArray[np.float32]) -> Pixels:
    rounded = np.rint(values, out=values).astype(np.uint8)
    # Copying a channel at a time keeps NumPy's inner loop long.
    return np.stack(
        [rounded[..., channel] for channel in range(values.shape[-1])],
        -1,
        out=np.empty(values.shape, np.uint8),
    )


def _upright(square_HWC: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turning the square gives the same as turning the image first, for far less."""
    if orientation == 1:
        return square_HWC
    planes = [Image.fromarray(plane) for plane in square_HWC.transpose(2, 0, 1)]
    for plane in planes:
        plane.getexif()[ORIENTATION] = orientation
        ImageOps.exif_transpose(plane, in_place=True)
    return np.dstack([np.asarray(plane) for plane in planes])
