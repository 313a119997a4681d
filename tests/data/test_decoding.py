"""An image gives the pixels that a viewer shows."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.images import encoded, noise

from resladder.data.decode import DamagedImage, decode

QUARTERS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [120, 120, 120]]], np.uint8)
PICTURE = Image.fromarray(QUARTERS.repeat(32, 0).repeat(48, 1))
GREYS = np.array([[0, 85], [170, 255]], np.uint8)


def distance(content, expected):
    return np.abs(decode(content, 2, "squash").astype(int) - expected).max()


@pytest.mark.parametrize(
    ("form", "mode"),
    [(form, "RGB") for form in ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")]
    + [("PNG", "P"), ("PNG", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "YCbCr")],
)
def test_formats_and_colour_modes(form, mode):
    assert distance(encoded(PICTURE.convert(mode), form, quality=100), QUARTERS) <= 6


@pytest.mark.parametrize(
    ("form", "pixels"),
    [
        ("PNG", GREYS),
        ("PNG", GREYS.astype(np.uint16) * 257),
        ("TIFF", GREYS.astype(np.uint16) * 257),
        ("TIFF", GREYS.astype(np.float32) / 255),
    ],
)
def test_bit_depths(form, pixels):
    assert distance(encoded(pixels, form), GREYS[..., None]) == 0


def test_one_bit_images():
    assert distance(encoded(GREYS > 100), (GREYS > 100)[..., None] * 255) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_exif_orientation_comes_out_upright(form, orientation, stored_as):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = PICTURE.transpose(Image.Transpose[stored_as])
    assert distance(encoded(stored, form, exif=exif, quality=100), QUARTERS) <= 6


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_lies_on_white(mode):
    assert distance(encoded(Image.new(mode, (4, 4), 0)), 255) == 0


def test_a_transparent_palette_entry_lies_on_white():
    assert distance(encoded(Image.new("P", (4, 4), 0), transparency=0), 255) == 0


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    lab, srgb = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
    in_lab = ImageCms.profileToProfile(PICTURE, srgb, lab, outputMode="LAB")
    # Eight bits of Lab cannot hold a pure primary: Pillow's own way back is the reference.
    back = ImageCms.profileToProfile(in_lab, lab, srgb, outputMode="RGB")
    assert distance(encoded(in_lab, "TIFF"), decode(encoded(back), 2, "squash")) <= 1
    assert distance(encoded(PICTURE, icc_profile=b"not a profile"), QUARTERS) == 0


def test_crop_keeps_the_central_square_and_squash_keeps_everything():
    wide = np.zeros((8, 24, 3), np.uint8)
    wide[:, 8:16] = 240
    assert (decode(encoded(wide), 4, "crop") == 240).all()
    assert (decode(encoded(wide), 1, "squash") == 80).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (encoded(noise(0, 64), "JPEG")[:1500], "truncated"),
        (encoded(noise(0, 64))[:5000], "truncated"),
    ],
    ids=["empty", "text", "half a JPEG", "half a PNG"],
)
def test_damage_is_named(content, cause):
    with pytest.raises(DamagedImage, match=cause):
        decode(content, 8, "squash")


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = bytearray(encoded(noise(0)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(DamagedImage, match="pixels"):
        decode(bytes(content), 8, "squash")
