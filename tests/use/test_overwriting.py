"""`export` and `dataset --out` replace only what they wrote."""

import shutil
from pathlib import Path

import pytest
from support.experiments import folder_of
from support.images import write

import resladder
from resladder import BadInput


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("mine", "out"),
    [("m.json", "m.safetensors"), *((f"m.{e}",) * 2 for e in ("safetensors", "onnx", "pt2"))],
)
def test_export_refuses_to_replace_another_file(cli, finished, mine, out):
    Path(mine).write_text('{"format": 1, "classes": ["mine"]}')
    before = contents()
    reply = cli("export", "first", "--out", out, "--store", finished.store.uri)
    assert (reply.status, contents()) == (2, before)
    assert f"{mine} would be replaced" in reply.err


@pytest.mark.parametrize("out", ["m.safetensors", "m.onnx", "m.pt2"])
def test_export_replaces_an_empty_file_and_an_earlier_export(finished, out):
    Path(out).touch()
    resladder.load_model(finished, "ladder").export(out)
    before = Path(out).read_bytes()
    resladder.load_model(finished, "scratch").export(out)
    assert Path(out).read_bytes() not in (before, b"")


def test_a_dataset_replaces_its_own_files_and_keeps_those_named_like_them(source):
    resladder.build_dataset(source, [8], "out")
    mine = dict.fromkeys(["samples-1.png", "val-labels.npy", "train-2024.lmdb"], b"mine")
    write(Path("out"), mine)
    resladder.build_dataset(source, [4], "out")
    assert {name: Path("out", name).read_bytes() for name in mine} == mine
    assert not list(Path("out").glob("*-8.*"))
    assert len(resladder.open_dataset("out", 4)) == 60


@pytest.mark.parametrize("mine", ["dataset.json", "notes.json", "samples-4.png"])
def test_a_dataset_refuses_to_replace_another_file(source, mine):
    resladder.build_dataset(source, [8], "out")
    Path("out", mine).write_text('{"format": 1, "mine": true}')
    before = contents()
    with pytest.raises(BadInput, match="another folder"):
        resladder.build_dataset(source, [4], "out")
    assert contents() == before


def test_a_released_dataset_is_replaced_whole_but_not_inside_a_store(source):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/format-1.tar.xz", filter="data")
    artifact = folder_of(resladder.read_run("ladder"), "dataset")
    shutil.copytree(artifact, "out", ignore=shutil.ignore_patterns("manifest.*"))
    for folder in ("out", "new"):
        resladder.build_dataset(source, [4], folder)
    assert {p.name for p in contents("out")} == {p.name for p in contents("new")}
    with pytest.raises(BadInput, match="an artifact"):
        resladder.build_dataset(source, [4], artifact)


@pytest.mark.parametrize("kind", [str, Path])
def test_predict_takes_one_path(finished, source, kind):
    path = source / "test/ant/020.png"
    (prediction,) = resladder.load_model(finished).predict(kind(path))
    assert (prediction.path, prediction.label) == (str(path), "ant")
