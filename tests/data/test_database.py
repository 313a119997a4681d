"""The dataset on disk."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.experiments import experiment, folder_of, with_status
from support.images import CLASSES, example, write
from torch.utils.data import DataLoader

import resladder
from resladder import BadInput
from resladder.data.database import ImageFile, images_per_block, write_images


def test_open_dataset_gives_pixels_labels_and_the_mean(cli, source):
    assert cli("dataset", source, "--sizes", "8,16", "--out", "out", "--json").json["train"] == 60
    train = resladder.open_dataset("out", 16, "train")
    image, label = train[-1]
    assert (len(train), train.classes, label) == (60, list(CLASSES), 2)
    assert image.dtype == torch.uint8
    assert np.array_equal(image.permute(1, 2, 0), example("cat", 19))
    assert torch.allclose(train.mean, torch.stack([x for x, _ in train]).float().mean(0))
    with pytest.raises(BadInput, match=r"has sizes \[8, 16\], not 32"):
        resladder.open_dataset("out", 32)


def test_the_map_grows_and_the_file_is_no_larger_than_its_content():
    per_block = images_per_block(32, 3)
    pixels = np.random.default_rng(0).integers(256, size=(3000, 32, 32, 3), dtype=np.uint8)
    path = Path("images.lmdb")
    write_images(path, np.split(pixels, range(per_block, len(pixels), per_block)))
    stored = ImageFile(path, len(pixels), 32, 3)
    assert np.array_equal(stored.read(), pixels)
    assert np.array_equal(stored.take([2999, 0, per_block]), pixels[[2999, 0, per_block]])
    assert path.stat().st_size < 1.02 * pixels.nbytes


def test_it_opens_twice_in_forked_workers_and_after_pickling(source):
    resladder.build_dataset(source, [8], "out")
    first, second = resladder.open_dataset("out", 8), resladder.open_dataset("out", 8)
    expected = torch.stack([image for image, _ in first])
    loader = DataLoader(second, batch_size=7, num_workers=2, multiprocessing_context="fork")
    assert torch.equal(torch.cat([images for images, _ in loader]), expected)
    assert torch.equal(pickle.loads(pickle.dumps(first))[3][0], expected[3])


def test_it_opens_on_a_read_only_mount(source, in_own_mounts):
    resladder.build_dataset(source, [8], "out")
    code = "import resladder; print(resladder.open_dataset('out', 8)[59][1])"
    mount = "mount --bind out out && mount -o remount,ro,bind out && ! touch out/x"
    assert in_own_mounts(mount, [sys.executable, "-c", code]).stdout == "2\n"


def test_a_failure_leaves_the_earlier_dataset_and_other_files_whole(cli, source):
    resladder.build_dataset(source, [8], "out")
    broken = write(Path("broken"), {"a/0.png": b"", "a/1.png": b"", "b/0.png": b""})
    assert cli("dataset", broken, "--out", "out").status == 2
    assert len(resladder.open_dataset("out", 8)) == 60
    assert "other than a dataset" in cli("dataset", source, "--out", broken).err


def test_shards_give_the_same_files_and_only_an_unfinished_one_is_repeated(source, finished):
    sharded = experiment(source, data={"source": str(source), "shards": 3})
    first = resladder.run(sharded, "first")
    for name in ("train-16.lmdb", "test-labels.npy", "mean-8.npy"):
        whole, joined = (folder_of(run, "dataset") / name for run in (finished, first))
        assert whole.read_bytes() == joined.read_bytes()
    (folder_of(first, "dataset-shard-1") / "manifest.json").unlink()
    second = resladder.run(sharded, "second")
    assert with_status(second, "done") == {"dataset-shard-1", "dataset", "report"}


def test_the_dataset_stage_help_compile_and_show_never_import_torch(source, finished):
    code = f"""
import sys
from resladder.cli import app
for arguments in (
    ["--help"],
    ["dataset", {str(source)!r}, "--out", "out"],
    ["compile", "demo", "--store", "s3://bucket"],
    ["show", "first", "--store", {finished.store.uri!r}],
):
    app(arguments, standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
