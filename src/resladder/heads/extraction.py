"""Running a net over images for their features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from resladder.data.database import ImageFile
from resladder.data.order import Integers
from resladder.heads.features import Features, spread
from resladder.models.classifier import Classifier
from resladder.models.colour import with_channels

ROUNDING_NOISE = 0.01
"""How far bfloat16 may move images, as a mean squared difference of standardised features.

Two different images are about 2 apart.
"""


@dataclass(frozen=True)
class Extractor:
    net: Classifier
    depth: int
    bfloat16: bool = False

    @property
    def batch(self) -> int:
        return self.net.batch

    @property
    def quick_depths(self) -> int:
        """How many of its last depths come from a cheaper net."""
        return self.net.quick_depths if self.depth == self.net.feature_depths else 0

    @torch.no_grad()
    def __call__(self, images_NCHW: Tensor) -> Features:
        """Rounded to half precision, as they are stored."""
        device = self.net.mean.device
        images_NCHW = with_channels(images_NCHW.to(device), self.net.blueprint.channels)
        # TF32 rounds by the algorithm that cuDNN picks, so an image's features would vary.
        exact = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
        with exact, torch.autocast(device.type, torch.bfloat16, self.bfloat16):
            return Features.of(self.net.eval().features(images_NCHW, self.depth))

    def batches(self, images: ImageFile, rows: Integers, keys: Integers) -> Iterator[Features]:
        """The features of some rows of a split, with `keys[row]` as their identities.

        A short batch is filled up, so that an image is rounded alike whichever others it is with.
        """
        for start in range(0, len(rows), self.batch):
            own = rows[start : start + self.batch]
            images_NHWC = torch.from_numpy(images.take(np.resize(own, self.batch).tolist()))
            yield self(images_NHWC.permute(0, 3, 1, 2))[: len(own)].having(identity=keys[own])


def survives_bfloat16(net: Classifier, images_NCHW: Tensor) -> bool:
    """Whether rounding moves these images' features far less than the images differ.

    It does not where they are nearly alike, as on a production line, nor for some nets. Each depth
    is judged alone, since a head may read a narrow one and no other.
    """
    exact, rounded = (Extractor(net, net.feature_depths, low)(images_NCHW) for low in (False, True))
    errors_ND = (rounded.read() - exact.read()) / spread(exact.read(), exact.widths)
    depths = errors_ND.split(list(exact.widths), 1)
    return all(errors.square().mean() < ROUNDING_NOISE for errors in depths)
