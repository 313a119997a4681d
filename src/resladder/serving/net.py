"""What a predictor needs of a net, and the net of an ONNX file. It needs no torch."""

import json
import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from resladder.data.depth import Pixels
from resladder.errors import BadInput
from resladder.serving.card import Card
from resladder.serving.thresholds import HeldOutScores

Scores = NDArray[np.float32]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


class Net(Protocol):
    on_gpu: bool

    def judge(self, images_NCHW: Pixels) -> tuple[Scores, Scores]:
        """The N×K confidences, and how familiar each image is."""

    def held_out(self, *, exported: bool = False) -> HeldOutScores | None:
        """Its scores on images that it did not learn from, or those that its export would give."""


class OnnxNet:
    def __init__(self, path: Path, threads: int | None = None) -> None:
        """`threads` defaults to OMP_NUM_THREADS, as torch's does, and else to every core."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.log_severity_level = 3
        # An idle thread that spins takes a core from the threads that decode images.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [p for p in onnxruntime.get_available_providers() if p in _PROVIDERS]
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            raise BadInput(f"{path} is not an ONNX model that can be run: {error}") from None
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        self.card = Card.from_metadata(self._metadata, path)
        self.on_gpu = _PROVIDERS[0] in self._session.get_providers()

    def judge(self, images_NCHW: Pixels) -> tuple[Scores, Scores]:
        scores_NK, *others = self._session.run(None, {"images": images_NCHW})
        return scores_NK, others[0] if others else scores_NK.max(1)  # Format 1 has one output.

    def held_out(self, *, exported: bool = False) -> HeldOutScores | None:
        scores = json.loads(self._metadata.get("held_out", "null"))
        return HeldOutScores(**scores) if scores else None


def batch_size(net: Net, size: int) -> int:
    """A CPU is fastest when a batch stays in its caches, and a GPU when it is kept full."""
    return max(1, min(64, 8 * 224**2 // size**2)) * (16 if net.on_gpu else 1)


def as_input(images_NHWC: NDArray[Any], channels: int) -> Pixels:
    """Stored or decoded images as a net with this many channels takes them."""
    if images_NHWC.shape[3] > channels:
        images_NHWC = np.rint((images_NHWC * _LUMA).sum(3, keepdims=True))
    images_NCHW = images_NHWC.transpose(0, 3, 1, 2)
    shape = (len(images_NCHW), channels, *images_NCHW.shape[2:])
    return np.broadcast_to(images_NCHW, shape).astype(np.uint8, order="C")
