"""`resladder train` beside fastai, AutoGluon, a timm loop and a linear probe, at equal wall time.

    python -m venv peers && peers/bin/pip install fastai autogluon.multimodal
    python benchmarks/suite.py SET... --python peers/bin/python [--minutes 2 10] [--seeds 0 1 2]

A SET has train/CLASS/ and test/CLASS/, or a labels.csv of path, labels and split. Its figure is
top-1, or else mean average precision. Every contestant is a whole process, which reads the same
files and scores the test split once. They take turns. Pretrained weights are already downloaded,
but each of our runs starts from an empty store. `one size` is our command held to the size that it
ended in, which gives the ladder's own share. Each result is added to `--results FILE`, which
`suite_plot.py` draws.

A peer's settings are tuned for each set and budget, one after another, on a fifth of the training
images. That time is not counted against it, and `--tuned FILE` keeps the outcome.
"""

import argparse
import json
import sys
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from contest import Result, Tally, timed

import resladder

CONVNEXT, DINO = "convnext_atto.d2_in1k", "vit_small_patch14_dinov2.lvd142m"
SIZES = (32, 64, 96, 128, 224, 320)
Grid = dict[str, tuple[Any, ...]]
TUNING: Grid = {"net": (CONVNEXT,), "size": SIZES, "rate": (4e-4, 1e-4, 1e-3), "flip": (1, 0)}
GRIDS: dict[str, Grid] = {
    "timm": TUNING,
    "fastai": TUNING | {"rate": (4e-3, 1e-3, 1.6e-2)},
    "autogluon": TUNING,
    "probe": {"net": (DINO, CONVNEXT), "size": (112, 168, 224, 322)},
}
"""Tuning starts from the first value of each setting. The probe tunes its own penalty."""


def peer(python: str, name: str, source: Path, seconds: float, **settings: Any) -> Result:
    words = (f"--{key}={value}" for key, value in settings.items())
    taken, out = timed(
        python, Path(__file__).with_name("peer_loops.py"), name, source, seconds, *words
    )
    return taken, float(out.split()[-1])


def tuned(python: str, name: str, source: Path, seconds: float, precision: str) -> dict[str, Any]:
    best, scores = {key: values[0] for key, values in GRIDS[name].items()}, dict[str, float]()
    run = partial(peer, python, name, source, seconds, split="val", precision=precision)

    def score(settings: dict[str, Any]) -> float:
        if (key := json.dumps(settings)) not in scores:
            scores[key] = run(**settings)[1]
            print(f"{source.name}, {name}, {key}: {scores[key]:.1%} on validation", flush=True)
        return scores[key]

    for key, values in GRIDS[name].items():
        best = max((best | {key: value} for value in values), key=score) if values[1:] else best
    return best


def ours(source: Path, minutes: float, seed: int, *more: object) -> tuple[Result, list[str]]:
    """Also gives the options that hold a run to this one's size."""
    with TemporaryDirectory() as store:
        command = [sys.executable, "-m", "resladder", "train", source, "--no-export", "--json"]
        command += ["--name", "ours"]
        seconds, out = timed(
            *command, "--minutes", minutes, "--seed", seed, "--store", store, *more
        )
        figure = on_every_test_image(resladder.read_run("ours", store), source)
    shown = json.loads(out)
    done = [stage for stage in shown["stages"] if stage["status"] == "done"]
    tried = [each for stage in done for each in stage["metrics"].get("tried", ())]
    chosen = [each for each in tried if each["chosen"]][-1]
    print(shown["verdict"], *(f"{s['name']} {s['seconds']:.0f} s" for s in done), sep="; ")
    print(
        *(f"{t['net']} at {t['view']}: {t['score']:.1%}, {t['images']:,}" for t in tried), sep="; "
    )
    held = "climbs=false", f"resolutions=[{chosen['size']}]"
    return (seconds, figure), [f"--set=arms.model.search.{setting}" for setting in held]


def on_every_test_image(results: resladder.Results, source: Path) -> float:
    """As the peers are scored. Our own figure leaves out the relatives of training images."""
    (arm,) = results.arms.values()
    if not arm.left_out:
        return arm.mean_average_precision or arm.measured_top1
    model = results.model_artifact()
    saved = {"test-scores.npy", "rounded-scores.npy"} & model.manifest.files.keys()
    if saved and not arm.mean_average_precision:
        dataset = results.store.artifacts.open(results.state.records["dataset"].artifact)
        scores, labels = model.read(saved.pop()), dataset.read("test-labels.npy")
        return float(np.mean(np.load(BytesIO(scores)).argmax(1) == np.load(BytesIO(labels))))
    figures = resladder.load_model(results).evaluate(source)["with_training_images"]
    return figures.get("mean_average_precision") or figures["top1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--python", default=sys.executable, help="The peers' interpreter.")
    parser.add_argument("--routes", nargs="*", default=["ours", "one size", *GRIDS])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, nargs="*", default=[2])
    parser.add_argument("--tuned", type=Path, default=Path("tuned.json"))
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    options, tally = parser.parse_args(), Tally()

    def note(route: str, result: Result) -> None:
        tally.note((*place, route), result)
        row = {"set": source.name, "minutes": minutes, "route": route, "seed": seed}
        with options.results.open("a") as file:
            print(json.dumps(row | {"seconds": result[0], "figure": result[1]}), file=file)

    known = json.loads(options.tuned.read_text()) if options.tuned.exists() else {}
    turns = [(s, m, seed) for s in options.sets for m in options.minutes for seed in options.seeds]
    for source, minutes, seed in turns:
        place = source.name, f"{minutes:g} min"
        for file in filter(Path.is_file, source.rglob("*")):
            file.read_bytes()  # Or the first contestant alone would wait for the disk.
        if "ours" in options.routes:
            run = partial(ours, source, minutes, seed, f"--set=loop.precision={options.precision}")
            result, held = run()
            note("ours", result)
            if "one size" in options.routes:
                note("one size", run(*held)[0])
        for name in (name for name in GRIDS if name in options.routes):
            if name == "autogluon" and (source / "labels.csv").exists():
                continue  # It gives one class an image.
            if (key := ", ".join((*place, name))) not in known:
                known[key] = tuned(options.python, name, source, 60 * minutes, options.precision)
                options.tuned.write_text(json.dumps(known, indent=1))
            settings = known[key] | {"seed": seed, "precision": options.precision}
            note(name, peer(options.python, name, source, 60 * minutes, **settings))
    tally.show("set", "budget", "route")


if __name__ == "__main__":
    main()
