"""Small images laid out as one picture."""

from pathlib import Path

import numpy as np
from PIL import Image

from resladder.data.depth import Pixels


def save_montage(tiles_NHWC: Pixels, path: Path, columns: int = 12) -> None:
    count, height, width, channels = tiles_NHWC.shape
    columns = min(columns, count)
    sheet = np.zeros(
        (-(-count // columns) * (height + 1) - 1, columns * (width + 1) - 1, 4), np.uint8
    )
    for index, tile in enumerate(tiles_NHWC):
        top, left = index // columns * (height + 1), index % columns * (width + 1)
        place = sheet[top : top + height, left : left + width]
        place[..., :3], place[..., 3] = tile if channels == 3 else tile[..., :1], 255
    Image.fromarray(sheet).save(path, compress_level=1)
