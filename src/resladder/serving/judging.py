"""From inputs to a net's scores. Threads decode the next batches while the net reads this one."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from resladder.data.decode import DamagedImage, Decoded, decode_all
from resladder.data.depth import Pixels, Range, choose_range
from resladder.serving.card import Card
from resladder.serving.inputs import Input
from resladder.serving.net import Net, Scores, as_input, batch_size

_DECODERS = min(8, os.cpu_count() or 1)


class Judged(NamedTuple):
    scores_K: Scores
    """Meaningless if the image has a fault."""
    familiarity: float
    fault: str | None
    warning: str | None


_Batch = tuple[Pixels, list[tuple[str | None, str | None]]]
"""The net's input, and each image's fault and warning."""


def judge(net: Net, card: Card, inputs: Sequence[Input]) -> list[Judged]:
    size = batch_size(net, card.size)
    batches = [inputs[at : at + size] for at in range(0, len(inputs), size)]
    judged: list[Judged] = []
    # Decoding changes the warning filters, which threads would restore in the wrong order.
    with warnings.catch_warnings():
        for pixels, notes in _ahead(partial(_decode, card), batches):
            rows = zip(*net.judge(pixels), notes, strict=True)
            judged += [Judged(scores, float(known), *note) for scores, known, note in rows]
    return judged


def _ahead(
    decode: Callable[[Sequence[Input]], _Batch], batches: list[Sequence[Input]]
) -> Iterator[_Batch]:
    """Like `map`, with a few results prepared in advance."""
    # One Pillow image may be given twice, and two threads must not load it at once.
    has_open = any(isinstance(each.image, Image.Image) for batch in batches for each in batch)
    if has_open or len(batches) < 2:
        yield from map(decode, batches)
        return
    Image.init()  # Threads that raced to load Pillow's formats could miss one.
    with ThreadPoolExecutor(_DECODERS) as pool:
        pending: deque[Future[_Batch]] = deque()
        for batch in batches:
            pending.append(pool.submit(decode, batch))
            if len(pending) > _DECODERS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _decode(card: Card, inputs: Sequence[Input]) -> _Batch:
    pixels = np.zeros((len(inputs), card.size, card.size, 3), np.uint8)
    notes: list[tuple[str | None, str | None]] = []
    for row, image in enumerate(decode_all(map(Input.read, inputs), [card.size], card.decoding)):
        if isinstance(image, DamagedImage):
            notes.append((str(image), None))
        else:
            pixels[row] = image.pixels(card.size, card.pixel_range)
            notes.append((None, _warning(image, card.pixel_range)))
    return as_input(pixels, card.channels), notes


def _warning(image: Decoded, pixel_range: Range | None) -> str | None:
    if image.has_more:
        return "its extra pages, frames or channels are not used"
    if not image.measured:
        return None
    low, high = image.measured
    black, white = pixel_range or choose_range(image.measured, among_bytes=True)
    if not pixel_range:
        return f"the model was trained on 8-bit images, so {black:g} to {white:g} became 0 to 255"
    overlap = min(high, white) - max(low, black)
    if overlap < (high - low) / 2 or 0 < high - low < (white - black) / 128:
        return f"its values are {low:g} to {high:g}, and the model's {black:g} to {white:g}"
    return None
