"""Whether the figure that `resladder train` states is the one that new images give.

    python benchmarks/honesty.py SET... [--minutes 2] [--seeds 3] [--pattern REGEX]

Each SET holds train/ and test/. A model is trained on train/ alone, so it draws its own test split
and states what to expect. It is then scored on test/, which it has never read.
"""

import argparse
from pathlib import Path
from statistics import fmean

import resladder
from resladder.scratch import scratch_folder


def measure(folder: Path, seed: int, options: argparse.Namespace) -> tuple[float, bool]:
    """Print one run. Gives the stated figure's excess, and whether its interval holds the truth."""
    settings: dict[str, object] = {"data.split_seed": seed}
    if options.pattern is not None:
        settings["data.group_pattern"] = options.pattern
    with scratch_folder() as store:
        results = resladder.train(
            folder / "train",
            options.minutes,
            net=options.net,
            seed=seed,
            settings=settings,
            store=store,
        )
        (arm,) = results.arms.values()
        true = resladder.load_model(results).evaluate(folder / "test")
        groups = results.state.records["dataset"].metrics["groups"]["count"]
    (low, high), truth = arm.top1_interval, true["top1"]
    print(
        f"| {folder.name} | {seed} | {groups:,} | {arm.top1:.1%} | {low:.1%} to {high:.1%} "
        f"| {arm.basis} | {truth:.1%} | {true['images']:,} |",
        flush=True,
    )
    return arm.top1 - truth, low <= truth <= high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pattern", help="data.group_pattern")
    parser.add_argument("--net", help="Fix the net, which `train` would otherwise choose")
    options = parser.parse_args()
    print("| set | seed | groups | stated | interval | basis | true | test images |")
    print("|---|---|---|---|---|---|---|---|")
    measured = {
        folder: [measure(folder, seed, options) for seed in range(options.seeds)]
        for folder in options.sets
    }
    for folder, runs in measured.items():
        excesses, held = zip(*runs, strict=True)
        print(
            f"{folder.name}: the stated figure is {100 * fmean(excesses):+.1f} points from the "
            f"true one, and its interval holds that in {sum(held)} of {len(held)} runs"
        )


if __name__ == "__main__":
    main()
