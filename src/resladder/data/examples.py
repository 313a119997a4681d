"""Reading examples from where they lie: their pixels, their identities and their sketches."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median, median_low

import numpy as np

from resladder.data.decode import DamagedImage, Decoded, decode_all
from resladder.data.depth import Pixels, choose_range
from resladder.data.groups import identity
from resladder.data.likeness import SIDE, sketch
from resladder.data.picture import ORIENTATION, Source, open_image
from resladder.data.sources.tree import Example, Location
from resladder.decoding import Decoding

FETCHES = 16
"""How many images are fetched from S3 at once."""
_MEASURED = 25
_TURNED = range(5, 9)
"""The EXIF orientations that exchange the sides."""


def decode_examples(
    examples: Sequence[Example], sizes: Sequence[int], decoding: Decoding
) -> tuple[list[Decoded | DamagedImage], list[int], Pixels]:
    """Each image at these sizes, each one's identity, and a sketch of each readable one.

    An identity is a digest of the image's bytes, so no setting or library version changes it.
    """
    locations = [example.location for example in examples if example.location]
    for location in locations:
        location.prefetch()
    contents: Iterable[bytes | DamagedImage] = map(_read, examples)
    if any("://" in location.root for location in locations):
        with ThreadPoolExecutor(FETCHES) as fetchers:
            contents = list(fetchers.map(_read, examples))
    identities = []

    def source(example: Example, content: bytes | DamagedImage) -> Source | DamagedImage:
        identities.append(identity(content) if isinstance(content, bytes) else 0)
        if isinstance(content, bytes) and (location := example.location) and location.shape:
            return np.frombuffer(content, location.dtype).reshape(location.shape)
        return content

    images = decode_all(map(source, examples, contents), sorted({*sizes, SIDE}), decoding)
    squares = [
        image.pixels(SIDE, image.measured and choose_range(image.measured, among_bytes=False))
        for image in images
        if isinstance(image, Decoded)
    ]
    return images, identities, sketch(np.array(squares, np.uint8).reshape(-1, SIDE, SIDE, 3))


def width_and_height(location: Location) -> tuple[int, int]:
    if location.shape:
        return location.shape[1], location.shape[0]
    image = open_image(location.read())
    is_turned = image.format in ("JPEG", "MPO") and image.getexif().get(ORIENTATION) in _TURNED
    return (image.height, image.width) if is_turned else image.size


def usual_shape(examples: Sequence[Example]) -> tuple[float, float] | None:
    """The median shorter side and upright width over height, in a sample of all file sizes."""
    locations = sorted(filter(None, (e.location for e in examples)), key=lambda at: at.size)
    shapes = []
    for location in locations[:: max(1, len(locations) // _MEASURED)]:
        with suppress(OSError, ValueError):  # Decoding will name the damaged ones.
            shapes.append(width_and_height(location))
    if not shapes:
        return None
    return median(map(min, shapes)), median_low(width / height for width, height in shapes)


def _read(example: Example) -> bytes | DamagedImage:
    if example.location is None:
        return DamagedImage("it is listed, but there is no such file")
    try:
        return example.location.read()
    except OSError as error:
        return DamagedImage(f"it cannot be read: {error.strerror or 'it is gone'}")
