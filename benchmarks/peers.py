"""`resladder train` beside fastai's `fine_tune` and a plain timm loop, in wall time.

    python -m venv peers && peers/bin/pip install fastai timm
    python benchmarks/peers.py SOURCE --python peers/bin/python

SOURCE has train/CLASS/ and test/CLASS/. Every contestant is a whole process, which reads the same
files and scores the test split once. They take turns. Pretrained weights are already downloaded,
but each of our runs starts from an empty store. A peer's rate is tuned beforehand on a fifth of
the training images, by one epoch at half the size, and that time is not counted against it.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from contest import Tally, timed

SIZE = 224
RATES = {"fastai": (1e-3, 2e-3, 4e-3, 8e-3, 1.6e-2), "timm": (5e-5, 1e-4, 2e-4, 4e-4, 8e-4)}


def peer(
    options: argparse.Namespace, name: str, size: int, *settings: object
) -> tuple[float, float]:
    script = Path(__file__).with_name("peer_loops.py")
    seconds, out = timed(options.python, script, name, options.source, options.net, size, *settings)
    return seconds, float(out.split()[-1])


def tuned_rate(options: argparse.Namespace, name: str) -> float:
    scores = {rate: peer(options, name, SIZE // 2, 1, rate, 0, "val")[1] for rate in RATES[name]}
    print(f"{name}: validation top-1 by rate: {scores}", flush=True)
    return max(scores, key=scores.__getitem__)


def ours(options: argparse.Namespace, minutes: float, seed: int, *more: str) -> tuple[float, float]:
    with TemporaryDirectory() as store:
        command = [sys.executable, "-m", "resladder", "train", options.source, "--no-export"]
        seconds, out = timed(
            *command, "--minutes", minutes, "--seed", seed, "--store", store, "--json", *more
        )
    return seconds, json.loads(out)["arms"][0]["top1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--python", required=True, help="The peers' interpreter.")
    parser.add_argument("--net", default="convnext_atto.d2_in1k", help="The peers' backbone.")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, nargs="*", default=[1, 3, 8])
    parser.add_argument("--minutes", type=float, nargs="*", default=[0.5, 1, 2])
    for name in RATES:
        parser.add_argument(f"--{name}-rate", type=float, help="Skip the tuning.")
    options = parser.parse_args()
    rates = {name: getattr(options, f"{name}_rate") or tuned_rate(options, name) for name in RATES}

    tally = Tally()
    for seed in options.seeds:
        for turn in range(max(len(options.epochs), len(options.minutes))):
            for minutes in options.minutes[turn : turn + 1]:
                held = "--net", f"timm:{options.net}"
                tally.note(("ours", f"{minutes:g} min"), ours(options, minutes, seed))
                tally.note(
                    ("ours, one net", f"{minutes:g} min"), ours(options, minutes, seed, *held)
                )
            for epochs in options.epochs[turn : turn + 1]:
                for name, rate in rates.items():
                    result = peer(options, name, SIZE, epochs, rate, seed, "test")
                    tally.note((name, f"{epochs} epoch(s)"), result)

    means = tally.means()
    print("\nMeans. Ours is the quickest of our runs that is at least as accurate.")
    for (name, length), (seconds, top1) in sorted(means.items()):
        line = f"{name}, {length}: {top1:.1%} in {seconds:.0f} s"
        for own in ("ours", "ours, one net") if name in RATES else ():
            times = [
                s for (who, _), (s, reached) in means.items() if who == own and reached >= top1
            ]
            line += f"; {own}: " + (f"{seconds / min(times):.1f}× sooner" if times else "behind")
        print(line)


if __name__ == "__main__":
    main()
