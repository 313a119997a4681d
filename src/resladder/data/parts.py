"""Decoding examples, on all cores, into a part: raw pixels at every size, in the source's order."""

import hashlib
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from resladder.data.decode import DamagedImage, decode, to_square
from resladder.data.shrink import Pixels, pyramid
from resladder.data.sources.tree import Example, Found
from resladder.experiment.data import SPLITS, Fit, Split
from resladder.schema import Document
from resladder.signals import deferred_signals

PART = "part.json"
_CHUNK_PIXELS = 2**18
_FETCHES = 16


class Part(Document):
    classes: tuple[str, ...]
    names: dict[Split, list[str]]
    labels: dict[Split, list[int]]
    digests: dict[Split, list[int]]
    """Of each image's pixels, to find those that are in both splits."""
    is_grey: bool
    damaged: list[tuple[str, str]]
    """Each skipped image's name, and the cause."""
    unused: list[str]


class _Chunk(NamedTuple):
    pixels: dict[int, bytes]
    digests: list[int]
    causes: dict[int, str]
    """Why each damaged image, by its place in the chunk, was skipped."""
    is_grey: bool


def write_part(
    found: Found,
    classes: tuple[str, ...],
    sizes: Sequence[int],
    fit: Fit,
    folder: Path,
    progress: Callable[[int, int], None],
) -> None:
    index = {name: number for number, name in enumerate(classes)}
    kept: dict[Split, list[Example]] = {split: [] for split in SPLITS}
    digests: dict[Split, list[int]] = {split: [] for split in SPLITS}
    damaged, is_grey, done = [], True, 0
    per_chunk = max(_FETCHES, min(256, _CHUNK_PIXELS // max(sizes) ** 2))
    work = partial(_decode_chunk, sizes=sizes, fit=fit)

    with ExitStack() as stack:
        pool = stack.enter_context(_pool())
        for split in SPLITS:
            examples = found[split]
            files = {
                s: stack.enter_context((folder / f"{split}-{s}.raw").open("wb")) for s in sizes
            }
            chunks = [examples[at : at + per_chunk] for at in range(0, len(examples), per_chunk)]
            for members, chunk in zip(chunks, _in_order(pool, work, chunks), strict=True):
                for size, file in files.items():
                    file.write(chunk.pixels[size])
                kept[split] += (m for at, m in enumerate(members) if at not in chunk.causes)
                damaged += [(members[at].name, cause) for at, cause in chunk.causes.items()]
                digests[split] += chunk.digests
                is_grey &= chunk.is_grey
                done += len(members)
                progress(done, sum(len(found[each]) for each in SPLITS))

    part = Part(
        classes=classes,
        names={split: [example.name for example in kept[split]] for split in SPLITS},
        labels={split: [index[example.label] for example in kept[split]] for split in SPLITS},
        digests=digests,
        is_grey=is_grey,
        damaged=damaged,
        unused=found.unused,
    )
    (folder / PART).write_text(part.model_dump_json(), encoding="utf-8")


def _decode_chunk(examples: list[Example], sizes: Sequence[int], fit: Fit) -> _Chunk:
    top = max(sizes)
    if any(example.location and "://" in example.location.root for example in examples):
        with ThreadPoolExecutor(_FETCHES) as fetchers:
            contents = list(fetchers.map(_content, examples))
    else:
        contents = map(_content, examples)  # type: ignore[assignment]
    images, causes = [], {}
    for at, (example, content) in enumerate(zip(examples, contents, strict=True)):
        try:
            if isinstance(content, DamagedImage):
                raise content
            if example.location and example.location.shape:
                raw = np.frombuffer(content, np.uint8).reshape(example.location.shape)
                images.append(to_square(raw, top, fit))
            else:
                images.append(decode(content, top, fit))
        except DamagedImage as error:
            causes[at] = str(error)
    largest: Pixels = np.array(images, np.uint8).reshape(-1, top, top, 3)
    return _Chunk(
        {size: pixels.tobytes() for size, pixels in pyramid(largest, sizes).items()},
        [int.from_bytes(hashlib.sha256(image).digest()[:7]) for image in largest],
        causes,
        is_grey=bool((largest[..., 1:] == largest[..., :1]).all()),
    )


def _content(example: Example) -> bytes | DamagedImage:
    if example.location is None:
        return DamagedImage("it is listed, but there is no such file")
    try:
        return example.location.read()
    except OSError as error:
        return DamagedImage(f"it cannot be read: {error.strerror or 'it is gone'}")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def _pool() -> Iterator[ProcessPoolExecutor]:
    # Forking needs no `__main__` guard in a user's script. Only Linux does it safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(_cores(), context, _start_worker) as pool:
        # Python drops an exception that is raised during a fork, and so would drop a Ctrl-C.
        with deferred_signals() as signalled:
            pool.submit(int).result()
        if signalled():
            raise KeyboardInterrupt
        yield pool


def _start_worker() -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threadpool_limits(1, "blas")
    threading.Thread(target=end_with_parent, daemon=True).start()


def _in_order(
    pool: ProcessPoolExecutor, work: Callable[[list[Example]], _Chunk], chunks: list[list[Example]]
) -> Iterator[_Chunk]:
    """Like `pool.map`, with few results in flight, so that memory does not grow with the data."""
    pending: deque[Future[_Chunk]] = deque()
    for chunk in chunks:
        pending.append(pool.submit(work, chunk))
        if len(pending) > 3 * _cores():
            yield pending.popleft().result()
    yield from (future.result() for future in pending)
