"""A label table of any name, place and habit labels the same images in the same way."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read, said

from resladder import BadInput

IMAGES = flat("images/", 12)
RIGHT = {name: PETS[number % 2] for number, name in enumerate(IMAGES)}


def table(head, row, numbers=range(12)):
    """`row` is formatted with an image's number `n`, `pet`, class number `k` and `split`."""
    values = (
        {"n": n, "pet": PETS[n % 2], "k": n % 2, "j": 1 - n % 2, "is_test": n >= 8}
        | {"split": "train" if n < 8 else "test"}
        for n in numbers
    )
    return lines(*filter(None, [head]), *(row.format_map(value) for value in values))


def labels(found):
    return {example.name: example.label for example in found.train + found.val + found.test}


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("annotations.csv", table("filename,species", "images/{n}.jpg,{pet}")),
        ("meta/v2/tags.tsv", table("photo\tanimal", "{n}.JPG\t{pet}")),
        ("images/_classes.csv", table("filename, cat, dog", "{n}.jpg, {j}, {k}")),
        ("truth.csv", table("image,cat,dog,UNK", "{n},{j}.0,{k}.0,0.0")),
        ("truth.csv", table("image;cat;dog", "{n};{j},0;{k}E+00")),
        ("ids.csv", table("label,id", "{pet},{n}")),
        ("ids.csv", table("", "{n},{pet}")),
        ("ids.csv", table("id,label", "{n}.0,{pet}")),
        ("frame.csv", table(",image_id,class_id,class_name,width", "{n},{n},{k},{pet},64")),
        ("frame.csv", table("file,code,animal", "{n}.jpg,{k},{pet}")),
        ("kaggle.csv", table("path,label", "../input/pets/images/{n}.jpg,{pet}")),
        ("boxes.csv", table("file,class,xmin", "{n}.jpg,{pet},{k}\n{n}.jpg,{pet},9")),
        ("frame.csv", table("file,species,male,female", "{n}.jpg,{pet},{k},{j}")),
        ("list.txt", table("file label size", "{n}.jpg {pet} big")),
        ("list.txt", table("", "{n} {pet}")),
        ("metadata.jsonl", table("", '{{"file_name": "images/{n}.jpg", "label": "{pet}"}}')),
        ("map.json", json.dumps(RIGHT)),
        ("records.json", json.dumps([{"image": k, "labels": [v]} for k, v in RIGHT.items()])),
        ("metadata.parquet", parquet({"file_name": IMAGES, "label": [*RIGHT.values()]})),
        ("labels.csv", "Pets\n\n" + table("path;label", "images\\{n}.jpg;{pet}") + "Total;12\n"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_any_table(name, content):
    found = read(make(IMAGES, {name: content, "README.txt": "See 0.jpg"}))
    assert labels(found) == RIGHT
    assert len(found.train) == 12
    assert (found.reading.label_files_used, found.reading.label_files_ignored) == ((name,), ())


@pytest.mark.parametrize(
    ("head", "cell"),
    [
        ("partition", "{split}"),
        ("data set", "{split}"),
        ("type", "{split}"),
        ("Usage", "{split}ing"),
        ("is_valid", "{is_test}"),
    ],
)
def test_a_split_column_under_its_usual_names(head, cell):
    found = read(make(IMAGES, {"all.csv": table(f"file,animal,{head}", f"{{n}},{{pet}},{cell}")}))
    assert counts(found) == each(train=4, test=2)


def test_columns_and_split_values_can_be_stated():
    source = make(IMAGES, {"t.csv": table("a,b,c,d", "{n}.jpg,{pet},{split},{is_test}")})
    with pytest.raises(BadInput, match=r"'b' or 'd'. Set data.label_column"):
        read(source)
    stated = {"label_column": "b", "split_column": "d", "train": "False", "test": "True"}
    assert counts(read(source, image_column="1", **stated)) == each(train=4, test=2)
    assert counts(read(source, label_column="b", split_column="")) == each(train=6)
    with pytest.raises(BadInput, match="has no column 'e', only 'a', 'b'"):
        read(source, label_column="e")


@pytest.mark.parametrize(
    "form", ["{}/metadata.csv", "{}.csv", "{}_labels.csv", "csv/pets-{}.csv", "{}ing_set.csv"]
)
def test_one_table_to_a_split_whose_images_have_the_same_names(form):
    files = {
        form.format("train"): table("id,label", "{n},{pet}", range(8)),
        form.format("test"): table("id,label", "{n},{pet}", range(4)),
    }
    found = read(make(flat("train/", 8) + flat("test/", 4), files))
    assert counts(found) == each(train=4, test=2)
    assert [example.name for example in found.test] == flat("test/", 4)


@pytest.mark.parametrize(
    ("head", "row"),
    [("id", "{n}"), ("id,label", "{n},"), ("id,label", "{n},-1"), ("id,age", "{n},{k}")],
)
def test_an_unlabelled_test_table_is_left_out(head, row):
    files = {
        "train.csv": table("id,label,age", "{n},{pet},{k}", range(8)),
        "test.csv": table(head, row, range(8, 12)),
        "sample_submission.csv": table("id,label", "{n},cat", range(8, 12)),
    }
    found = read(make(flat("train_images/", 8) + flat("test_images/", 4, 8), files))
    assert counts(found) == each(train=4)
    assert found.reading.label_files_ignored == ("sample_submission.csv", "test.csv")
    assert "test.csv is left out" in said(found)


def test_a_test_table_with_other_columns_is_ignored():
    files = {
        "train.csv": table("id,sex,site,target", "{n},{j},{is_test},{pet}", range(8)),
        "test.csv": table("id,sex,site", "{n},{j}x,s{split}", range(6, 12)),
    }
    found = read(make(IMAGES, files))
    assert (counts(found), found.reading.label_files_ignored) == (each(train=4), ("test.csv",))


def test_a_test_list_may_have_one_image_of_each_class():
    parts = {"train.txt": range(10), "test.txt": range(10, 12)}
    files = {name: table("", "{n}.jpg {k}", part) for name, part in parts.items()}
    assert counts(read(make(IMAGES, files))) == each("01", train=5, test=1)


def test_lists_of_names_split_a_table():
    files = {
        "labels.csv": table("id,label", "{n},{pet}"),
        "train.txt": table("", "{n}", range(8)),
        "test.txt": table("", "{n}", range(8, 12)),
    }
    assert counts(read(make(IMAGES, files))) == each(train=4, test=2)


def test_the_folders_of_listed_images_split_a_table():
    files = {"labels.csv": table("path,label", "{split}/{n}.jpg,{pet}")}
    assert counts(read(make(flat("train/", 8) + flat("test/", 4, 8), files))) == each(
        train=4, test=2
    )


def test_a_wrapping_folder_is_not_a_split():
    files = {"test_run/labels.csv": table("id,label", "{n},{pet}")}
    files["test_run/val.csv"] = table("id,label", "{n},{pet}", range(8, 12))
    assert counts(read(make(flat("test_run/", 12), files))) == each(train=4, test=2)


def test_trainval_does_not_train_on_val():
    parts = {"trainval": range(8), "val": range(6, 8), "test": range(8, 12)}
    files = {f"{name}.txt": table("", "{n} big {pet}", part) for name, part in parts.items()}
    found = read(make(IMAGES, files))
    assert counts(found) == each(("big cat", "big dog"), train=3, val=1, test=2)


def test_ids_that_both_splits_have_mean_the_training_images():
    source = make(
        flat("train/", 12) + flat("test/", 12), {"labels.csv": table("id,label", "{n},{pet}")}
    )
    assert [example.name for example in read(source).train] == flat("train/", 12)


def with_labels(names):
    rows = (f"{n}.jpg,{name}" for n, name in enumerate(names))
    return make(flat("", len(names)), {"labels.csv": lines("path,label", *rows)})


@pytest.mark.parametrize(
    ("names", "classes", "notice"),
    [
        (
            ["cat", "Cat", "cat", "dog", "", "#N/A", "NA"],
            {"cat": 3, "dog": 1},
            "3 rows with no label",
        ),
        (["1", "1.0", "2.0", "2"], {"1": 2, "2": 2}, "'1.0' as '1'"),
        (["big cat", "big\u00a0 cat", "dog"], {"big cat": 2, "dog": 1}, "as 'big cat'"),
        (["x", "x y", "x z"], {"x": 1, "x y": 1, "x z": 1}, "look like lists"),
        (["a", "A", "b"], {"a": 1, "A": 1, "b": 1}, "'A' and 'a'"),
        (["NA", "EU", "None"], {"NA": 1, "EU": 1, "None": 1}, "EU, NA, None"),
    ],
)
def test_labels_kept_by_hand(names, classes, notice):
    found = read(with_labels(names))
    assert counts(found) == {"train": classes}
    assert notice in said(found)


def test_missing_labels_can_be_stated():
    found = read(with_labels(["cat", "null", "unsure"]), missing_labels="unsure")
    assert found.reading.classes == ("cat", "null")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            table("file,cat,dog", "{n},{j},{k}", range(11)) + "11,1,1\n",
            r"several classes for only 1 image \(images/11.jpg",
        ),
        (table("file,label", "{n},0.{n}5"), "measurements"),
        (table("file,label", "{n},{split}"), "names of splits"),
        (table("file,cat,dog", "{n},{j},{k}", range(11)) + "11,x,1\n", "line 13: cat is 'x'"),
        (table("file,width", "{n},64"), "no column was found that labels them"),
        (table("file,label", "{n},cat"), "only one class"),
        (table("file,label", "other{n}.png,{pet}"), "expected a column of image paths"),
        (table("file,label", "{n},{pet}").encode("utf-16"), "not UTF-8"),
    ],
    ids=[
        "multi-label",
        "regression",
        "splits",
        "odd flag",
        "none",
        "one class",
        "other files",
        "utf-16",
    ],
)
def test_a_table_that_cannot_be_the_labels_names_its_cause(content, cause):
    with pytest.raises(BadInput, match=cause):
        read(make(IMAGES, {"sheet.csv": content}))


def test_a_name_that_two_files_have_is_refused():
    source = make(flat("a/", 12) + flat("b/", 12), {"labels.csv": table("file,label", "{n},{pet}")})
    with pytest.raises(BadInput, match=r"line 2: 0 could be a/0.jpg or b/0.jpg.*data.images=a"):
        read(source)
    assert {example.name[0] for example in read(source, images="b").train} == {"b"}


def test_a_missing_file_is_not_replaced_by_a_namesake():
    rows = [f"{name},{name[:3]}" for name in class_folders("", 3)]
    found = read(make(class_folders("", 3)[1:], {"labels.csv": lines("path,label", *rows)}))
    assert [example.name for example in found.train if not example.location] == ["cat/0.jpg"]


def test_a_table_that_disagrees_with_the_folders_must_be_chosen_or_declined():
    images = flat("north/", 6) + flat("south/", 6, 6)
    source = make(images, {"sheet.csv": table("file,animal", "{n}.jpg,{pet}")})
    with pytest.raises(BadInput, match=r"(?s)data.layout=folders.*data.labels=sheet.csv"):
        read(source)
    assert counts(read(source, labels="sheet.csv")) == each(train=6)
    found = read(source, layout="folders")
    assert found.reading.classes == ("north", "south")
    assert found.reading.label_files_ignored == ("sheet.csv",)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("file,class", "{n}.jpg,{k}"),
        ("file,photographer,width", "{n}.jpg,{split}er,64"),
        ("file", "{n}.jpg"),
    ],
)
def test_a_table_that_adds_nothing_leaves_the_folders_as_they_are(head, row):
    images = [f"{PETS[n % 2]}/{n}.jpg" for n in range(12)]
    found = read(make(images, {"info.csv": table(head, row)}))
    assert counts(found) == each(train=6)
    assert found.reading.label_files_ignored == ("info.csv",)


@pytest.mark.parametrize(
    "files",
    [
        {"history.csv": table("epoch,loss,rate", "{n},0.{n},0.{k}")},
        {"labels.csv": lines("id,class_name", "0,cat", "1,dog")},
        {"cat/notes.csv": table("file,pose", "{n}.jpg,{is_test}", range(0, 12, 2))},
        {"notes.csv": "café\n".encode("cp1252"), "todo.txt": "redo 2.jpg", "labels.xlsx": ""},
    ],
    ids=["a log", "a list of classes", "notes in a class", "unreadable"],
)
@pytest.mark.parametrize("folder", [lambda n: n % 2, lambda n: n // 6])
def test_other_tables_do_not_disturb_class_folders(files, folder):
    assert counts(read(make([f"{PETS[folder(n)]}/{n}.jpg" for n in range(12)], files))) == each(
        train=6
    )


def test_a_line_of_a_list_that_lacks_its_label_is_left_out():
    found = read(make(IMAGES, {"train.txt": table("", "{n}.jpg {k}", range(11)) + "11.jpg"}))
    assert counts(found) == {"train": {"0": 6, "1": 5}}
    assert "1 row with no label, at line 12" in said(found)


def test_two_tables_that_differ_must_be_chosen_between():
    files = {f"{n}.csv": table("file,label", f"{{n}},{{{n}}}s") for n in ("pet", "is_test")}
    files["size.csv"] = files.pop("is_test.csv")
    with pytest.raises(BadInput, match=r"(?s)data.labels=pet.csv.*data.labels=size.csv"):
        read(make(IMAGES, files))


def test_a_stated_table_must_be_in_the_source():
    source = make(IMAGES, {"tags.csv": table("file,label", "{n},{pet}")})
    assert labels(read(source, labels=str(source / "tags.csv"))) == RIGHT
    with pytest.raises(BadInput, match=r"the source has no file \.\./tags.csv"):
        read(source / "images", labels="../tags.csv")
    with pytest.raises(BadInput, match=r"is a table.*data.labels=tags.csv"):
        read(source / "tags.csv")


@given(st.permutations(range(4)), st.permutations(range(12)), st.sampled_from(",;\t|"))
def test_the_order_of_rows_and_columns_does_not_matter(columns, rows, separator):
    heads, cells = ["image", "label", "split", "width"], ["{n}", "{pet}", "{split}", "{j}"]
    text = table(*(separator.join(part[at] for at in columns) for part in (heads, cells)), rows)
    found = read(make(IMAGES, {"sheet.csv": text}))
    assert labels(found) == RIGHT
    assert {example.name for example in found.test} == set(IMAGES[8:])
