"""A ladder beside timm's progressive schedule, in wall time.

    python benchmarks/progressive.py SOURCE TRAIN_PY

SOURCE has train/CLASS/ and val/CLASS/, as Imagenette does, and val/ is the test set. TRAIN_PY is
the script at the root of timm's repository. Both train the photos recipe's net on all of train/,
from 64 to 160 px. Crops keep the same least area at 160 px, and ours are gentler below that. Each
is a whole process, which decodes the files and scores the test set once, and they take turns.
timm's optimiser and rate are tuned beforehand, by short runs that are scored on a tenth of the
training images. That time is not counted against it.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from contest import Tally, timed

import resladder

SIZES = (64, 96, 128, 160)
SOLVERS = ("adamw:3e-3", "adamw:1e-2", "muon:3e-3", "muon:1e-2", "muon:3e-2", "muon:1e-1")
TUNING_EPOCHS = 3
RUNG = {"size": SIZES[-1], "epochs": 18, "ramp": {"start": SIZES[0], "until": 0.9}}


def peer(
    script: Path, source: Path, solver: str, sizes: tuple[int, ...], epochs: int, seed: int
) -> tuple[float, float]:
    recipe = resladder.load_experiment("photos", data=source)
    optimiser, rate = solver.split(":")
    with TemporaryDirectory() as output:
        seconds, out = timed(
            *(sys.executable, Path(__file__).with_name("timm_script.py"), script),
            *("--data-dir", source, "--val-split", "val", "--output", output, "--seed", seed),
            *("--model", "photos", "--num-classes", len(list(source.glob("train/*/")))),
            *("--device", "cpu", "--channels-last", "--workers", 0, "--batch-size", 64),
            *("--train-size-schedule", "progressive", "--train-img-sizes", *sizes),
            *("--img-size", sizes[-1], "--crop-pct", 1),
            *("--scale", recipe.augmentation.crop, 1, "--color-jitter", 0),
            *("--opt", optimiser, "--lr", rate, "--weight-decay", 0.05),
            *("--epochs", epochs, "--val-interval", epochs),
            *("--warmup-epochs", 1, "--sched-on-updates"),
        )
    (result,) = (
        epoch for epoch in json.loads(out.partition("--result")[2]) if "validation" in epoch
    )
    return seconds, result["validation"]["top1"] / 100


def tuned_solver(script: Path, source: Path, solvers: list[str]) -> str:
    with TemporaryDirectory() as folder:
        for index, file in enumerate(sorted(source.glob("train/*/*"))):
            link = Path(folder, "train" if index % 10 else "val", file.parent.name, file.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
        scores = {}
        for solver in solvers:
            _, scores[solver] = peer(script, Path(folder), solver, SIZES[:2], TUNING_EPOCHS, 0)
            print(f"timm, {solver}: {scores[solver]:.1%} on validation", flush=True)
    return max(scores, key=scores.__getitem__)


def ours(source: Path, length: float, seed: int) -> tuple[float, float]:
    baselines = resladder.load_experiment("photos", data=source).arms.keys() - {"ladder"}
    settings = [f"seeds=[{seed}]", "data.val_share=0", *(f"arms.{arm}=null" for arm in baselines)]
    settings.append(f"arms.ladder.rungs={json.dumps([RUNG])}")
    with TemporaryDirectory() as store:
        seconds, out = timed(
            *(sys.executable, "-m", "resladder", "run", "photos", "--data", source),
            *("--length", length, "--store", store, "--json"),
            *(f"--set={setting}" for setting in settings),
        )
    return seconds, json.loads(out)["arms"][0]["top1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("script", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=10, help="timm's length.")
    parser.add_argument("--lengths", type=float, nargs="+", default=[0.6, 1], help="Ours.")
    parser.add_argument("--solvers", nargs="+", default=SOLVERS, help="One skips the tuning.")
    options = parser.parse_args()
    source, script, solvers = options.source, options.script, options.solvers
    solver = tuned_solver(script, source, solvers) if len(solvers) > 1 else solvers[0]

    tally = Tally()
    for seed in options.seeds:
        tally.note(("timm",), peer(script, source, solver, SIZES, options.epochs, seed))
        for length in options.lengths:
            tally.note(("ours", f"length {length:g}"), ours(source, length, seed))

    means = tally.means()
    print("\nMeans, with timm's time over each route's.")
    for route, (seconds, top1) in means.items():
        ratio = means[("timm",)][0] / seconds
        print(f"{', '.join(route)}: {top1:.1%} in {seconds:.0f} s, {ratio:.1f}×")


if __name__ == "__main__":
    main()
