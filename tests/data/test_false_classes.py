"""Patients, measurements and lists of tags are never taken for the classes."""

import json
import re
import shlex

import pytest
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read

from resladder import BadInput


def labelled(cells, head="label"):
    rows = (f'{n}.jpg,"{cell}"' for n, cell in enumerate([*cells] * 2))
    return make(flat("", 2 * len(cells)), {"train.csv": lines(f"image,{head}", *rows)})


@pytest.mark.parametrize(
    "cells",
    [
        ["rust", "scab", "rot", "no spots", "rust|scab"],
        ["rust", "scab", "rust; mildew"],
        ["rust", "scab", "rust,scab"],
        [
            "clear forest",
            "cloudy",
            "clear forest road",
            "haze forest",
            "haze forest road",
            "clear forest road haze",
        ],
        ["0", "1", "2", "0 2", "1 2"],
        ["['rust']", "['rust', 'scab']"],
        ['{""choices"": [""rust"", ""scab""]}', "rust"],
    ],
)
def test_several_labels_in_a_cell_are_called_multi_label(cells):
    source = labelled(cells)
    with pytest.raises(BadInput, match="multi-label"):
        read(source)
    assert len(read(source, task="single-label").reading.classes) == len(cells)


@pytest.mark.parametrize(
    "text",
    [
        lines("file,label", *(f"{n // 2}.jpg,{PETS[n % 2]}" for n in range(24))),
        lines(*(f"{n}.jpg,{PETS[n % 2]}{',cat' * (n % 4 == 1)}" for n in range(12))),
    ],
    ids=["a row a label", "more cells"],
)
def test_forms_that_may_be_multi_label_ask_for_the_task(text):
    with pytest.raises(BadInput, match="multi-label"):
        read(make(flat("", 12), {"tags.csv": text}))


@pytest.mark.parametrize(
    "cells",
    [
        ["dog", "hot dog", "hot tub", "cat"],
        ["maillot", "maillot, tank suit", "tench, Tinca tinca"],
        ["red shirt", "blue shirt", "red hat", "blue hat", "red sock", "blue sock"],
        ["animal|cat", "animal|dog", "plant|oak"],
        ["0", "0.33", "0.67", "1"],
        [str(3 * n) for n in range(20)],
    ],
)
def test_single_classes_may_look_like_lists_or_numbers(cells):
    assert set(read(labelled(cells)).reading.classes) == set(cells)


def test_a_list_of_one_is_its_class():
    assert counts(read(labelled(["['cat']", "['dog']", "[]"]))) == each(train=2)


@pytest.mark.parametrize(
    ("head", "values"),
    [
        ("label", [n / 4 for n in range(12)]),
        ("target", [f"{n},5" for n in range(12)]),
        ("target", range(20, 80, 3)),
        ("age", range(30)),
    ],
)
def test_a_measurement_is_refused(head, values):
    with pytest.raises(BadInput, match="look like measurements"):
        read(labelled(values, head))


@pytest.mark.parametrize(("head", "step"), [("target", 1), ("digit", 1), ("landmark_id", 7)])
def test_numbered_classes_are_no_measurement(head, step):
    assert len(read(labelled(range(0, 12 * step, step), head)).reading.classes) == 12


EYES = [(p, f"{p:03}/{side}.jpg", p % 3, side) for p in range(1, 9) for side in ("left", "right")]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.csv": lines("pid,path,grade,eye", *(",".join(map(str, r)) for r in EYES))}, "'grade'"),
        ({"a.csv": lines("ID,path,grade,eye", *(",".join(map(str, r)) for r in EYES))}, "'grade'"),
        ({"a.csv": lines("patient,grade", *(f"{p},{p % 3}" for p in range(1, 9)))}, "'patient'"),
    ],
)
def test_folders_that_a_table_calls_patients_are_not_classes(files, cause):
    with pytest.raises(BadInput, match=cause):
        read(make([row[1] for row in EYES], files))


def test_a_table_labels_the_images_in_patients_folders():
    text = lines("patient,file,grade", *(f"{p:03},{side}.jpg,{k}" for p, _, k, side in EYES))
    found = read(make([row[1] for row in EYES], {"a.csv": text}))
    assert [e[:2] + e[3:] for e in found.train] == [(n, str(k), f"{p:03}") for p, n, k, _ in EYES]


def test_folders_named_as_patients_are_not_classes():
    with pytest.raises(BadInput, match="name groups of images"):
        read(make(class_folders("", 2, ["patient_01", "patient_02"])))


def test_the_advice_for_classes_within_patients_settles_it():
    source = make([name for p in range(8860, 8866) for name in class_folders(f"{p}/", 2, "01")])
    with pytest.raises(BadInput, match="as patients hold classes") as refused:
        read(source)
    advised = re.findall(r"data\.(\w+_pattern)=(\S+')", str(refused.value))
    found = read(source, **{name: shlex.split(value)[0] for name, value in advised})
    assert (counts(found), found.train[0].group) == (each("01", train=12), "8860")


def test_lists_of_tags_in_sidecar_files_matter_only_without_class_folders():
    def sidecars(images):
        return make(
            images, {name.replace("jpg", "json"): '{"tags": ["a", "b"]}' for name in images}
        )

    assert counts(read(sidecars(class_folders("", 3)))) == each(train=3)
    tagged = read(sidecars(flat("", 6))).reading
    assert (tagged.task, tagged.classes) == ("multi-label", ("a", "b"))


def test_a_list_in_one_json_row_is_not_taken_for_a_missing_label():
    rows = [{"image": f"{n}.jpg", "choice": PETS[n % 2]} for n in range(6)]
    rows[3]["choice"] = {"choices": PETS}
    with pytest.raises(BadInput, match=r"\(3.jpg\).*multi-label"):
        read(make(flat("", 6), {"short.json": json.dumps(rows)}))
