"""Every layout, as users really leave it, gives the dataset that clean class folders give."""

import gzip
import io
import json
import struct
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import lmdb
import numpy as np
import pytest
from support.images import CLASSES, class_files, encoded, example, noise, write

import resladder
from resladder import BadInput, limits
from resladder.experiment.data import Data
from resladder.store.backends import open_storage

FILES = class_files(train=4, test=2)
ROWS = [(name, *name.split("/")[1::-1]) for name in FILES]
"""Path, label and split."""
LITTER = [
    ".DS_Store",
    "train/.DS_Store",
    "train/ant/._000.png",
    "train/ant/Thumbs.db",
    "train/.ipynb_checkpoints/000-checkpoint.png",
    "train/bee/.ipynb_checkpoints/000-checkpoint.png",
    "__MACOSX/train/ant/._000.png",
    "test/desktop.ini",
    "README.txt",
]


def contents(source, **options):
    """Each split's (pixels, class name) pairs."""
    resladder.build_dataset(Data(source=str(source), **options), [16], "out")
    splits = {split: resladder.open_dataset("out", 16, split) for split in ("train", "test")}
    return {
        split: sorted((image.numpy().tobytes(), data.classes[label]) for image, label in data)
        for split, data in splits.items()
    }


def clean(names=CLASSES):
    numbers = {"train": range(4), "test": range(4, 6)}
    return {
        split: sorted(
            (example(label, number).transpose(2, 0, 1).tobytes(), name)
            for label, name in zip(CLASSES, names, strict=True)
            for number in numbers[split]
        )
        for split in numbers
    }


def folder(files):
    return write(Path("source"), files)


def tar(files, mode="w"):
    with tarfile.open("source.tar", mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return Path("source.tar")


def zipped(files):
    with zipfile.ZipFile("source.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Path("source.zip")


def renamed(old, new, files=FILES):
    return {name.replace(old, new): content for name, content in files.items()}


@pytest.mark.parametrize("container", [folder, tar, lambda files: tar(files, "w:gz"), zipped])
@pytest.mark.parametrize(
    "files",
    [
        FILES,
        FILES | dict.fromkeys(LITTER, b"litter"),
        {f"export/v2/{name}": content for name, content in FILES.items()},
        renamed("test/", "val/"),
        renamed("train/", "Train/", renamed("test/", "Validation/")),
        renamed(".png", ".JPG"),
        renamed(".png", ""),
    ],
    ids=["clean", "litter", "wrapped", "val", "capitals", "wrong suffix", "no suffix"],
)
def test_class_folders(container, files):
    assert contents(container(files)) == clean()


def test_a_zip_with_backslashes():
    assert contents(zipped(renamed("/", "\\"))) == clean()


def test_a_class_is_the_same_however_its_accents_are_stored():
    decomposed = unicodedata.normalize("NFD", "é")
    files = renamed("train/ant", f"train/a{decomposed}", renamed("test/ant", "test/aé"))
    assert contents(folder(files)) == clean(["aé", "bee", "cat"])


def test_a_prefix_and_an_archive_on_s3(bucket):
    storage = open_storage(bucket)
    for name, content in FILES.items():
        storage.write(f"images/{name}", content)
    storage.upload("images.zip", zipped(FILES))
    assert contents(f"{bucket}/images") == contents(f"{bucket}/images.zip") == clean()


def test_labels_do_not_shift_when_a_split_lacks_a_class():
    found = contents(folder({n: c for n, c in FILES.items() if not n.startswith("test/ant")}))
    assert found["test"] == [pair for pair in clean()["test"] if pair[1] != "ant"]


def test_an_unsplit_source_gets_a_seeded_split():
    files = class_files(train=20, test=0)
    source = folder({name.partition("/")[2]: content for name, content in files.items()})
    found = contents(source, test_share=1 / 3)
    assert {label for _, label in found["test"]} == set(CLASSES)
    assert len(found["test"]) == pytest.approx(20, abs=6)
    assert sorted(found["train"] + found["test"]) == contents(source, test_share=0)["train"]
    assert len(found["train"] + found["test"]) == len(files)
    assert found == contents(source, test_share=1 / 3)
    assert found != contents(source, test_share=1 / 3, split_seed=1)


def test_a_holdout_never_touches_the_test_split():
    found = contents(folder(FILES), holdout=0.25)
    assert sorted(found["train"] + found["test"]) == clean()["train"]


def test_tiny_imagenet():
    files, notes = {"wnids.txt": "\n".join(CLASSES), "test/images/0.JPEG": encoded(noise(0))}, ""
    for number, (path, label, split) in enumerate(ROWS):
        if split == "train":
            files[f"train/{label}/images/{number}.JPEG"] = FILES[path]
            files[f"train/{label}/{label}_boxes.txt"] = "0 0 1 1"
        else:
            files[f"val/images/{number}.JPEG"] = FILES[path]
            notes += f"{number}.JPEG\t{label}\t0\t0\t1\t1\r\n"
    assert contents(folder(files | {"val/val_annotations.txt": notes})) == clean()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace("my images", "/home/someone/my images"),
    ],
    ids=["clean", "notepad", "backslashes", "absolute"],
)
def test_caffe_lists(saved):
    files = {f"my images/{number}.png": FILES[path] for number, (path, *_) in enumerate(ROWS)}
    for split, name in (("train", "train.txt"), ("test", "val.txt")):
        lines = (
            f"my images/{number}.png {5 * CLASSES.index(label)}\n"
            for number, (_, label, own) in enumerate(ROWS)
            if own == split
        )
        files[name] = saved("".join(lines))
    assert contents(folder(files)) == clean(["0", "5", "10"])
    assert resladder.open_dataset("out", 16).classes == ["0", "5", "10"]


TABLE = "path,label,split\n" + "".join(",".join(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n") + ",,\r\n",
        TABLE.replace("\n", "\r"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ", ").replace("path, label", "File Name, Class"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in TABLE.splitlines()),
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(TABLE.splitlines())),
    ],
    ids=["clean", "excel", "mac", "semicolons", "tabs", "spaces", "quoted", "pandas"],
)
def test_csv_as_spreadsheets_save_it(text):
    assert contents(folder(FILES | {"labels.csv": text})) == clean()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("utf-16"), "not UTF-8"),
        (TABLE.replace(",ant,", ",anté,").encode("cp1252"), "not UTF-8"),
        (TABLE.replace(",train\n", ",later\n", 1), "line 2: the split 'later'"),
        (
            "path,one,other\n" + "".join(f"{r[0]},{n % 2},{n % 3}\n" for n, r in enumerate(ROWS)),
            "cannot tell which column",
        ),
    ],
    ids=["utf-16", "cp1252", "odd split", "two candidates"],
)
def test_an_ambiguous_csv_is_refused_with_its_cause(content, cause):
    with pytest.raises(BadInput, match=cause):
        contents(folder(FILES | {"labels.csv": content}))


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx_files_stay_greyscale(suffix, pack):
    digits, labels = noise(0)[..., 0] + np.arange(6, dtype=np.uint8)[:, None, None], [0, 1, 2] * 2
    files = {}
    for stem, part in (("train", slice(4)), ("t10k", slice(4, 6))):
        files[f"{stem}-images-idx3-ubyte{suffix}"] = pack(idx(digits[part]))
        files[f"{stem}-labels-idx1-ubyte{suffix}"] = pack(idx(np.uint8(labels[part])))
    pairs = [(digit.tobytes(), str(label)) for digit, label in zip(digits, labels, strict=True)]
    assert contents(folder(files)) == {"train": sorted(pairs[:4]), "test": sorted(pairs[4:])}

    name = f"train-images-idx3-ubyte{suffix}"
    with pytest.raises(BadInput, match="cut short"):
        contents(folder(files | {name: files[name][:-30]}))


@pytest.mark.parametrize("is_encoded", [False, True])
def test_caffes_own_lmdbs(is_encoded):
    Path("source").mkdir()
    for number, (path, label, split) in enumerate(ROWS):
        planes_BGR = example(label, int(Path(path).stem)).transpose(2, 0, 1)[::-1]
        data = FILES[path] if is_encoded else planes_BGR.tobytes()
        datum = bytes([8, 3, 16, 16, 24, 16, 34, len(data) % 128 + 128, len(data) // 128]) + data
        datum += bytes([40, CLASSES.index(label), 56, is_encoded])
        with lmdb.open(f"source/set_{split}_lmdb") as env, env.begin(write=True) as transaction:
            transaction.put(b"%08d" % number, datum)
    assert contents("source") == clean(["0", "1", "2"])


def test_damaged_images_are_skipped_and_listed_up_to_a_share():
    half = encoded(noise(0, 64), "JPEG")[:1500]
    source = folder(FILES | {"train/ant/half.jpg": half, "train/bee/none.png": b""})
    with pytest.raises(BadInput, match=r"(?s)2 of 20 images.*half.jpg: image file is truncated"):
        contents(source)
    assert contents(source, max_damaged=0.2) == clean()
    listed = json.loads(Path("out/notes.json").read_text())["damaged"]
    assert [name for name, _ in listed] == ["train/ant/half.jpg", "train/bee/none.png"]


def test_images_in_both_splits_and_unused_files_are_warned_of():
    extra = {"test/ant/again.png": FILES["train/ant/000.png"], "train/stray.png": encoded(noise(0))}
    both, unused = resladder.build_dataset(folder(FILES | extra), [16], "out")["warnings"]
    assert "test/ant/again.png = train/ant/000.png" in both
    assert "train/stray.png" in unused


@pytest.mark.parametrize("container", [tar, zipped])
def test_no_member_is_written_outside(container, tmp_path):
    archive = container(FILES | {"../escaped.txt": b"x", f"{tmp_path}/escaped.txt": b"x"})
    assert contents(archive) == clean()
    assert not [*tmp_path.parent.rglob("escaped.txt")]


@pytest.mark.parametrize("container", [tar, lambda files: tar(files, "w:gz"), zipped])
def test_an_archive_that_was_cut_short_is_refused(container):
    archive = container(FILES)
    archive.write_bytes(archive.read_bytes()[: 6 * 1536])
    with pytest.raises(BadInput, match=r"cut short|whole tar or zip"):
        contents(archive)


def test_an_archive_that_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_ALLOWANCE", 2**20)
    with pytest.raises(BadInput, match="expands to over 200 times"):
        contents(zipped({"train/ant/0.png": bytes(2**24)}))
