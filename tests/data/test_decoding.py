"""An image gives the pixels that a viewer shows."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from support.images import encoded, noise

from resladder.data.decode import DamagedImage, decode, decode_all
from resladder.decoding import Decoding

QUARTERS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [120, 120, 120]]], np.uint8)
PICTURE = Image.fromarray(QUARTERS.repeat(32, 0).repeat(48, 1))
FITS = st.sampled_from(["squash", "crop"])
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


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (240, 0), (0, 255), (180, 255)])
def test_strokes_on_transparency_stay_visible(mode, ink, ground, monkeypatch):
    monkeypatch.setattr("resladder.data.picture.TILE", 64)  # Some tiles have no stroke.
    drawing = np.zeros((128, 128, 4), np.uint8)
    drawing[:64, :64] = ink, ink, ink, 255
    content = encoded(Image.fromarray(drawing).convert(mode))
    assert distance(content, np.array([[ink, ground], [ground, ground]])[..., None]) == 0


@pytest.mark.parametrize("version", [1, 2])
def test_older_models_still_see_white_strokes_on_white(version):
    content = encoded(np.array([[[255] * 4, [0] * 4]] * 2, np.uint8))
    (image,) = decode_all([content], [2], Decoding(fit="squash", version=version))
    assert (image.pixels(2, None) == 255).all()


def dicom(values, kind, bits, **tags):
    dataset = pytest.importorskip("pydicom").Dataset()
    dataset.set_pixel_data(values, kind, bits)
    dataset.update({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7"} | tags)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def test_dicom_looks_as_in_a_viewer():
    twelve_bits = GREYS.astype(np.uint16) // 85 * 1365
    assert distance(dicom(twelve_bits, "MONOCHROME2", 12), GREYS[..., None]) == 0
    assert distance(dicom(4095 - twelve_bits, "MONOCHROME1", 12), GREYS[..., None]) == 0
    assert distance(dicom(QUARTERS, "RGB", 8), QUARTERS) == 0


def test_dicom_values_are_in_the_scanners_units_and_further_frames_are_noticed():
    frames = np.array([GREYS, GREYS * 0], np.int16)
    content = dicom(frames, "MONOCHROME2", 16, RescaleSlope=2, RescaleIntercept=-1000)
    (image,) = decode_all([content], [2], Decoding(fit="squash"))
    assert image.squares[2][..., 0].tolist() == [[-1000, -830], [-660, -490]]
    assert image.has_more


def test_dicom_that_cannot_be_read_says_why(monkeypatch):
    content = dicom(GREYS, "MONOCHROME2", 8)
    with pytest.raises(DamagedImage, match="DICOM file that cannot be read"):
        decode(content[:200], 2, "squash")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(DamagedImage, match=r"resladder\[dicom\]"):
        decode(content, 2, "squash")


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


@pytest.mark.parametrize("size", [(12_000, 12_000), (60_000, 60_000), (10**8, 1), (1, 10**8)])
def test_too_many_pixels_are_refused_from_the_header(size):
    content = bytearray(encoded(noise(0)))
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(DamagedImage, match=r"limit of .* pixels"):
        decode(bytes(content), 8, "squash")


@pytest.mark.parametrize("image", [Image.new("L", (200_001, 1)), np.zeros((200_001, 1, 1))])
def test_the_limit_on_a_side_holds_for_images_in_memory(image):
    with pytest.raises(DamagedImage, match="200,000 a side"):
        decode(image, 8, "squash")


def rectangle(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


@given(st.integers(1, 150), st.integers(1, 150), st.integers(1, 20), st.integers(2, 5), FITS)
def test_a_size_is_the_block_mean_of_its_multiples(height, width, size, factor, fit):
    small, large = (decode(rectangle(height, width), side, fit) for side in (size, size * factor))
    means = large.reshape(size, factor, size, factor, 3).mean((1, 3))
    assert np.abs(small - means).max() <= 1


@given(st.integers(1, 150), st.integers(1, 150), st.integers(1, 20))
def test_shrinking_by_any_factor_keeps_the_mean(height, width, size):
    image = rectangle(height, width)
    assert decode(image, size, "squash").mean() == pytest.approx(image.mean(), abs=0.51)


@pytest.mark.parametrize("shape", [(50, 70), (375, 500), (1500, 1600)])
def test_a_square_depends_on_neither_other_sizes_nor_other_images(shape):
    content = encoded(rectangle(*shape), "JPEG")
    together = decode_all([content] * 2, [24, 56, 800], Decoding(fit="crop"))[1]
    for size, square in together.squares.items():
        assert np.array_equal(square, decode(content, size, "crop"))


@pytest.mark.parametrize(("shape", "gap"), [((375, 500), 0), ((1501, 2101), 1)])
def test_a_jpeg_gives_the_pixels_of_its_lossless_copy(shape, gap):
    jpeg = encoded(Image.fromarray(noise(0, 64)).resize(shape[::-1]), "JPEG")
    copy = encoded(Image.open(io.BytesIO(jpeg)), "BMP")
    assert np.abs(decode(jpeg, 32, "crop").astype(int) - decode(copy, 32, "crop")).max() <= gap


@pytest.mark.parametrize(("form", "most"), [("BMP", 0.51), ("JPEG", 0.7)])
def test_a_very_large_image_with_odd_sides_is_still_its_area_average(form, most):
    content = encoded(Image.fromarray(noise(0, 8)).resize((1455, 1445)), form, quality=95)
    exact = np.asarray(Image.open(io.BytesIO(content))).reshape(5, 289, 5, 291, 3).mean((1, 3))
    assert np.abs(decode(content, 5, "squash") - exact).max() <= most


@pytest.mark.parametrize("fit", ["squash", "crop"])
def test_tiles_add_up_to_the_whole(monkeypatch, fit):
    content = encoded(rectangle(130, 200))
    whole = decode(content, 24, fit).astype(int)
    monkeypatch.setattr("resladder.data.picture.TILE", 104)
    assert np.abs(decode(content, 24, fit) - whole).max() <= 1


def test_decoding_imports_only_numpy_and_pillow():
    code = "import sys, resladder.data.decode; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "pyarrow", "lmdb", "boto3", "pydantic", "pydicom", "torch"} & {*loaded}


def test_heic_is_read_or_its_extra_is_named(monkeypatch):
    file = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(PICTURE).save(file, quality=90)
    assert distance(file.getvalue(), QUARTERS) <= 8
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DamagedImage, match=r"resladder\[heic\]"):
        decode(file.getvalue(), 8, "squash")


def test_twelve_bit_colour_keeps_its_contrast():
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(
        b"\0" + (row * (4095 / 255)).round().astype(">u2").tobytes() for row in QUARTERS
    )
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 2, 16, 2, 0, 0, 0))
    content = (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    assert distance(content, QUARTERS) == 0
