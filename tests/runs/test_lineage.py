"""Which images a model and its ancestors learned from, for new models and released ones."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from PIL import Image
from support.images import class_files, encoded, noise, write
from support.scenes import scene

import resladder
from resladder.data.database import StoredDataset
from resladder.experiment.data import Data
from resladder.runtime.context import Context
from resladder.runtime.lineage import digest_sizes, doubts, learned_by, seen_by, write_lineage
from resladder.store import Store
from resladder.store.artifacts import Manifest, new_address

TESTS = Path(__file__).parents[1]


def put(kind, folder, inputs):
    manifest = Manifest(
        spec={}, inputs=inputs, run="", libraries={}, device="cpu", seconds=0, metrics={}
    )
    return Store().artifacts.write(new_address(kind, "key"), folder, manifest)


def dataset(files, size=8, **settings):
    source, out = write(Path(mkdtemp(dir=".")), files), Path(mkdtemp(dir="."))
    resladder.build_dataset(Data(source=str(source), **settings), [size], out)
    return put("dataset", out, {}), StoredDataset(out.joinpath)


def trained(**inputs):
    context = Context(Store(), "", inputs, Path(mkdtemp(dir=".")), "", print)
    context.out.mkdir()
    write_lineage(context)
    return put("train", context.out, {role: each.address for role, each in inputs.items()})


def seen(model, stored, test=seen_by):
    splits = stored.description.counts
    return {n for s in splits for n in np.array(stored.names(s), str)[test(model, stored, s)]}


def scenes(numbers):
    return {f"{number % 2}/{number}.png": encoded(scene(number)) for number in numbers}


def test_a_model_knows_its_ancestors_images_after_they_and_their_datasets_are_deleted():
    first, stored = dataset(scenes(range(20)), test_share=0.3)
    parent = trained(dataset=first)
    child = trained(model=parent, dataset=dataset(scenes(range(20, 30)), test_share=0)[0])
    for folder in (parent.uri, "resladder-store/artifacts/dataset"):
        shutil.rmtree(folder)
    _, grown = dataset(scenes(range(50)), 16, test_share=0.5, split_seed=1)
    learned = {*stored.names("train"), *scenes(range(20, 30))}
    assert seen(child, grown) == seen(child, grown, learned_by) == learned
    assert doubts(child) == []


def test_old_images_that_learn_reads_again_are_recorded_too():
    (old, stored), (new, _) = (dataset(scenes(range(at, at + 8))) for at in (0, 8))
    assert seen(trained(dataset=new, **{"old-dataset": old}), stored) == {*stored.names("train")}


def test_copies_and_relatives_of_training_images_are_seen_but_were_not_learned():
    files = scenes(range(10)) | {"0/patient7_a.png": encoded(noise(0))}
    model = trained(dataset=dataset(files, test_share=0, group_pattern=r"(patient\d)")[0])
    related = {
        "1/re-encoded.jpg": encoded(scene(0), "JPEG"),
        "1/shifted.png": encoded(np.roll(scene(0), 2, 0)),
        "0/resized.png": encoded(Image.fromarray(scene(1)).resize((100, 80))),
        "1/patient7_b.png": encoded(noise(1)),
    }
    _, later = dataset(related | scenes(range(10, 40)), group_pattern=r"(patient\d)")
    assert seen(model, later) == {*related}
    assert not seen(model, later, learned_by)


def test_new_parts_under_a_fixed_camera_are_not_taken_for_seen_ones():
    def parts(numbers):
        return {f"{n % 2}/{n}.png": encoded(scene(0) // 2 + noise(n, 48) // 32) for n in numbers}

    model = trained(dataset=dataset(parts(range(30)), test_share=0)[0])
    assert seen(model, dataset(parts(range(25, 60)))[1]) == {*parts(range(25, 30))}


def released(archive):
    """A model that a release trained on `class_files()`."""
    shutil.unpack_archive(TESTS / archive, filter="data")
    store = Store()
    keys = sorted(store.storage.folders("artifacts/train"))
    models = (model for key in keys for model in store.artifacts.with_key("train", key))
    return next(model for model in models if "model" not in model.manifest.inputs)


def unsplit():
    """The released source's images, under other names and with none set aside."""
    return {name.split("/", 1)[1]: content for name, content in class_files().items()}


@pytest.mark.parametrize("archive", ["released/store.tar.xz", "formats/format-2.tar.xz"])
def test_a_released_model_is_known_by_its_dataset(archive):
    model = released(archive)
    learned = {name for name in unsplit() if int(name[-7:-4]) < 20}
    for size in (*digest_sizes(model), 24):
        artifact, stored = dataset(unsplit(), size, test_share=0.5)
        assert seen(model, stored) == learned
    child = trained(model=model, dataset=artifact)
    shutil.rmtree("resladder-store/artifacts/dataset")
    assert seen(child, stored) == learned | {*stored.names("train")}
    assert doubts(child) == []


def test_without_its_dataset_the_first_drawn_test_split_counts_as_seen():
    model = released("formats/format-2.tar.xz")
    shutil.rmtree("resladder-store/artifacts/dataset")
    artifact, stored = dataset(unsplit(), test_share=0.5)
    assert seen(model, stored) == {*stored.names("test")}
    child = trained(model=model, dataset=artifact)
    fresh = {f"ant/new{number}.png": encoded(noise(number)) for number in range(20)}
    assert seen(child, dataset(unsplit() | fresh, test_share=0.5)[1]) == {*unsplit()}
    assert "dataset has been deleted" in doubts(model)[0] == doubts(child)[0]
