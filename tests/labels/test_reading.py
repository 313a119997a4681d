"""Several labels an image, in each form that people store them."""

import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import images
from support.sources import flat, lines, make, read

import resladder
from resladder.data.database import StoredDataset
from resladder.errors import BadInput
from resladder.experiment.data import Data
from resladder.labels.text import names_in, packed

TAGS = ("mildew", "rust", "scab")
SETS = [[tag for bit, tag in enumerate(TAGS) if number >> bit & 1] for number in range(8)] * 3
FLAGS = [[int(tag in own) for tag in TAGS] for own in SETS]


def table(cell, head="labels"):
    rows = (f'{at}.jpg,"{cell(own)}"' for at, own in enumerate(SETS))
    return make(flat("", len(SETS)), {"labels.csv": lines(f"file,{head}", *rows)})


def columns():
    rows = (",".join(map(str, [f"{at}.jpg", *flags])) for at, flags in enumerate(FLAGS))
    return make(flat("", len(SETS)), {"labels.csv": lines("file," + ",".join(TAGS), *rows)})


def records():
    rows = [{"file": f"{at}.jpg", "labels": own} for at, own in enumerate(SETS)]
    return make(flat("", len(SETS)), {"labels.json": json.dumps(rows)})


def parquet():
    pictures = [images.encoded(images.noise(at)) for at in range(len(SETS))]
    pyarrow.parquet.write_table(
        pyarrow.table({"image": pictures, "labels": SETS}), file := io.BytesIO()
    )
    return make(files={"train.parquet": file.getvalue()})


def matrix():
    pixels = [images.noise(at) for at in range(len(SETS))]
    np.savez(file := io.BytesIO(), images=pixels, labels=FLAGS, classes=TAGS)
    return make(files={"train.npz": file.getvalue()})


FORMS = {
    **{repr(mark): lambda mark=mark: table(mark.join) for mark in ("|", "; ", ",", " ")},
    "a list in a cell": lambda: table(str),
    "a column a label": columns,
    "JSON": records,
    "Parquet": parquet,
    "npz": matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_sets_with_no_setting(form):
    found = read(FORMS[form]())
    assert (found.reading.task, found.reading.classes) == ("multi-label", TAGS)
    assert sorted(names_in(example.label) for example in found.train) == sorted(SETS)


def test_a_name_that_may_have_a_space_needs_the_task():
    cells = ["hot", "dog", "hot dog", "cat", "hot cat"] * 3
    rows = (f"{at}.jpg,{cell}" for at, cell in enumerate(cells))
    source = make(flat("", 15), {"labels.csv": lines("file,label", *rows)})
    with pytest.raises(BadInput, match=r"data.task=multi-label.*data.task=single-label"):
        read(source)
    assert len(read(source, task="single-label").reading.classes) == 5
    assert read(source, task="multi-label").reading.classes == ("cat", "dog", "hot")


@given(st.lists(st.text(min_size=1).filter(lambda name: "\x1f" not in name)))
def test_a_packed_set_gives_back_its_names(names):
    assert names_in(packed(names)) == sorted(set(names))


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_label_is_on_both_sides_and_groups_stay_whole(tmp_path, seed):
    def row(at):
        return f"{at}.png,{'|'.join([*SETS[at % 8], *['rare'] * (at < 6)])},p{at // 2}"

    files = {f"{at}.png": images.encoded(images.noise(at)) for at in range(80)}
    source = make(files=files | {"labels.csv": lines("file,labels,patient", *map(row, range(80)))})
    resladder.build_dataset(Data(source=str(source), split_seed=seed), [8], tmp_path / "out")
    stored = StoredDataset((tmp_path / "out").joinpath)
    for split in ("train", "test"):
        assert any("rare" in stored.description.label_texts[at] for at in stored.labels(split))
    assert not {*stored.groups("train")} & {*stored.groups("test")}
