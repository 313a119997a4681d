"""Groups of related images, from the files of a source to the splits of its dataset."""

import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from PIL import Image
from support.images import class_files, encoded, noise, write
from support.scenes import scene

import resladder
from resladder.data import neighbours, part_writer, workers
from resladder.data.build import build, decode_part, join_parts, listed
from resladder.data.database import StoredDataset
from resladder.data.sources.reading import read_source
from resladder.experiment.data import Data
from resladder.experiment.specs import DatasetSpec


def built(files, sizes=(8,), spec=None, **settings):
    source = files if isinstance(files, str) else write(Path(mkdtemp(dir=".")).resolve(), files)
    spec = DatasetSpec(data=Data(source=str(source), **settings), sizes=sizes, **spec or {})
    out = Path(mkdtemp(dir="."))
    return build(spec, out, Path(mkdtemp(dir=".")), lambda _: None), StoredDataset(out.joinpath)


def places(stored):
    """The split and group of each file, by its name without folders."""
    return {
        name.rpartition("/")[2]: (split, group)
        for split in stored.description.counts
        for name, group in zip(stored.names(split), stored.groups(split).tolist(), strict=True)
    }


def bursts(count):
    """Each scene as it is, copied, re-encoded, resized, shifted, and with a sensor's noise."""
    files = {}
    for number in range(count):
        wide = scene(number, 52)
        pixels, stem = wide[:48, :48], f"{'ab'[number % 2]}/{number}-"
        grain = np.random.default_rng(number).normal(0, 4, pixels.shape)
        files |= {
            f"{stem}0.png": encoded(pixels),
            f"{stem}1.png": encoded(pixels),
            f"{stem}2.jpg": encoded(pixels, "JPEG", quality=70),
            f"{stem}3.png": encoded(Image.fromarray(pixels).resize((35, 35))),
            f"{stem}4.png": encoded(wide[1:49, 2:50]),
            f"{stem}5.png": encoded((pixels + grain).clip(0, 255).astype(np.uint8)),
        }
    return files


def test_a_burst_is_one_group_on_one_side_whatever_sizes_are_stored():
    files = bursts(30)
    metrics, stored = built(files, test_share=0.3, val_share=0.3)
    found = places(stored)
    assert len({(name.split("-")[0], place) for name, place in found.items()}) == 30
    assert {split for split, _ in found.values()} == {"train", "val", "test"}
    assert metrics["groups"]["line"].startswith("30 groups among 180 images, from copies and near")
    assert places(built(files, (16, 40), test_share=0.3, val_share=0.3)[1]) == found
    assert built(files, near_copies=False)[0]["groups"]["count"] == 150


def test_copies_are_found_without_comparing_every_pair(monkeypatch):
    monkeypatch.setattr(neighbours, "_LEAF", 24)
    vectors = np.random.default_rng(0).standard_normal((1000, 8), np.float32)
    assert sum(len(rows) ** 2 for rows in neighbours.neighbourhoods(vectors)) < 1000**2 / 10
    assert built(bursts(30))[0]["groups"]["count"] == 30


def test_a_long_pan_is_one_group():
    wide = np.hstack([scene(99, 48), scene(98, 48)])
    frames = {f"a/pan{at}.png": encoded(wide[:, at : at + 48]) for at in range(40)}
    found = places(built(bursts(8) | frames)[1])
    assert len({place for name, place in found.items() if name.startswith("pan")}) == 1


def test_distinct_images_that_look_alike_stay_apart():
    assert built(class_files(side=32))[0]["groups"]["grouped"] == 0
    digits = built("sample:digits")[0]["groups"]
    assert digits["largest"] < 0.005 * digits["images"]
    assert digits["grouped"] < 0.04 * digits["images"]


def test_parts_under_a_fixed_camera_are_split_and_the_setting_is_named():
    files = {
        f"{label}/{number}.png": encoded(scene(0, 32) // 2 + noise([number, len(label)], 32) // 32)
        for label in ("good", "cracked")
        for number in range(30)
    }
    metrics, _ = built(files)
    assert metrics["groups"]["count"] == 60
    assert "cracked, good are near copies" in metrics["warnings"][0]
    assert "data.near_copies=false" in metrics["warnings"][0]
    assert not built(files, near_copies=False)[0]["warnings"]


def test_bursts_are_found_among_scenes_that_all_look_alike():
    files = {
        f"{n % 2}/{4 * n + frame}.png": encoded(
            scene(0) // 2 + scene(1 + n) // 8 + noise([n, frame], 48) // 64
        )
        for n in range(20)
        for frame in range(4)
    }
    assert built(files)[0]["groups"]["count"] == 20


def test_adding_smaller_copies_moves_no_image():
    files = {f"{n % 2}/{n}.png": encoded(scene(n)) for n in range(30)}
    copies = {f"{n % 2}/{n}.jpg": encoded(scene(n), "JPEG") for n in range(30)}
    before, after = (places(built(each, test_share=0.5)[1]) for each in (files, files | copies))
    assert before.items() < after.items()


def test_stated_groups_are_joined_by_copies_and_a_class_of_one_group_is_named():
    files = {f"a/p{n // 3}_{n}.png": encoded(noise(n)) for n in range(30)}
    files |= {f"b/p10_{n}.png": encoded(noise(n)) for n in range(30, 34)}
    files["a/p1_copy.png"] = files["a/p0_0.png"]
    metrics, stored = built(files, group_pattern=r"(p\d+)_", test_share=0.5)
    found = places(stored)
    assert len({(name.split("_")[0], place) for name, place in found.items()}) == 11
    assert found["p0_1.png"] == found["p1_4.png"]
    assert found["p10_30.png"][0] == "train"
    assert (metrics["groups"]["count"], len(metrics["groups"]["origins"])) == (10, 2)
    assert any("of b are in one group" in w and "group_pattern" in w for w in metrics["warnings"])


def test_file_names_make_groups_only_if_the_images_bear_them_out():
    def frames(name):
        """Tracks that all look alike, each with frames that are a little more alike."""
        return {
            name(track, frame): encoded(
                scene(0, 32) // 2 + scene(1 + track, 32) // 7 + scene([1 + track, frame], 32) // 5
            )
            for track in range(16)
            for frame in range(6)
        }

    tracks = frames(lambda track, frame: f"{track % 2}/t{track}_{frame}.png")
    groups = built(tracks)[0]["groups"]
    assert (groups["count"], groups["origins"]) == (16, ["file names that start alike"])
    misnamed = frames(lambda track, frame: f"{track % 2}/t{frame}_{track}.png")
    assert built(misnamed)[0]["groups"]["count"] == 96
    assert built(tracks, group_pattern="")[0]["groups"]["count"] == 96


def test_files_keep_their_sides_when_others_come_and_they_are_renamed_and_relabelled():
    images = [encoded(noise(number)) for number in range(120)]
    before = places(built({f"{n % 2}/{n}.png": images[n] for n in range(60)}, test_share=0.3)[1])
    grown = {f"class {n % 3}/new{n}.png": image for n, image in enumerate(images)}
    after = places(built(grown, test_share=0.3, fit="crop")[1])
    assert {name: after[f"new{name}"] for name in before} == before


def test_a_relative_in_the_own_test_split_stays_there_and_is_reported(cli):
    files = class_files(train=4, test=2) | {"train/ant/x.png": encoded(scene(0))}
    files["test/ant/y.jpg"] = encoded(scene(0), "JPEG")
    metrics, _ = built(files)
    assert (metrics["train"], metrics["test"], metrics["drawn"]) == (13, 7, [])
    assert "test/ant/y.jpg ~ train/ant/x.png" in metrics["warnings"][0]
    assert "training images, which figures leave out" in cli("inspect", write(Path("s"), files)).out


def test_inspect_and_shards_find_the_same_groups_and_splits(cli):
    source = write(Path("bursts").resolve(), bursts(12))
    metrics, whole = built(str(source))
    inspected = cli("inspect", source, "--json").json
    assert inspected["groups"] == metrics["groups"]
    assert inspected["counts"] == metrics["reading"]["counts"]
    spec = DatasetSpec(data=Data(source=str(source), shards=3), sizes=(8,))
    *shards, out = (Path(mkdtemp(dir=".")) for _ in range(4))
    for number, shard in enumerate(shards):
        decode_part(read_source(spec.data, shard), spec.replace(shard=number), shard, print)
    join_parts(spec, [shard.joinpath for shard in shards], out)
    assert [*places(StoredDataset(out.joinpath)).items()] == [*places(whole).items()]


def test_too_little_time_keeps_fewer_images_of_every_class_and_says_how_many(monkeypatch):
    monkeypatch.setattr(part_writer, "monotonic", itertools.count().__next__)
    monkeypatch.setattr(workers, "cores", lambda: 1)
    files = {f"{n % 60}/{n}.bmp": encoded(noise(n, 4), "BMP") for n in range(900)}
    metrics, stored = built(files, (128,), {"seconds": 0.5}, test_share=0)
    kept = Counter(stored.labels("train").tolist())
    assert len(kept) == 60
    assert 3 <= min(kept.values()) <= max(kept.values()) <= 5
    assert f"keeps {kept.total()} train of the source's 900 images" in metrics["warnings"][0]
    assert built(files, (8,), {"seconds": 1e6}, test_share=0)[0]["train"] == 900


@pytest.mark.parametrize(("listing", "left"), [(0, 14), (2, 10), (60, 7)])
def test_listing_and_storing_come_out_of_the_time_but_leave_some(monkeypatch, listing, left):
    source = write(Path("source").resolve(), class_files("ab", 2))
    spec = DatasetSpec(data=Data(source=str(source)), sizes=(8,), seconds=14)
    monkeypatch.setattr("resladder.data.build.monotonic", iter([0, listing]).__next__)
    assert listed(spec, Path())[1].seconds == left


@pytest.mark.parametrize(("side", "sizes"), [(20, (16, 32)), (52, (16, 48)), (100, (16, 64, 96))])
def test_small_images_are_not_stored_larger_than_they_are(side, sizes):
    files = {f"{n % 2}/{n}.png": encoded(noise(n, 3 * side // 2)[:side]) for n in range(6)}
    assert built(files, (16, 64, 224), {"shrink": True})[1].description.sizes == sizes


@pytest.mark.parametrize(
    ("shape", "most_pixels", "size", "aspect"),
    [((25, 100), 1e9, 96, 4), ((400, 400), 1e9, 400, 1), ((400, 400), 6 * 320**2, 320, 1)],
)
def test_long_or_large_images_keep_their_pixels_if_there_is_room(
    monkeypatch, shape, most_pixels, size, aspect
):
    monkeypatch.setattr("resladder.data.build._MOST_PIXELS", most_pixels)
    files = {f"{n % 2}/{n}.png": encoded(noise(n, shape[1])[: shape[0]]) for n in range(6)}
    described = built(files, (224,), {"shrink": True, "largest": 640})[1].description
    assert (described.sizes, described.aspect) == ((size,), aspect)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "20000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_workers_keep_to_the_cpu_limit_of_a_pod(monkeypatch, files, cores):
    monkeypatch.setattr(workers, "_CGROUP", write(Path("cgroup"), files))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert workers.cores() == cores


def test_a_script_with_no_main_guard_decodes_where_processes_are_spawned(source):
    Path("script.py").write_text(
        "import multiprocessing, os, resladder\n"
        "multiprocessing.set_start_method('spawn')\n"
        "del os.fork\n"
        f"print(resladder.build_dataset({str(source)!r}, [8], 'spawned')['train'])\n"
    )
    ended = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert ended.stdout == "60\n", ended.stderr
    resladder.build_dataset(source, [8], "forked")
    assert Path("spawned/train-8.lmdb").read_bytes() == Path("forked/train-8.lmdb").read_bytes()
