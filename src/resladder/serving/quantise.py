"""An ONNX file in 8-bit integers, and what that does to its accuracy, latency and size."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from resladder.data.depth import Pixels
from resladder.serving.net import OnnxNet, Scores

_BATCH = 8
_TIMED_RUNS = 21
_TOLERATED_FALL = 0.01
_STATIC_OPS = ["Conv", "Gemm", "Relu", "Add", "MaxPool"]


class Samples(NamedTuple):
    """N×C×H×W images to calibrate on, and others to score on."""

    calibration: Pixels
    scored: Pixels
    top1: Callable[[Scores], float]
    """From a model's scores for those."""
    split: str


@dataclass(frozen=True)
class Figures:
    top1: float
    milliseconds: float
    """The median for one image."""
    megabytes: float


@dataclass(frozen=True)
class Quantised:
    before: Figures
    after: Figures
    images: int
    split: str
    warnings: list[str]


def quantise(source: Path, target: Path, samples: Samples) -> None:
    import onnx
    from onnxruntime import quantization

    model = onnx.load(source)
    # Seven bits of weight keep sums from saturating on x86 CPUs without VNNI.
    options = {"per_channel": True, "reduce_range": True}
    logging.disable(logging.WARNING)  # It gives advice through the root logger.
    try:
        if any(node.op_type == "LayerNormalization" for node in model.graph.node):
            # Such nets have outlying activations that no fixed range holds.
            quantization.quantize_dynamic(model, target, ["MatMul"], **options)
        else:
            quantization.quantize_static(
                model,
                target,
                _Calibration(samples.calibration),
                op_types_to_quantize=_STATIC_OPS,
                activation_type=quantization.QuantType.QUInt8,
                **options,
            )
    finally:
        logging.disable(logging.NOTSET)


def compare(source: Path, target: Path, samples: Samples) -> Quantised:
    before, after = _measure([source, target], samples)
    warnings = []
    if before.top1 - after.top1 > _TOLERATED_FALL:
        warnings.append(
            f"int8 lowers top-1 from {before.top1:.2%} to {after.top1:.2%}. "
            "Export without it to keep the accuracy"
        )
    if after.milliseconds > before.milliseconds:
        warnings.append("int8 is no faster than float32 for this net on this CPU")
    return Quantised(before, after, len(samples.scored), samples.split, warnings)


class _Calibration:
    """The reader that ONNX Runtime's calibrator calls."""

    def __init__(self, images: Pixels) -> None:
        self._feeds = ({"images": image[None]} for image in images)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def _measure(paths: list[Path], samples: Samples) -> list[Figures]:
    nets = [OnnxNet(path, threads=1) for path in paths]

    def top1(net: OnnxNet) -> float:
        batches = np.split(samples.scored, range(_BATCH, len(samples.scored), _BATCH))
        return samples.top1(np.concatenate([net.judge(batch)[0] for batch in batches]))

    def milliseconds(net: OnnxNet) -> float:
        start = time.perf_counter()
        net.judge(samples.scored[:1])
        return 1000 * (time.perf_counter() - start)

    # Turn about, so that a busy machine slows both alike.
    times = np.median([[*map(milliseconds, nets)] for _ in range(_TIMED_RUNS)], 0)
    return [
        Figures(top1(net), float(median), path.stat().st_size / 1e6)
        for net, median, path in zip(nets, times, paths, strict=True)
    ]
