"""`resladder inspect`, and the reading that other commands print."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.images import class_files, encoded, example, noise, write

from resladder.cli.progress import show_stages
from resladder.data import sampling
from resladder.data.inspection import inspect_source
from resladder.experiment.data import Data
from resladder.experiment.specs import DatasetSpec, Stage
from resladder.store.records import StageRecord

FILES = class_files(train=4, test=2)


@pytest.fixture
def faulty():
    extra = {
        "train/ant/copy.png": FILES["train/ant/000.png"],
        "test/bee/as-bitmap.bmp": encoded(example("cat", 1), "BMP"),
        "train/ant/large.png": encoded(noise(0, 40)[:30]),
        "train/ant/empty.png": b"",
        "notes.csv": "a,b\n",
    }
    return write(Path("photos"), FILES | extra)


def test_it_finds_what_is_wrong(cli, faulty):
    found = cli("inspect", faulty, "--json").json
    assert (found["layout"], found["classes"]) == ("folders", ["ant", "bee", "cat"])
    assert found["counts"] == {"train": 15, "test": 7}
    assert found["class_counts"]["ant"] == {"train": 7, "test": 2}
    assert found["imbalance"] == 7 / 4
    assert found["sizes"] == {"smallest": [16, 16], "median": [16, 16], "largest": [40, 30]}
    assert found["damaged"] == [["train/ant/empty.png", "it is empty"]]
    assert found["label_files_ignored"] == ["notes.csv"]
    copies = [
        ["train/ant/000.png", "train/ant/copy.png"],
        ["train/cat/001.png", "test/bee/as-bitmap.bmp"],
    ]
    assert [[image["name"] for image in group] for group in found["duplicates"]] == copies
    assert found["conflicts"] == found["duplicates"][1:]
    assert "2 groups, 1 with conflicting labels (all 22" in cli("inspect", faulty).out


def test_it_says_where_it_sampled(faulty, monkeypatch):
    monkeypatch.setattr(sampling, "_DECODED", sampling._DECODED._replace(images=5))
    found = inspect_source(faulty)
    assert "a sample of 5 decoded" in "".join(found.lines())
    assert "train/ant/copy.png" in [image.name for image in found.duplicates[0]]


@pytest.mark.parametrize("command", [["inspect"], ["dataset", "--out", "out", "--sizes", "8"]])
def test_a_setting_settles_a_refusal(cli, command):
    source = write(
        Path("flat"), {name.replace("/", "-")[6:]: FILES[name] for name in FILES if "train" in name}
    )
    refused = cli(*command, source)
    assert refused.status == 2
    assert "data.label_pattern=" in refused.err
    settled = cli(*command, source, "--set", "data.label_pattern=^([a-z]+)-")
    assert settled.status == 0
    assert "classes (3): ant, bee, cat" in settled.out + settled.err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("data.label_colum=x", "Did you mean data.label_column?"),
        ("data.label_pattern=(", "not a regular expression"),
        ("data.label_pattern=cat", "in brackets"),
        ("data.layout=csv", "'table'"),
        ("data.limit=2", "less than one image for each of 3"),
    ],
)
def test_a_bad_setting_is_explained(cli, source, setting, cause):
    refused = cli("inspect", source, "--set", setting)
    assert refused.status == 2
    assert cause in refused.err


def test_it_does_not_import_torch(source):
    code = (
        "import sys; from resladder.cli import app;"
        f"app(['inspect', {str(source)!r}], standalone_mode=False);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_reused_dataset_stage_prints_its_reading_and_each_notice_once(capsys):
    reading = {"layout": "table", "classes": ["a", "b"], "counts": {"train": 9}, "notices": ["odd"]}
    stage = Stage(name="dataset", spec=DatasetSpec(data=Data(), sizes=(8,)), inputs={})
    metrics = {"reading": reading, "warnings": ["odd", "worse"], "top1": 0.5, "split": "val"}
    with show_stages() as observe:
        observe(StageRecord(stage=stage, status="reused", metrics=metrics))
    said = capsys.readouterr().err
    assert all(part in said for part in ("(2): a, b", "train: 9 images", "val top-1 50", "worse"))
    assert said.count("odd") == 1
