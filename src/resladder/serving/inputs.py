"""What `predict` takes: paths, files' bytes, Pillow images and arrays, alone or in any iterable."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resladder.data.decode import DamagedImage
from resladder.data.picture import Source
from resladder.errors import BadInput

if TYPE_CHECKING:
    from torch import Tensor

OneInput = Union[str, PathLike[str], Source, "Tensor"]
Inputs = OneInput | Iterable[OneInput]


class Input(NamedTuple):
    name: str
    image: Path | Source

    def read(self) -> Source | DamagedImage:
        try:
            return self.image.read_bytes() if isinstance(self.image, Path) else self.image
        except OSError as error:
            return DamagedImage(str(error))


def list_inputs(given: Inputs) -> list[Input]:
    """An image that has no file is named by its place among the others."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes | np.ndarray)
    items: Any = given if is_many and not _is_tensor(given) else [given]
    images = (image for item in items for image in _images(item))
    return [
        Input(
            str(image if isinstance(image, Path) else getattr(image, "filename", ""))
            or f"<image {at}>",
            image,
        )
        for at, image in enumerate(images)
    ]


def _images(item: Any) -> Iterator[Path | Source]:
    if isinstance(item, str | PathLike):
        yield from _image_files(item)
    elif isinstance(item, bytes | Image.Image):
        yield item
    elif isinstance(item, np.ndarray) or _is_tensor(item):
        array = item.numpy(force=True) if _is_tensor(item) else item
        if array.ndim == 1 and array.dtype.kind in "OU":  # A column of paths, or of images.
            yield from (image for each in array.tolist() for image in _images(each))
        else:
            yield from map(_channels_last, array if array.ndim == 4 else [array])
    else:
        raise BadInput(f"predict takes paths, Pillow images and arrays, not {type(item).__name__}")


def _is_tensor(item: object) -> bool:
    """Without importing torch: a caller who has a tensor has done so."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(item, torch.Tensor)


def _channels_last(array: NDArray[Any]) -> NDArray[Any]:
    if array.size and array.dtype.kind in "buif":
        if array.ndim == 2:
            return array[..., None]
        if array.ndim == 3 and array.shape[2] <= 4:
            return array
        if array.ndim == 3 and array.shape[0] in (1, 3):
            return array.transpose(1, 2, 0)
    raise BadInput(
        f"an array of {array.dtype} with shape {array.shape} is not an image. Give numbers as H×W, "
        "H×W×C or C×H×W, and several images as a list or with four dimensions"
    )


def _image_files(name: str | PathLike[str]) -> list[Path]:
    path = Path(name)
    if name == "":
        raise BadInput("an image's path is empty")
    if path.is_file():
        return [path]
    from resladder.data.sources.naming import is_document  # One file does without these.
    from resladder.data.sources.tree import list_source

    with suppress(BadInput):
        keys = [entry.key for entry in list_source(str(path))[1] if not is_document(entry.key)]
        if keys:
            return [path / key for key in keys]
    raise BadInput(f"{path} holds no image" if path.exists() else f"{path} does not exist")
