"""Small images laid out as one picture."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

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


def with_heat(picture: Image.Image, heat_HW: NDArray[Any]) -> Image.Image:
    """The picture in grey, turning red and then yellow where the heat is highest."""
    heat_HW = heat_HW.clip(min=0) / max(float(heat_HW.max()), 1e-30)
    heat = Image.fromarray(np.uint8(255 * heat_HW)).resize(picture.size, Image.Resampling.BILINEAR)
    coloured = ImageOps.colorize(heat, "red", "yellow", mid="red")
    grey = picture.convert("L").convert("RGB")
    return Image.composite(coloured, grey, heat.point(lambda level: 0.75 * level))
