"""Folders as published sets have them are read rightly, or refused with a setting that works."""

import json
import re
import shlex
import unicodedata

import pytest
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read, said

from resladder import BadInput


def refusal(source, **settings):
    with pytest.raises(BadInput) as refused:
        read(source, **settings)
    return str(refused.value)


def advised(message, name):
    """The value that a message proposes for a setting, as a shell would pass it."""
    return shlex.split(re.search(rf"data\.{name}=('[^']*'|[\w/.-]*\w)", message)[1])[0]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set/training_set/", "test_set/test_set/"),
        ("seg_train/seg_train/", "seg_test/seg_test/"),
        ("export/TrainImages/", "export/TestImages/"),
        ("trainset/", "testset/"),
        ("train2017/", "val2017/"),
        ("cars_train/", "cars_test/"),
        ("Training Data/", "Validation Data/"),
        ("train/images/", "test/images/"),
        ("data/train/", "data/dev/"),
        ("training_data/train/", "training_data/test/"),
        ("训练集/", "测试集/"),
    ],
)
def test_split_folders_under_the_names_that_people_give_them(train, test):
    found = read(make([*class_folders(train, 5), *class_folders(test, 2), "docs/figure.png"]))
    assert counts(found) == each(train=5, test=2)
    assert found.reading.origins == {"train": train, "test": test}


@pytest.mark.parametrize("val", ["valid/", "eval/"])
def test_val_is_its_own_split_beside_a_test_split(val):
    images = class_folders("train/", 5) + class_folders(val, 3) + class_folders("test/", 2)
    assert counts(read(make(images))) == each(train=5, val=3, test=2)
    assert counts(read(make(images), test="")) == each(train=5, test=3)


@pytest.mark.parametrize("folder", ["test/", "test/test/", "test/unknown/", "seg_pred/seg_pred/"])
def test_an_unlabelled_folder_is_left_out_with_a_notice(folder):
    found = read(make(class_folders("train/", 5) + class_folders("val/", 2) + flat(folder, 4)))
    assert counts(found) == each(train=5, test=2)
    assert f"left out {folder.partition('/')[0]}/, which has 4 images with no label" in said(found)


def test_splits_inside_the_classes():
    sizes = {"train": 5, "test": 2}
    images = [name for pet in PETS for s, n in sizes.items() for name in flat(f"{pet}/{s}/", n)]
    assert counts(read(make(images))) == each(**sizes)


@pytest.mark.parametrize(
    "classes",
    [
        ("bus", "train"),
        ("invalid", "valid"),
        ("control", "test"),
        ("bullet_train", "cat", "test_tube"),
        ("cat_images", "dog_images"),
        ("masks", "no_masks"),
        ("A", "a"),
        ("part_1", "part_2"),
    ],
)
def test_classes_may_sound_like_splits_or_kinds_of_file(classes):
    assert counts(read(make(class_folders("", 3, classes)))) == each(classes, train=3)


@pytest.mark.parametrize("parts", [("2020", "2021"), ("indoor", "outdoor"), ("images",)])
def test_classes_may_have_folders_of_their_own(parts):
    images = [name for pet in PETS for name in class_folders(f"{pet}/", 2, parts)]
    assert counts(read(make(images))) == each(train=2 * len(parts))


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (flat("train/", 4) + flat("test1/", 4), "names of splits"),
        (flat("train/", 4), "names of splits"),
        (flat("images/", 4) + flat("annotations/trimaps/", 4), "kinds of file"),
        (flat("images_part_1/", 4) + flat("images_part_2/", 4), "parts of a set"),
        (flat("cat/", 4), "only one class"),
        (flat("", 4), "no labelled training images"),
        (class_folders("test/", 2) + class_folders("val/", 2), "names of splits"),
        (class_folders("train/", 2) + class_folders("training/", 2), "both look like the train"),
        (class_folders("", 2, ["train/a", "bus/a", "car/a", "train/b", "car/b"]), "itself be a"),
    ],
)
def test_folders_that_are_probably_not_classes_stop_the_reading(images, cause):
    assert cause in refusal(make(images))


def test_a_doubtful_reading_can_be_stated():
    source = make(flat("train/", 4) + flat("test/", 4))
    assert counts(read(source, layout="folders")) == each(("test", "train"), train=4)
    assert counts(read(make(flat("cat/", 4)), min_classes=1)) == each(["cat"], train=4)


@pytest.mark.parametrize(
    "images",
    [
        class_folders("color/", 3) + class_folders("segmented/", 3),
        class_folders("", 3) + class_folders("pets/", 3),
        [*class_folders("dataset/", 3), "docs/figure.png"],
        class_folders("annotations/Annotation/", 3) + class_folders("images/Images/", 3),
        class_folders("small/train/", 3) + class_folders("large/train/", 3),
    ],
    ids=["versions", "a copy inside", "a stray folder", "stanford dogs", "two sets"],
)
def test_the_advised_image_folder_settles_it(images):
    source = make(images)
    assert counts(read(source, images=advised(refusal(source), "images"))) == each(train=3)


def test_split_folders_of_any_name_can_be_stated():
    classes = ("ant", *PETS)
    source = make(class_folders("set/fit/", 6, classes) + class_folders("set/later/", 2, classes))
    assert "data.train and data.test" in refusal(source)
    assert counts(read(source, train="fit", test="later")) == each(classes, train=6, test=2)
    assert "data.test: esai is no folder" in refusal(source, train="fit", test="esai")
    assert "data.train: fitt is no folder" in refusal(source, train="fitt")


def test_a_class_called_train_may_have_folders_of_its_own():
    source = make(class_folders("", 2, ["train/a", "bus/a", "car/a", "train/b", "car/b"]))
    assert "data.train=." in refusal(source)
    assert counts(read(source, train=".")) == {"train": {"bus": 2, "car": 4, "train": 4}}


def test_labels_in_file_names_need_a_pattern():
    named = [f"train/{pet}.{number}.jpg" for pet in PETS for number in range(5)]
    source = make(named + flat("test/", 4))
    found = read(source, label_pattern=advised(refusal(source), "label_pattern"))
    assert counts(found) == each(train=5)
    assert "left out test/" in said(found)
    assert "matches no image" in refusal(source, label_pattern="(bird)")


BREEDS = ("Maine_Coon", "Persian", "pug")


def oxford_pets():
    names = [f"{breed}_{number}" for breed in BREEDS for number in range(1, 6)]
    return [f"images/{n}.jpg" for n in names] + [f"annotations/trimaps/{n}.png" for n in names]


def test_oxford_pets():
    def rows(numbers):
        ids = zip(BREEDS, ("1 1 1", "2 1 2", "3 2 1"), strict=True)
        return lines(*(f"{breed}_{number} {codes}" for breed, codes in ids for number in numbers))

    files = {
        "annotations/list.txt": "#Image CLASS-ID SPECIES BREED ID\n" + rows(range(1, 6)),
        "annotations/trainval.txt": rows([1, 2, 3]),
        "annotations/test.txt": rows([4, 5]),
        "images/Persian_1.mat": "",
    }
    found = read(make(oxford_pets(), files))
    assert counts(found) == each(BREEDS, train=3, test=2)
    assert all(example.name.startswith("images/") for example in found.train + found.test)


def test_oxford_pets_without_its_lists():
    source = make(oxford_pets())
    found = read(source, label_pattern=advised(refusal(source), "label_pattern"))
    assert counts(found) == each(BREEDS, train=5)


def listed(numbers, form="{}/{}"):
    return lines(*(form.format(pet, number) for pet in PETS for number in numbers))


@pytest.mark.parametrize("has_json", [False, True])
def test_food_101s_lists_give_the_split(has_json):
    files = {"meta/classes.txt": lines(*PETS), "meta/labels.txt": lines("Cat", "Dog")}
    for split, numbers in ("train", range(3)), ("test", range(3, 5)):
        files[f"meta/{split}.txt"] = listed(numbers)
        if has_json:
            members = {pet: [f"{pet}/{number}" for number in numbers] for pet in PETS}
            files[f"meta/{split}.json"] = json.dumps(members)
    source = make(class_folders("images/", 5), files)
    found = read(source)
    assert counts(found) == each(train=3, test=2)
    assert {example.name[-5] for example in found.test} == {"3", "4"}
    assert counts(read(source, labels=[])) == each(train=5)


def test_a_test_list_alone_leaves_the_rest_to_training():
    source = make(class_folders("", 5), {"testing_list.txt": listed([4], "{}/{}.jpg")})
    assert counts(read(source)) == each(train=4, test=1)


def test_one_of_several_official_splits_must_be_named():
    files = {f"labels/test{n}.txt": listed([n]) for n in (1, 2)}
    files |= {f"labels/train{n}.txt": listed({0, 1, 2, 3} - {n}) for n in (1, 2)}
    source = make(class_folders("images/", 4), files)
    assert "are not used: there are several" in said(read(source))
    found = read(source, train="train2.txt")
    assert [example.name for example in found.test] == [f"images/{pet}/2.jpg" for pet in PETS]


def test_cub():
    classes = ("001.Albatross", "002.Auklet")
    images = class_folders("", 5, classes)
    files = {
        "images.txt": lines(*(f"{n} {name}" for n, name in enumerate(images, 1))),
        "image_class_labels.txt": lines(*(f"{n + 1} {n // 5 + 1}" for n in range(10))),
        "train_test_split.txt": lines(*(f"{n + 1} {int(n % 5 < 3)}" for n in range(10))),
        "bounding_boxes.txt": lines(*(f"{n + 1} {n}.0 {n % 2}.0 9.0 9.0" for n in range(10))),
        "classes.txt": lines(*(f"{n} {name}" for n, name in enumerate(classes, 1))),
        "attributes/image_attribute_labels.txt": lines(
            *(f"{n + 1} {a} {(n + a) % 2} 3 1.5" for n in range(10) for a in (1, 2, 3))
        ),
    }
    found = read(make([f"images/{name}" for name in images], files))
    assert counts(found) == each(classes, train=3, test=2)
    assert found.reading.origins["test"] == "train_test_split.txt"


def test_a_flat_test_folder_takes_its_labels_from_a_table():
    table = lines("id,answer", *(f"{n},{PETS[n % 2]}" for n in range(10, 14)))
    found = read(make(class_folders("train/", 3) + flat("test/", 4, 10), {"solution.csv": table}))
    assert counts(found) == each(train=3, test=2)


def test_folders_that_differ_only_in_unicode_form_lose_no_image():
    twins = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
    images = class_folders("", 3, [*twins, "tea"])
    found = read(make(images))
    assert counts(found) == {"train": {"café": 6, "tea": 3}}
    assert {example.location.read().decode() for example in found.train} == set(images)
    assert "Unicode form" in said(found)


def test_a_class_may_be_spelt_differently_in_each_split():
    source = make(class_folders("train/", 3) + class_folders("test/", 1, ["Cat", "dog "]))
    assert counts(read(source)) == each(train=3, test=1)
    assert set(counts(read(source, merge_labels=False))["test"]) == {"Cat", "dog "}


def test_heic_files_are_images():
    table = lines("id,label", *(f"IMG_{n},{PETS[n % 2]}" for n in range(4)))
    source = make([f"IMG_{n}.HEIC" for n in range(4)], {"labels.csv": table})
    assert all(example.location for example in read(source).train)
