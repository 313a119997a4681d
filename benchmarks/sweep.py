"""A sweep up a ladder, against the same search at full size.

    python benchmarks/sweep.py SOURCE [--trials N] [--seeds N] [--images N]

Each search has the same net, space, number of trials and sampler seed, and chooses on validation.
Only its winner is scored on the test split. The searches take turns, a group of trials at a time.
There are two at full size: one whose trials see about as many pixels as a whole ladder does, and
one whose trials have as many epochs. Neither stops a trial early. Each is also shown cut off at
the ladder's training time, which is what a user with that much compute would have got.
"""

import argparse
from collections import defaultdict
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import resladder
from resladder import sweeping
from resladder.experiment.sweep import Sweep
from resladder.runs.sweep import SweepResults
from resladder.runs.sweep.trials import trial_experiment

GROUP = 9
SPACE = {
    "solver.muon_rate": "log:0.003..1",
    "solver.rate": "log:0.003..3",
    "solver.weight_decay": "log:1e-5..1e-2",
    "augmentation.shift": "0..0.25",
}
RUNGS = {
    "ladder": [{"size": 32, "epochs": 4}, {"size": 64, "epochs": 3}, {"size": 96, "epochs": 3}],
    "full size, 5 epochs": [{"size": 96, "epochs": 5}],
    "full size, 10 epochs": [{"size": 96, "epochs": 10}],
}


def experiment(rungs: list[dict[str, Any]], source: str, images: int, seed: int) -> Any:
    return resladder.Experiment.model_validate(
        {
            "data": {"source": source, "limit": images, "test_share": 0.2, "val_share": 0.2},
            "seeds": [seed],
            "net": {"family": "resnet", "width": 16, "depth": [0, 1, 1], "stride": 2},
            "solver": {"optimizer": "muon", "batch": 64, "schedule": "linear", "warmup": 0.05}
            # Each rung anneals its rate, so that its score is a fair guide to the next.
            | {"label_smoothing": 0.1, "restart": True},
            "loop": {"test_every": 10**9},
            "arms": {"arm": {"rungs": rungs}},
        }
    )


def figures(results: SweepResults, allowed: float) -> dict[str, float]:
    """Of the best among the first trials that fit into `allowed` seconds of training."""
    store, spent, stage_seconds, within = results.store, {}, {}, []
    for trial in results.record.trials:
        states = (store.runs.state(name) for name in trial.runs)
        used = {r.artifact: r for s in states for r in s.records.values() if r.is_current}
        used = {a: record for a, record in used.items() if "train_seconds" in record.metrics}
        more = spent | {a: record.metrics["train_seconds"] for a, record in used.items()}
        if sum(more.values()) > allowed and any(t.status == "finished" for t in within):
            break
        spent, within = more, [*within, trial]
        stage_seconds |= {address: record.seconds for address, record in used.items()}
    best = max((t for t in within if t.status == "finished"), key=lambda t: t.scores[::-1])
    run = resladder.run(trial_experiment(results.record, best.settings), store=store.uri)
    return {
        "trials": len(within),
        "val": best.scores[-1],
        "test": run.arms["arm"].top1,
        "training": sum(spent.values()),
        "stages": sum(stage_seconds.values()),
    }


def main(source: str, trials: int, seeds: int, images: int, store: str) -> None:
    # Otherwise the first search would pay for importing torch.
    resladder.run(experiment(RUNGS["ladder"], source, 64, 0), store=store)
    rows = defaultdict(list)
    for seed in range(seeds):
        found = {}
        for count in [*range(GROUP, trials, GROUP), trials]:
            search = Sweep(space=SPACE, trials=count, parallel=GROUP, seed=seed)
            for index, (name, rungs) in enumerate(RUNGS.items()):
                planned = experiment(rungs, source, images, seed)
                found[name] = sweeping.sweep(planned, search, f"s{seed}-{index}", store=store)
        for name, results in found.items():
            rows[name].append(figures(results, float("inf")))
            if name != "ladder":
                rows[f"{name}, cut off"].append(figures(results, found["ladder"].train_seconds))

    means = {name: {k: fmean(f[k] for f in each) for k in each[0]} for name, each in rows.items()}
    print(f"{source}, {images:,} training images, {seeds} seed(s). Times are against the ladder's.")
    print(f"{'search':30} trials     val    test  training  whole stages  test by seed")
    for name, mean in means.items():
        ratios = [mean[key] / means["ladder"][key] for key in ("training", "stages")]
        print(
            f"{name:30} {mean['trials']:6.1f} {mean['val']:7.2%} {mean['test']:7.2%} "
            f"{ratios[0]:8.2f}× {ratios[1]:12.2f}×  "
            + " ".join(f"{each['test']:.2%}" for each in rows[name])
        )
    print(f"The ladder's search trained for {means['ladder']['training']:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Photographs, such as Imagenette.")
    parser.add_argument("--trials", type=int, default=18)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--images", type=int, default=2000)
    with TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), store=scratch)
