"""Containers give back the pixels and the classes that were put into them."""

import io
import json
import pickle
import struct
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.images import encoded, noise
from support.sources import PETS, class_folders, counts, each, make, read, said

import resladder
from resladder import BadInput
from resladder.data.inspection import inspect_source
from resladder.data.sources import parquet as parquet_layout

PIXELS = np.array([noise(number, 32) for number in range(12)])
NUMBERS = np.arange(12) % 2
PARTS = {"train": slice(8), "test": slice(8, 12)}


def assert_holds_the_images(source, classes=PETS):
    resladder.build_dataset(source, [32], "out")
    for split, part in PARTS.items():
        dataset = resladder.open_dataset("out", 32, split)
        assert [dataset.classes[label] for _, label in dataset] == [
            classes[n] for n in NUMBERS[part]
        ]
        assert np.array_equal([image.permute(1, 2, 0) for image, _ in dataset], PIXELS[part])


def parquet(part, names=PETS, **columns):
    images = [{"bytes": encoded(pixels), "path": None} for pixels in PIXELS[part]]
    table = pa.table({"img": images} | (columns or {"label": NUMBERS[part]}))
    features = {name: {"names": names, "_type": "ClassLabel"} for name in table.column_names[1:]}
    described = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    pq.write_table(table.replace_schema_metadata(described), file := io.BytesIO(), row_group_size=3)
    return file.getvalue()


def test_hugging_face_parquet():
    files = {
        "data/train-00000-of-00002-4f2a9c.parquet": parquet(slice(5)),
        "data/train-00001-of-00002-b71e03.parquet": parquet(slice(5, 8)),
        "data/validation-00000-of-00001.parquet": parquet(PARTS["test"]),
        "data/test-00000-of-00001.parquet": parquet(slice(3), label=[-1] * 3),
        "README.md": "",
    }
    source = make(["assets/banner.png"], files)
    assert_holds_the_images(source)
    assert "left out 3 images with no label" in said(read(source))


def test_inspecting_parquet_counts_every_row_and_copies_a_sample(monkeypatch):
    monkeypatch.setattr(parquet_layout, "_ROWS_AT_ONCE", 3)
    monkeypatch.setattr(parquet_layout, "_SAMPLED_BYTES", 1)
    found = inspect_source(make([], {"train.parquet": parquet(slice(12))}))
    assert (found.counts, found.decoded, found.damaged) == ({"train": 10, "test": 2}, 3, [])


def test_one_parquet_file_with_a_split_column():
    content = parquet(slice(12), None, label=[*PETS] * 6, split=["train"] * 8 + ["test"] * 4)
    assert counts(read(make([], {"all.parquet": content}) / "all.parquet")) == each(train=4, test=2)


def test_parquet_with_several_sets_or_label_columns_must_be_chosen_from():
    content = parquet(slice(8), fine_label=NUMBERS[:8], coarse_label=[0] * 6 + [1] * 2)
    source = make([], {f"{name}/train/0000.parquet": content for name in ("32x32", "64x64")})
    with pytest.raises(BadInput, match=r"(?s)data.subset=32x32.*data.subset=64x64"):
        read(source)
    with pytest.raises(BadInput, match=r"data.label_column to one of \['fine_label', 'coarse"):
        read(source, subset="64x64")
    found = read(source, subset="64x64", label_column="coarse_label")
    assert counts(found) == {"train": {"cat": 6, "dog": 2}}


def shard(part, mode="w", field="cls"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as tar:
        for number in range(12)[part]:
            pet = PETS[number % 2]
            label = json.dumps({"label": pet}) if field == "json" else pet
            for suffix, content in ("png", encoded(PIXELS[number])), (field, label.encode()):
                member = tarfile.TarInfo(f"{number - (part.start or 0):04}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "mode", "field"), [("tar", "w", "cls"), ("tar.gz", "w:gz", "json")]
)
def test_webdataset_shards(suffix, mode, field):
    parts = {"train-0000": slice(5), "train-0001": slice(5, 8), "val-0000": PARTS["test"]}
    files = {f"pets-{name}.{suffix}": shard(part, mode, field) for name, part in parts.items()}
    source = make([], files)
    assert_holds_the_images(source)
    assert counts(read(source / f"pets-val-0000.{suffix}")) == each(train=2)


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def split_arrays(images="{}_images", labels="{}_labels", pixels=PIXELS, numbers=NUMBERS):
    return {
        name.format(split): array[part]
        for split, part in PARTS.items()
        for name, array in ((images, pixels), (labels, numbers))
    }


@pytest.mark.parametrize(
    "files",
    [
        {"pathmnist.npz": npz(**split_arrays(numbers=NUMBERS[:, None]))},
        {"keras.npz": npz(**split_arrays("x_{}", "y_{}", numbers=np.eye(2)[NUMBERS]))},
        {
            "nchw.npz": npz(
                **split_arrays("X_{}", "Y_{}", PIXELS.transpose(0, 3, 1, 2), NUMBERS * 1.0)
            )
        },
        {
            f"{s}.npz": npz(arr_0=np.asfortranarray(PIXELS[p]), arr_1=NUMBERS[p])
            for s, p in PARTS.items()
        },
        {f"k-{n}.npz": npz(arr_0=a) for n, a in split_arrays("{}-imgs", "{}-labels").items()},
        {f"{name}.npy": npy(array) for name, array in split_arrays("x_{}", "y_{}").items()},
    ],
    ids=["medmnist", "one-hot", "channels first", "fortran", "kmnist", "npy"],
)
def test_arrays(files):
    assert_holds_the_images(make([], files), ("0", "1"))


@pytest.mark.parametrize("dtype", ["float32", "float64", ">u2", "int16"])
def test_arrays_keep_their_values(dtype):
    values = (PIXELS[..., 0] * 16.0).astype(dtype)
    source = make([], {"a.npz": npz(x=values, y=NUMBERS, classes=np.array(PETS))}) / "a.npz"
    found = read(source)
    assert counts(found) == each(train=6)
    for example, expected in zip(found.train, values, strict=True):
        at = example.location
        assert np.array_equal(
            np.frombuffer(at.read(), at.dtype).reshape(at.shape)[..., 0], expected
        )


def cifar(part, *label_columns):
    planes = PIXELS[part].transpose(0, 3, 1, 2).reshape(-1, 3072)
    return np.column_stack([*(c[part] for c in label_columns), planes]).astype(np.uint8).tobytes()


def test_cifar_10():
    parts = {"data_batch_1": slice(4), "data_batch_2": slice(4, 8), "test_batch": PARTS["test"]}
    files = {f"cifar-10-batches-bin/{name}.bin": cifar(p, NUMBERS) for name, p in parts.items()}
    assert_holds_the_images(
        make([], files | {"cifar-10-batches-bin/batches.meta.txt": "cat\ndog\n\n"})
    )


def test_cifar_100_has_two_kinds_of_label():
    files = {f"{split}.bin": cifar(part, 1 - NUMBERS, NUMBERS) for split, part in PARTS.items()}
    source = make(
        [], files | {"fine_label_names.txt": "cat\ndog", "coarse_label_names.txt": "a\nb"}
    )
    assert_holds_the_images(source)
    assert [example.label for example in read(source, label_column="coarse").test] == [*"baba"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"cifar-10-batches-py/data_batch_1": pickle.dumps({})}, "pickled.*binary version"),
        (dict.fromkeys(("train", "test", "meta"), pickle.dumps({})), "pickled.*binary version"),
        ({"data_batch_1.bin": cifar(slice(4), NUMBERS)[:-1]}, "cut short"),
        ({"a.npz": npz(x=PIXELS, y=NUMBERS.astype(object))}, "pickled"),
        ({"a.npz": npz(x=PIXELS, y=np.full((12, 3), 2))}, "not all 0 or 1"),
        ({"a.npz": npz(x=np.zeros((12, 8, 8, 8)), y=NUMBERS)}, "not images"),
        ({"a.npz": npz(x=PIXELS, y=NUMBERS[:5])}, "no array of 12 labels"),
        ({"a.npz": npz(x=PIXELS, y=NUMBERS)[:-40]}, "cut short"),
        ({"x.npy": npy(PIXELS)[:-9], "y.npy": npy(NUMBERS)}, "cut short"),
        ({f"{n}.npz": npz(x=PIXELS, y=NUMBERS) for n in ("blood", "path")}, "data.subset=blood"),
        ({"train-00000-of-00001.parquet": "version https://git-lfs"}, "git lfs pull"),
        ({"0000.tar": shard(slice(4)), "0001.tar": shard(slice(4))[:9216]}, "0001.tar.*cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_container_that_cannot_be_read_names_its_cause(files, cause):
    with pytest.raises(BadInput, match=cause):
        read(make([], files))


def test_one_of_several_idx_sets_must_be_chosen():
    files = {}
    for name, classes in ("balanced", 3), ("mnist", 2):
        for split in PARTS:
            stem = f"emnist-{name}-{split}"
            files[f"{stem}-images-idx3-ubyte"] = struct.pack(">4I", 2051, 6, 2, 2) + bytes(24)
            labels = bytes(number % classes for number in range(6))
            files[f"{stem}-labels-idx1-ubyte"] = struct.pack(">2I", 2049, 6) + labels
    source = make([], files)
    with pytest.raises(BadInput, match=r"(?s)data.subset=emnist-balanced.*=emnist-mnist"):
        read(source)
    assert counts(read(source, subset="mnist")) == each("01", train=3, test=3)
    with pytest.raises(BadInput, match="only emnist-balanced, emnist-mnist"):
        read(source, subset="digits")


def test_a_container_beside_class_folders_is_named_and_not_read():
    source = make(class_folders("", 6), {"cache.npz": npz(x=PIXELS, y=NUMBERS), "all.tar": "?"})
    assert counts(read(source)) == each(train=6)
    assert "cache.npz" in read(source).reading.label_files_ignored
    assert counts(read(source, layout="npz")) == each("01", train=6)
