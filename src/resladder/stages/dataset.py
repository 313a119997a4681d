"""The dataset stage: a source's images, decoded once and stored at every size."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from resladder.data.database import StoredDataset
from resladder.data.montage import save_montage
from resladder.data.pack import pack
from resladder.data.parts import write_part
from resladder.plan.specs import DatasetSpec
from resladder.sources import find_examples
from resladder.sources.tree import Example, Found
from resladder.stages.context import Context, Outcome

_SAMPLES = 8


def run(spec: DatasetSpec, context: Context) -> Outcome:
    if spec.shard is not None:
        _decode(spec, context.out, context.scratch, context.progress)
        return Outcome({})
    if not context.inputs:
        return Outcome(build(spec, context.out, context.scratch, context.progress))
    shards = [context.locate(role) for role in context.inputs]
    return Outcome(_finish(spec, shards, context.out))


def build(
    spec: DatasetSpec, out: Path, scratch: Path, progress: Callable[[str], None]
) -> dict[str, Any]:
    part = scratch / "part"
    part.mkdir()
    _decode(spec, part, scratch, progress)
    return _finish(spec, [part.joinpath], out)


def _decode(spec: DatasetSpec, out: Path, scratch: Path, progress: Callable[[str], None]) -> None:
    def own(examples: list[Example]) -> list[Example]:
        if spec.shard is None:
            return examples
        start, end = (len(examples) * at // spec.data.shards for at in (spec.shard, spec.shard + 1))
        return examples[start:end]

    def report(done: int, total: int) -> None:
        progress(f"{done:,} of {total:,} images")

    found, classes = find_examples(spec.data, scratch)
    found = Found(own(found.train), own(found.test), found.unused)
    write_part(found, classes, spec.sizes, spec.data.fit, out, report)


def _finish(spec: DatasetSpec, parts: list[Callable[[str], Path]], out: Path) -> dict[str, Any]:
    metrics = pack(parts, spec.data, spec.sizes, out)
    stored = StoredDataset(out.joinpath)
    chosen = np.unique(np.linspace(0, metrics["test"] - 1, _SAMPLES, dtype=int)).tolist()
    for size in spec.sizes:
        save_montage(stored.images("test", size).take(chosen), out / f"samples-{size}.png")
    return metrics
