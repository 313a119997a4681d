"""`resladder learn` beside training on everything at once, through the commands, in wall time.

    python benchmarks/learn.py --trashnet FOLDER --cifar FOLDER [--seeds 3] [--rows trashnet,add]

Each folder has train/CLASS/ and test/CLASS/. The rows:

trashnet  Three batches of two classes, against `train` on all six in the same total time.
classes   CIFAR in five batches of two classes, against the same.
random    CIFAR in four random batches, against one net that `train --from` takes through them,
          with as long for each as `learn` took. The two share their first run.
add       Adding a class of 50 photographs to the trashnet row's joint model, from which that class
          was removed, against the time that model took to train, less its scoring.

The seed picks the images and the classes' order. A batch's folder and decoded images are deleted
before the next is learned. Every contestant scores each test image once within its time, and the
figures come from a further, untimed `evaluate` on all of them. The defaults use a part of CIFAR
and of the test splits: --cifar-images 5000 --test-images 10000 use all.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

Images = dict[str, list[Path]]
"""By split. An image's class is its folder's name."""
Figures = Iterator[tuple[str, float]]
ADDED_PHOTOGRAPHS = 50


@dataclass
class Bench:
    options: argparse.Namespace
    seed: int
    folder: Path

    def command(self, *arguments: object) -> tuple[float, dict[str, Any]]:
        started = time.perf_counter()
        whole = [sys.executable, "-m", "resladder", *map(str, arguments), "--json"]
        whole += ["--store", str(self.folder / "store")]
        done = subprocess.run(whole, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return time.perf_counter() - started, json.loads(done.stdout)

    def source(self, images: Images) -> Path:
        """A folder of links, in place of the last one and of its decoded images."""
        source = self.folder / "source"
        for old in (source, self.folder / "store/artifacts/dataset"):
            shutil.rmtree(old, ignore_errors=True)
        for split, paths in images.items():
            for path in paths:
                (source / split / path.parent.name).mkdir(parents=True, exist_ok=True)
                (source / split / path.parent.name / path.name).symlink_to(path.resolve())
        return source

    def train(
        self, images: Images, minutes: float, parent: str = ""
    ) -> tuple[float, dict[str, Any]]:
        net = ["--net", self.options.net] if self.options.net else []
        settings = ["--minutes", minutes, "--seed", self.seed, "--no-export"]
        settings += ["--from", parent] if parent else net
        seconds, run = self.command("train", self.source(images), *settings)
        print(f"  train, {seconds:.0f} s: {run['verdict']}", flush=True)
        return seconds, run

    def learn(self, run: str, batches: list[Images]) -> tuple[list[float], str]:
        times = []
        for batch in batches:
            seconds, learned = self.command("learn", run, "--data", self.source(batch))
            times.append(seconds)
            run = learned["name"]
        return times, run

    def top1(self, run: str, images: Images) -> float:
        source = self.source({"test": images["test"]})
        return 100 * float(self.command("evaluate", run, "--data", source)[1]["top1"])

    def sample(self, root: Path, per_class: int | None = None) -> Images:
        shuffled = random.Random(self.seed)

        def some(paths: Iterator[Path], most: int | None) -> list[Path]:
            listed = sorted(paths)
            return shuffled.sample(listed, min(most or len(listed), len(listed)))

        train = [p for own in sorted(root.glob("train/*")) for p in some(own.iterdir(), per_class)]
        shuffled.shuffle(train)
        return {"train": train, "test": some(root.glob("test/*/*"), self.options.test_images)}


def of_classes(images: Images, names: list[str]) -> Images:
    return {split: [p for p in paths if p.parent.name in names] for split, paths in images.items()}


def classes_of(images: Images, seed: int) -> list[str]:
    names = sorted({path.parent.name for path in images["train"]})
    return random.Random(seed).sample(names, len(names))


def by_classes(bench: Bench, row: str, images: Images, *, adds: bool = False) -> Figures:
    names = classes_of(images, bench.seed)
    first, *later = (of_classes(images, names[at : at + 2]) for at in range(0, len(names), 2))
    seconds, run = bench.train(first, bench.options.minutes)
    times, learned = bench.learn(run["name"], later)
    yield f"{row}: learn, top-1", bench.top1(learned, images)
    yield f"{row}: learn, seconds", (total := seconds + sum(times))
    seconds, joint = bench.train(images, total / 60)
    yield f"{row}: train on all, top-1", 100 * joint["arms"][0]["top1"]
    yield f"{row}: train on all, seconds", seconds
    if adds:
        without = bench.command("learn", joint["name"], "--remove", names[-1])[1]["name"]
        photographs = {"train": of_classes(images, names[-1:])["train"][:ADDED_PHOTOGRAPHS]}
        (adding,), _ = bench.learn(without, [photographs])
        yield "add: seconds", adding
        yield "add: share of training anew", adding / (seconds - joint["arms"][0]["eval_seconds"])


def at_random(bench: Bench, images: Images) -> Figures:
    first, *later = ({split: paths[at::4] for split, paths in images.items()} for at in range(4))
    rival = bench.train(first, bench.options.minutes)[1]["name"]
    times, learned = bench.learn(rival, later)
    yield "random: learn, top-1", bench.top1(learned, images)
    for batch, seconds in zip(later, times, strict=True):
        rival = bench.train(batch, seconds / 60, rival)[1]["name"]
    yield "random: one net retrained on each, top-1", bench.top1(rival, images)


def measure(bench: Bench, rows: set[str]) -> Figures:
    options = bench.options
    if rows & {"trashnet", "add"}:
        images = bench.sample(options.trashnet, options.trashnet_images)
        yield from by_classes(bench, "trashnet", images, adds="add" in rows)
    if "classes" in rows:
        yield from by_classes(bench, "classes", bench.sample(options.cifar, options.cifar_images))
    if "random" in rows:
        yield from at_random(bench, bench.sample(options.cifar, options.cifar_images))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--trashnet", type=Path)
    parser.add_argument("--cifar", type=Path)
    parser.add_argument("--rows", default="trashnet,add,classes,random")
    parser.add_argument("--seeds", type=int, default=1, help="how many")
    parser.add_argument("--minutes", type=float, default=1, help="for the first batch")
    parser.add_argument("--net", help="for every contestant; the default is train's own choice")
    parser.add_argument("--cifar-images", type=int, default=120, help="a class, to train on")
    parser.add_argument("--trashnet-images", type=int, help="a class; the default is all")
    parser.add_argument("--test-images", type=int, default=500, help="in all")
    options = parser.parse_args()
    rows = set(options.rows.split(","))
    needs = dict.fromkeys(("trashnet", "add"), options.trashnet)
    needs |= dict.fromkeys(("classes", "random"), options.cifar)
    if lacking := sorted(row for row in rows if not needs.get(row)):
        parser.error(f"{lacking}: not a row, or its --trashnet or --cifar is not given")

    figures = defaultdict(list)
    for seed in range(options.seeds):
        with TemporaryDirectory() as folder:
            for name, value in measure(Bench(options, seed, Path(folder)), rows):
                print(f"seed {seed}, {name}: {value:.2f}", flush=True)
                figures[name].append(value)
    print()
    for name, values in figures.items():
        print(f"{name}: {fmean(values):.2f}" + (f" ± {stdev(values):.2f}" if values[1:] else ""))


if __name__ == "__main__":
    main()
