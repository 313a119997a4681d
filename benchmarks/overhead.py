"""The time that a run spends around its training steps, as a share of those steps.

    python benchmarks/overhead.py SOURCE [RECIPE]

Decoding is shown apart, since later runs reuse it. So is timing, which only a comparison needs.
"""

import sys
import time
from collections import Counter
from tempfile import TemporaryDirectory

import resladder


def main(source: str, recipe: str = "resnet") -> None:
    experiment = resladder.load_experiment(recipe, data=source)
    with TemporaryDirectory() as store:
        started = time.perf_counter()
        records = resladder.run(experiment, store=store).state.records.values()
        wall = time.perf_counter() - started
    spent: Counter[str] = Counter()
    for record in records:
        kind, seconds = record.stage.kind, record.seconds or 0
        if kind == "train":
            steps, scoring = record.metrics["train_seconds"], record.metrics["eval_seconds"]
            rest = seconds - steps - scoring
            spent.update({"steps": steps, "scoring": scoring, "loading and saving": rest})
        else:
            spent[kind] += seconds
    spent["between stages"] = wall - sum(spent.values())
    steps, decoding, timing = (spent.pop(name, 0) for name in ("steps", "dataset", "timing"))
    print(f"steps: {steps:.1f} s; decoding: {decoding:.1f} s; timing: {timing:.1f} s")
    for name, seconds in [*spent.most_common(), ("all around the steps", sum(spent.values()))]:
        print(f"{name}: {seconds:.1f} s, {seconds / steps:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
