"""Deep images keep their contrast, and a dataset names its images and what it left unread."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.experiments import experiment, folder_of
from support.images import class_files, encoded, noise, write

import resladder
from resladder.data.database import StoredDataset
from resladder.experiment.data import Data


def ramps(low, high, dtype):
    """One class is dim and the other bright, which scaling each image alone would lose."""
    files = {}
    for name, start in ("dim", 0), ("bright", 0.5):
        for number in range(6):
            shares = np.tile(np.linspace(start, start + 0.5, 16), (16, 1))
            shares[number, 1:3] = start
            values = (low + (high - low) * shares).astype(dtype)
            files[f"{'train' if number < 4 else 'test'}/{name}/{number}.tif"] = encoded(
                values, "TIFF"
            )
    return write(Path("deep"), files)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 4095, "u2"), (0, 255, "f4"), (0, 1, "f4"), (30000, 31000, "u2"), (-1000, 400, "i4")],
)
def test_one_range_spans_the_dataset(low, high, dtype):
    assert resladder.build_dataset(ramps(low, high, dtype), [16], "out")["pixel_range"] == [
        low,
        high,
    ]
    train = resladder.open_dataset("out", 16)
    assert train[0][0][0, 15].numpy() == pytest.approx(np.linspace(127.5, 255, 16), abs=1)
    assert train[7][0][0, 15].numpy() == pytest.approx(np.linspace(0, 127.5, 16), abs=1)


def test_a_given_range_is_used_and_a_reversed_one_refused():
    source = str(ramps(0, 4095, "u2"))
    resladder.build_dataset(Data(source=source, pixel_range=(0, 2047)), [16], "out")
    assert resladder.open_dataset("out", 16)[0][0].min() == 255
    with pytest.raises(resladder.BadInput, match="pixel_range"):
        resladder.build_dataset(Data(source=source, pixel_range=(9, 1)), [16], "out")


def test_shards_share_the_range_and_the_model_applies_it():
    source = write(ramps(30000, 31000, "u2").resolve(), {"train/dim/1a.tif": b""})
    resladder.build_dataset(source, [16], "whole")
    results = resladder.run(experiment(source, data={"source": str(source), "shards": 3}))
    joined = folder_of(results, "dataset") / "train-16.lmdb"
    assert joined.read_bytes() == Path("whole/train-16.lmdb").read_bytes()
    model, stored = resladder.load_model(results), resladder.open_dataset("whole", 16, "test")
    file, pixels = model.predict([source / "test/bright/4.tif", stored[0][0]])
    assert (model.pixel_range, file.ranking) == ((30000, 31000), pixels.ranking)
    assert "the model's 30000 to 31000" in model.predict(np.eye(16))[0].warning


def test_extra_pages_are_named():
    pages = encoded(noise(0), "TIFF", save_all=True, append_images=[Image.new("RGB", (16, 16))])
    source = write(Path("paged"), class_files(train=3, test=1) | {"train/ant/pages.tif": pages})
    (warning,) = resladder.build_dataset(source, [8], "out")["warnings"]
    assert "extra pages" in warning
    assert warning.endswith("train/ant/pages.tif")


def test_names_follow_the_images_and_val_opens_where_there_is_one(source):
    resladder.build_dataset(Data(source=str(source), val_share=0.2), [16], "out")
    val, names = (
        resladder.open_dataset("out", 16, "val"),
        StoredDataset(Path("out").joinpath).names("val"),
    )
    trained = StoredDataset(Path("out").joinpath).names("train")
    assert len(names) == pytest.approx(12, abs=3)
    assert sorted([*names, *trained]) == sorted(class_files(test=0))
    for (image, _), name in zip(val, names, strict=True):
        assert np.array_equal(image.permute(1, 2, 0), Image.open(source / name))
    resladder.build_dataset(source, [16], "out")
    with pytest.raises(resladder.BadInput, match="no val split"):
        resladder.open_dataset("out", 16, "val")
