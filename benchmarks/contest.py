"""Timing whole processes, and keeping each route's seconds and top-1."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Self

Route = tuple[str, ...]
Result = tuple[float, float]


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


class Tally:
    def __init__(self) -> None:
        self._runs: dict[Route, list[Result]] = defaultdict(list)

    @classmethod
    def read(cls, results: str) -> Self:
        """From the file that `suite.py` keeps, by set, budget and route."""
        tally = cls()
        for row in map(json.loads, Path(results).read_text().splitlines()):
            place = row["set"], f"{row['minutes']:g} min", row["route"]
            tally._runs[place].append((row["seconds"], row["figure"]))
        return tally

    def note(self, route: Route, result: Result) -> None:
        self._runs[route].append(result)
        print(f"{', '.join(route)}: {result[1]:.1%} in {result[0]:.0f} s", flush=True)

    def means(self) -> dict[Route, tuple[float, ...]]:
        return {
            route: tuple(map(fmean, zip(*each, strict=True))) for route, each in self._runs.items()
        }

    def curve(self, name: str, route: str) -> list[tuple[float, ...]]:
        """A route's mean seconds and figure at each budget on one set, the quickest first."""
        return sorted(mean for key, mean in self.means().items() if key[::2] == (name, route))

    def show(self, *headings: str) -> None:
        """Print the means as a table, with a heading for each part of a route."""
        print(f"\n| {' | '.join(headings)} | figure | seconds |\n|{'---|' * (len(headings) + 2)}")
        for route, (seconds, figure) in self.means().items():
            print(f"| {' | '.join(route)} | {figure:.1%} | {seconds:.0f} |")
