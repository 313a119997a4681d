"""Generated images that are smooth, as photographs are, so that a copy is a near copy."""

import numpy as np
from PIL import Image

from support.images import noise


def scene(seed, side=48):
    return np.asarray(
        Image.fromarray(noise(seed, 8)).resize((side, side), Image.Resampling.BICUBIC)
    )
