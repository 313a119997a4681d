"""Labels that come from outside a source: Python objects, and a list of corrections."""

import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pydantic import ValidationError
from support.images import encoded, noise
from support.sources import PETS, class_folders, counts, each, flat, lines, make, read, said

from resladder import BadInput
from resladder.data.sources.memory import as_source
from resladder.experiment.data import Data
from resladder.report.csv_text import as_csv

LABELS = [*PETS] * 3


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def test_pairs_of_path_and_label():
    names = flat(".hidden/", 6)
    pairs = [*zip(map(make(names).joinpath, names), LABELS, strict=True)]
    found = read(source := as_source(pairs))
    assert [(e.location.read().decode(), e.label) for e in found.train] == [
        *zip(names, LABELS, strict=True)
    ]
    assert as_source(iter(pairs)) == source != as_source(pairs[1:])


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray, encoded])
def test_images_in_memory_keep_their_pixels(form):
    found = read(as_source([(form(noise(n)), np.int64(n % 2)) for n in range(6)]))
    assert [example.label for example in found.train] == [*"010101"]
    for n, example in enumerate(found.train):
        assert np.array_equal(Image.open(io.BytesIO(example.location.read())), noise(n))


def test_a_data_frame_has_the_columns_of_any_table():
    folder = make(flat("", 6))
    columns = {
        "path": [str(folder / name) for name in flat("", 7)],
        "species": [*LABELS, None],
        "patient": [1, 2, 3, 1, 4, 4, 5],
        "split": ["train"] * 4 + ["test"] * 3,
    }
    found = read(as_source(pytest.importorskip("pandas").DataFrame(columns)))
    assert counts(found) == each(train=2, test=1)
    assert [example.group for example in found.train] == [*"1231"]


def test_a_hugging_face_dataset_gives_its_class_names_and_splits():
    def dataset(numbers):
        images = [{"bytes": encoded(noise(n)), "path": None} for n in numbers]
        table = pa.table({"image": images, "label": [n % 2 for n in numbers]})
        return SimpleNamespace(
            features={"image": None, "label": SimpleNamespace(names=PETS)},
            with_format=lambda _: SimpleNamespace(iter=table.to_batches),
        )

    found = read(as_source({"train": dataset(range(4)), "validation": dataset([4, 5])}))
    assert counts(found) == each(train=2, test=1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [(7, "none of these"), (["a.jpg"], "none of these"), ([("a.jpg", "cat")], "files that exist")],
)
def test_an_object_that_is_no_source_is_refused(source, cause):
    with pytest.raises(BadInput, match=cause):
        as_source(source)


def test_corrections_in_the_form_of_the_reports_list():
    source = make(class_folders("", 3, ("-ve", "+ve")))
    rows = [("-ve/0.jpg", "+ve"), ("-ve/1.jpg", "-ve"), ("+ve/0.jpg", ""), ("gone.jpg", "+ve")]
    heads = ("split", "file", "label", "predicted")
    Path("fixed.csv").write_text(as_csv([heads, *(("train", *row, "?") for row in rows)]))
    found = read(source, corrections="fixed.csv")
    assert counts(found) == {"train": {"+ve": 3, "-ve": 2}}
    assert "1 relabelled, and 1 left out" in said(found)
    assert "lacks gone.jpg" in said(found)
    with pytest.raises(BadInput, match="the source has none of"):
        read(make(class_folders("", 3)), corrections="fixed.csv")


def test_an_experiment_holds_the_corrections_and_not_their_path():
    Path("fixed.csv").write_text(lines("File;Label", "a.jpg;cat"))
    stored = Data(corrections="fixed.csv").model_dump_json()
    Path("fixed.csv").write_text(lines("image,class"))
    assert Data.model_validate_json(stored).corrections == {"a.jpg": "cat"}
    with pytest.raises(ValidationError, match="needs the columns file and label"):
        Data(corrections="fixed.csv")
