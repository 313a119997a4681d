"""What labelling tools and spreadsheets export is read as it is."""

import io
import json
import tarfile
import zipfile

import numpy as np
import openpyxl
import pytest
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read, said

from resladder import BadInput

IMAGES = [f"files/my pet {n}.jpg" for n in range(12)]
RIGHT = {name: PETS[n % 2] for n, name in enumerate(IMAGES)}


def labels(found):
    return {example.name: example.label for example in found.train + found.val + found.test}


def annotation(*choices, **more):
    answer = {"from_name": "kind", "type": "choices", "value": {"choices": choices}}
    return {"completed_by": 1, "result": [answer]} | more


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/3/5f0c11ab-my%20pet%20{}.jpg",
        "/data/local-files/?d=old%5Cfiles%5Cmy%20pet%20{}.jpg",
        "https://example.invalid/bucket/my%20pet%20{}.jpg?signature=a%2Fb",
        "s3://bucket/2024/my pet {}.jpg",
    ],
)
def test_label_studio_csv(url):
    rows = (f"{n + 40},{n % 3},{PETS[n % 2]},{n},{url.format(n)},0{n // 4}:00" for n in range(12))
    text = lines("annotation_id,annotator,kind,id,image,created_at", *rows)
    assert labels(read(make(IMAGES, {"project-3.csv": text}))) == RIGHT


def test_label_studio_json_takes_annotations_and_not_predictions_or_skips():
    tasks = [
        {
            "id": n,
            "data": {"image": f"/data/upload/3/{name.partition('/')[2]}", "patient": n // 4},
            "annotations": [annotation("bird", was_cancelled=True), *[annotation(pet)] * 2],
            "predictions": [annotation("bird")],
        }
        for n, (name, pet) in enumerate(RIGHT.items())
    ]
    tasks.append({"data": {"image": "/data/upload/3/new.jpg"}, "annotations": []})
    found = read(make([*IMAGES, "files/new.jpg"], {"project-3.json": json.dumps(tasks)}))
    assert (labels(found), len(found.train), found.train[-1].group) == (RIGHT, 12, "2")
    assert "1 row with no label" in said(found)
    tasks[0]["annotations"] = [annotation(*PETS)]
    with pytest.raises(BadInput, match="multi-label"):
        read(make(IMAGES, {"project-3.json": json.dumps(tasks)}))


@pytest.mark.parametrize(
    ("uses", "expected"),
    [
        (["TRAINING", "UNASSIGNED", "", "TRAINING", "VALIDATION", "TEST"], (4, 1, 1)),
        (["UNASSIGNED"] * 4 + ["TEST"] * 2, (4, 0, 2)),
        (["UNASSIGNED"] * 6, (6, 0, 0)),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_vertex(uses, expected, suffix):
    def row(use, uri, label):
        record = {
            "imageGcsUri": uri,
            "classificationAnnotation": {"displayName": label},
            "dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": use.lower()},
        }
        return f"{use},{uri},{label}" if suffix == "csv" else json.dumps(record)

    rows = (row(uses[n // 2], f"gs://b/{name}", RIGHT[name]) for n, name in enumerate(IMAGES))
    found = read(make(IMAGES, {f"import.{suffix}": lines(*rows)}))
    assert labels(found) == RIGHT
    assert (len(found.train), len(found.val), len(found.test)) == tuple(2 * n for n in expected)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_with_notes_a_title_and_numbers():
    rows = [["Survey"], [], ["id", "grade"], *([n, float(n % 2)] for n in range(12))]
    found = read(make(flat("", 12), {"a.xlsx": workbook(notes=[["By Ann"]], data=rows)}))
    assert labels(found) == {f"{n}.jpg": str(n % 2) for n in range(12)}


def test_a_workbook_with_a_sheet_for_each_split():
    head, rows = ("file", "label"), [*RIGHT.items()]
    content = workbook(Train=[head, *rows[:8]], Test=[head, *rows[8:]])
    assert counts(read(make(IMAGES, {"a.xlsx": content}))) == each(train=4, test=2)
    with pytest.raises(BadInput, match="not a whole Excel workbook"):
        read(make(IMAGES, {"a.xlsx": content[:-50]}))


@pytest.mark.parametrize("folder", ["no_label", "Unlabeled", "_untagged"])
def test_a_folder_of_untagged_frames_is_no_class(folder):
    classes = (*PETS, folder)
    source = make(class_folders("train/", 3, classes) + class_folders("test/", 1, classes))
    assert counts(read(source)) == each(train=3, test=1)
    assert f"left out train/{folder}/, which has 3 images with no label" in said(read(source))
    assert counts(read(source, missing_labels=[])) == each(classes, train=3, test=1)


def shard(count):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, n in ((f"{n}.{field}", n) for n in range(count) for field in ("jpg", "cls")):
            (member := tarfile.TarInfo(name)).size = 1
            tar.addfile(member, io.BytesIO(b"%d" % (n % 2)))
    return file.getvalue()


@pytest.mark.parametrize("form", ["{}/{}.tar", "{}/shard{}.tar", "{}{}.tar", "{}_{}.tar"])
def test_numbered_shards_are_one_set(form):
    names = [form.format("train", n) for n in (0, 1, 10)] + [form.format("test", 0)]
    found = read(make([], dict.fromkeys(names, shard(4)) | {"classnames.txt": "cat\ndog\n"}))
    assert counts(found) == each(train=6, test=2)


def numbered(files, numbers=(0, 1)):
    rows = (f"{n}.jpg {numbers[n % len(numbers)]}" for n in range(12))
    return make(flat("", 12), {"train.txt": lines(*rows)} | files)


@pytest.mark.parametrize(
    ("name", "content", "numbers"),
    [
        ("synsets.txt", "tabby, cat\ndog 2\n", (0, 1)),
        ("obj.names", "tabby, cat\ndog 2\nunused\n", (0, 1)),
        ("meta/labels.txt", "tabby, cat\ndog 2\n", (1, 2)),
        ("classes.txt", "7 dog 2\n3 tabby, cat\n", (3, 7)),
        ("signnames.csv", 'ClassId,SignName\n1,dog 2\n0,"tabby, cat"\n', (0, 1)),
        ("classes.csv", 'Our pets,\n\nid,name\n0,"tabby, cat"\n1,dog 2\n', (0, 1)),
        ("classes.txt", "Our pets:\ntabby, cat\ndog 2\n", (0, 1)),
        ("classes.csv", 'name\n"tabby, cat"\ndog 2\n', (0, 1)),
        ("label_map.json", '{"1": "dog 2", "0": "tabby, cat"}', (0, 1)),
        ("class_to_idx.json", '{"dog 2": 1, "tabby, cat": 0}', (0, 1)),
        ("classes.json", '["tabby, cat", "dog 2"]', (0, 1)),
    ],
)
def test_a_list_names_numbered_classes(name, content, numbers):
    found = read(numbered({name: content}, numbers))
    assert [labels(found)[f"{n}.jpg"] for n in (0, 1)] == ["tabby, cat", "dog 2"]
    assert name in found.reading.label_files_used


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": "cat\n"},
        {"classes.txt": "1 cat\n2 dog\n"},
        {"classes.txt": "cat\ndog\n", "names.txt": "dog\ncat\n"},
        {"classification_report.txt": "good\nbad\n", "filenames.txt": "a\nb\n"},
        {"labels.txt": "cat\ndog\n" * 6},
    ],
    ids=["too short", "other numbers", "two that differ", "other files", "a label an image"],
)
def test_numbers_stay_without_one_list_that_fits(files):
    assert read(numbered(files)).reading.classes == ("0", "1")


def test_a_list_can_be_stated_or_declined():
    source = numbered({"classes.txt": "cat\ndog\n", "latin.txt": "felis\ncanis\n", "a.txt": "x"})
    assert read(source, class_names="latin.txt").reading.classes == ("canis", "felis")
    assert read(source, class_names="").reading.classes == ("0", "1")
    with pytest.raises(BadInput, match=r"data\.class_names: a\.txt is no list"):
        read(source, class_names="a.txt")


def test_numbered_classes_of_one_name_stay_apart():
    names = ["crane", "dog", "Crane"]
    np.savez(npz := io.BytesIO(), x=np.zeros((12, 4, 4)), y=np.arange(12) % 3, classes=names)
    rows = (f"{n}.jpg,{n % 3},{names[n % 3]}" for n in range(12))
    for source in (
        numbered({"classes.txt": lines(*names)}, (0, 1, 2)),
        make([], {"a.npz": npz.getvalue()}),
        make(flat("", 12), {"a.csv": lines("file,class_id,class", *rows)}),
    ):
        assert counts(read(source)) == each(("crane (0)", "dog", "Crane (2)"), train=4)


def test_a_backslash_in_a_class_is_a_letter():
    classes = ("AC\\DC", "AC\\Milan")
    images = class_folders("", 3, classes)
    table = {"labels.csv": lines("file,label", *(f"{n},{n.partition('/')[0]}" for n in images))}
    for found in read(make(images)), read(make(images, table)):
        assert counts(found) == each(classes, train=3)
        assert sorted(example.location.read().decode() for example in found.train) == images


def zipped(names, encoding):
    """As an old Windows writes one: in its own code page, and with no mark of which."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, b"x")
    content = file.getvalue().replace(b"@@", "狗".encode(encoding)[:2])
    return make([], {"a.zip": content}) / "a.zip"


def test_a_zip_whose_classes_are_not_utf_8_is_refused():
    with pytest.raises(BadInput, match="names of its classes are not UTF-8"):
        read(zipped(class_folders("", 3, ("@@", "dog")), "gbk"))
    assert counts(read(zipped(class_folders("@@/", 3), "gbk"))) == each(train=3)
