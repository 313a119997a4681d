"""How far an image is reduced, by whole blocks, before it is averaged to a size.

A JPEG can be decoded at 1/2, 1/4 or 1/8 scale in a fraction of the time. That is done only while
it stays far larger than the size, so that a lossless copy gives nearly the same pixels. Version 1
reduced JPEGs right down to the size, and version 2 reduced the other formats too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from resladder.data.picture import (
    ORIENTATION,
    Picture,
    Source,
    check_size,
    deep_colour,
    has_more_pages,
    is_deep,
    open_image,
    shape_of,
)
from resladder.decoding import DecodingVersion

LEAST_SIDE = 720


def reduction(shorter_side: int, least_side: int) -> int:
    return next((factor for factor in (8, 4, 2) if shorter_side // factor >= least_side), 1)


def open_pictures(
    source: Source, sizes: Sequence[int], version: DecodingVersion
) -> Iterator[tuple[Picture, tuple[int, ...]]]:
    """The source at each reduction that `sizes` call for, with the sizes that are made from it."""
    if not isinstance(source, bytes):
        check_size(*shape_of(source)[::-1])
    if isinstance(source, np.ndarray):
        channels = source.shape[2]
        has_alpha = version > 1 and channels in (2, 4) and not is_deep(source)
        values = source if has_alpha else source[..., : 3 if channels >= 3 else 1]
        if is_deep(values) or not (has_alpha or min(shape_of(values)) >= 2 * LEAST_SIDE):
            yield Picture(values, shape_of(values), has_more=values.shape[2] < channels), (*sizes,)
            return
        source = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)

    image = open_image(source) if isinstance(source, bytes) else source
    has_more = has_more_pages(image)
    deep = deep_colour(image, source) if version > 1 and isinstance(source, bytes) else None
    if deep is not None:
        yield Picture(deep, shape_of(deep), 1, _orientation(image), has_more), (*sizes,)
        return

    is_jpeg = isinstance(source, bytes) and image.format in ("JPEG", "MPO")
    is_reduced = is_jpeg or (version == 2 and not is_deep(image))
    by_factor = defaultdict(list)
    for size in sizes:
        least = size if version == 1 else max(LEAST_SIDE, size)
        by_factor[reduction(min(image.size), least) if is_reduced else 1].append(size)
    for number, (factor, its_sizes) in enumerate(by_factor.items()):
        if is_jpeg and number:  # A decoded JPEG keeps its scale.
            assert isinstance(source, bytes)
            image = open_image(source)
        yield _reduced(image, factor, version, is_jpeg, has_more), (*its_sizes,)


def _reduced(
    image: Image.Image, factor: int, version: DecodingVersion, is_jpeg: bool, has_more: bool
) -> Picture:
    width, height = image.size
    if is_jpeg and factor > 1:
        image.draft(None, (width // factor, height // factor))
    orientation = _orientation(image)
    if not is_jpeg:
        extent = -(-image.height // factor), -(-image.width // factor)
        return Picture(image, extent, factor, orientation, has_more, shows_white_ink=version > 2)
    # A last block may be only part of one. Earlier versions sometimes counted it as whole.
    if version > 2 or (version == 1 and orientation == 1):
        return Picture(image, (height / factor, width / factor), 1, orientation)
    return Picture(image, shape_of(image), 1, orientation)


def _orientation(image: Image.Image) -> int:
    image.load()  # Loading turns a TIFF upright, and drops its tag.
    orientation = image.getexif().get(ORIENTATION)
    return int(orientation) if orientation in (2, 3, 4, 5, 6, 7, 8) else 1
