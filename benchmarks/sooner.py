"""How much sooner `resladder train` reaches the timm loop's ten-minute accuracy, on each set.

    python benchmarks/sooner.py benchmarks/suite-results.jsonl

It reads the results that `suite.py` kept. Our time is that of the shortest budget from which every
longer one reaches that accuracy too. Nothing is interpolated between budgets. If the loop did
better with a shorter budget, that figure is the one to reach.
"""

import sys
from itertools import takewhile
from statistics import geometric_mean

from contest import Tally


def main(results: str) -> None:
    tally, ratios = Tally.read(results), []
    print("| set | the loop in ten minutes | `train` reaches it with | sooner |\n|---|---|---|---|")
    for (name, *route), (seconds, _) in sorted(tally.means().items()):
        if route != ["10 min", "timm"]:
            continue
        target = max(figure for taken, figure in tally.curve(name, "timm") if taken <= seconds)
        ours = reversed(tally.curve(name, "ours"))
        reaching = [*takewhile(lambda run, target=target: run[1] >= target - 1e-6, ours)]
        if not reaching:
            print(f"| `{name}` | {target:.1%} | none of its budgets | |")
            continue
        taken, figure = reaching[-1]
        ratios.append(seconds / taken)
        print(f"| `{name}` | {target:.1%} | {figure:.1%} in {taken:.0f} s | {ratios[-1]:.1f}× |")
    print(f"\nThe geometric mean of these {len(ratios)} is {geometric_mean(ratios):.1f}×.")


if __name__ == "__main__":
    main(*sys.argv[1:])
