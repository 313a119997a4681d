"""A source's patients, videos and the like are found wherever it states them."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read, said

from resladder import BadInput

IMAGES = flat("images/", 12)
LABELS = [PETS[n % 2] for n in range(12)]
PATIENTS = [str(n // 3) for n in range(12)]
"""Each has images of both classes."""


def groups(found):
    return {example.name: example.group for example in found.train + found.test}


def table(head, names=IMAGES, *columns):
    return lines(head, *map(",".join, zip(names, *columns, strict=True)))


@pytest.mark.parametrize("head", ["group", "Patient ID", "subject", "video_name", "lesion_id"])
def test_a_usual_head_is_the_group_and_not_the_class(head):
    found = read(make(IMAGES, {"t.csv": table(f"file,{head},species", IMAGES, PATIENTS, LABELS)}))
    assert counts(found) == each(train=6)
    assert groups(found) == dict(zip(IMAGES, PATIENTS, strict=True))
    assert found.reading.groups_from == f"the column {head!r}"


def test_a_column_can_be_stated_or_declined():
    sessions = [str(n) for n in range(12)]
    text = table("file,label,session,patient,farm", IMAGES, LABELS, sessions, PATIENTS, ["A"] * 12)
    source = make(IMAGES, {"t.csv": text})
    assert set(groups(read(source)).values()) == set(PATIENTS)
    assert set(groups(read(source, group_column="farm")).values()) == {"A"}
    assert set(groups(read(source, group_column="")).values()) == {None}
    with pytest.raises(BadInput, match="has a column 'ward'"):
        read(source, group_column="ward")


def test_an_id_has_one_spelling_and_a_blank_is_no_group():
    cells = ["7", "7.0", "Ann", "ann", "", "#N/A", *PATIENTS[6:]]
    found = read(make(IMAGES, {"t.csv": table("file,label,patient", IMAGES, LABELS, cells)}))
    assert [groups(found)[name] for name in IMAGES[:6]] == ["7", "7", "ann", "ann", None, None]
    assert "gives no group to 2 images" in said(found)


@pytest.mark.parametrize("head", ["patient", "group"])
def test_a_table_gives_groups_to_class_folders(head):
    images = [f"{label}/{n}.jpg" for n, label in enumerate(LABELS)]
    found = read(make(images, {"labels.csv": table(f"file,{head}", images, PATIENTS)}))
    assert counts(found) == each(train=6)
    assert groups(found) == dict(zip(images, PATIENTS, strict=True))


def test_a_column_called_group_is_the_class_if_nothing_else_is():
    found = read(make(IMAGES, {"t.csv": table("file,group", IMAGES, LABELS)}))
    assert (counts(found), found.reading.groups_from) == (each(train=6), None)


def containers():
    columns = {"image": [b"x"] * 12, "label": LABELS, "patient_id": [*map(int, PATIENTS)]}
    pq.write_table(pa.table(columns), parquet := io.BytesIO())
    np.savez(npz := io.BytesIO(), x=np.zeros((12, 4, 4)), y=LABELS, groups=PATIENTS)
    samples = {f"{n:02}.jpg": "x" for n in range(12)} | {
        f"{n:02}.json": json.dumps({"label": LABELS[n], "video": PATIENTS[n]}) for n in range(12)
    }
    return [{"a.parquet": parquet.getvalue()}, {"a.npz": npz.getvalue()}, samples]


@pytest.mark.parametrize("files", containers(), ids=["parquet", "npz", "webdataset"])
def test_containers_have_columns_too(files):
    found = read(make([], files))
    assert [(e.label, e.group) for e in found.train] == [*zip(LABELS, PATIENTS, strict=True)]


@pytest.mark.parametrize(
    ("form", "group"),
    [
        ("{pet}/p{p}/{n}.jpg", "p{p}"),
        ("set/train/{pet}/p{p}/day{n}/0.jpg", "p{p}"),
        ("{pet}/images/p{p}/{n}.jpg", "images/p{p}"),
        ("{pet}/images/{n}.jpg", None),
        ("{pet}/{pet}_camera/{n}.jpg", None),
        ("{pet}/{place}/{n}.jpg", None),
    ],
)
def test_a_folder_level_below_the_class(form, group):
    values = [
        {"pet": LABELS[n], "p": PATIENTS[n], "n": n, "place": ("in", "out")[n // 6]}
        for n in range(12)
    ]
    source = make([form.format_map(v) for v in values])
    assert groups(read(source)) == {
        form.format_map(v): group and group.format_map(v) for v in values
    }
    assert read(source, group_pattern="").reading.groups_from is None


def test_a_pattern_spans_the_classes_unless_it_takes_in_their_folders():
    source = make([f"{pet}/{track}_{n}.jpg" for pet in PETS for track in "01" for n in range(2)])
    assert groups(read(source, group_pattern=r"^(\d+)_"))["dog/1_0.jpg"] == "1"
    assert groups(read(source, group_pattern=r"(\w+)/(\d+)_"))["dog/1_0.jpg"] == "dog/1"
    with pytest.raises(BadInput, match="matches no image"):
        read(source, group_pattern="(video)")


def test_classes_can_be_left_out():
    classes = (*PETS, "Junk")
    source = make(class_folders("train/", 3, classes) + class_folders("test/", 1, classes))
    found = read(source, leave_out=["junk", "absent"])
    assert (counts(found), found.unused) == (each(train=3, test=1), [])
    assert "left out 4 images of 'junk'" in said(found)


@pytest.mark.parametrize(("form", "shared"), [("{pet}/{n}", 0), ("{pet}/{pet}_{n}", 2)])
def test_folders_numbered_anew_in_each_class_are_new_in_each_split(form, shared):
    folders = {"train": range(3), "test": range(1)}
    names = [
        f"{s}/{form}/a.jpg".format(pet=p, n=n) for s in folders for p in PETS for n in folders[s]
    ]
    found = read(make(names))
    assert len({e.group for e in found.train} & {e.group for e in found.test}) == shared
