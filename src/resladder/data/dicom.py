"""DICOM files, read with pydicom."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image


def open_dicom(content: bytes, check_size: Callable[[int, int], None]) -> Image.Image:
    """The first frame, in the scanner's units, such as Hounsfield's. Larger values are brighter.

    A viewer's window is not applied, since it differs from file to file. `check_size` is given
    the width and height before any pixel is decoded.
    """
    try:
        from pydicom import dcmread
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array
    except ImportError:
        raise ValueError("it is DICOM, which needs `pip install 'resladder[dicom]'`") from None
    try:
        file = dcmread(io.BytesIO(content))
        check_size(file.Columns, file.Rows)
        values = pixel_array(file, index=0)
        if file.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
            values = ~values if file.PixelRepresentation else 2**file.BitsStored - 1 - values
        if file.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, file)
            values = (values >> (8 * values.itemsize - 8)).astype(np.uint8)
        elif values.ndim == 3:
            values = (values >> max(0, file.BitsStored - 8)).astype(np.uint8)
        else:
            values = apply_modality_lut(values, file)
        frames = int(file.get("NumberOfFrames") or 1)
    except Exception as error:  # pydicom raises many kinds for a malformed file.
        raise ValueError(f"it is a DICOM file that cannot be read: {error}") from error
    image = Image.fromarray(values if values.dtype == np.uint8 else values.astype(np.float32))
    image.is_animated = frames > 1  # type: ignore[attr-defined]
    return image
