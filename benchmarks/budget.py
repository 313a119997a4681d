"""Whether `resladder train` keeps to its budget, and in how much memory.

    python benchmarks/budget.py SOURCE... [--minutes 0.5 2]

A time is the whole command's, with its export, from an empty store. Memory is the most that all
of its processes held at once, in samples a quarter of a second apart.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from contest import timed

import resladder


def resident_bytes() -> int:
    """Of this process's descendants. A page that several share counts for each."""
    with suppress(psutil.NoSuchProcess):
        return sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
    return 0


def measure(source: Path, minutes: float) -> None:
    with TemporaryDirectory() as store, ThreadPoolExecutor(1) as pool:
        command = [sys.executable, "-m", "resladder", "train", source, "--minutes", minutes]
        command += ["--name", "timed", "--store", store, "--out", Path(store, "timed.onnx")]
        running, peak = pool.submit(timed, *command), 0
        while wait([running], 0.25).not_done:
            peak = max(peak, resident_bytes())
        seconds, _ = running.result()
        decoding = resladder.read_run("timed", store).state.records["dataset"].seconds
    print(
        f"| `{source.name}` | {60 * minutes:.0f} s | {seconds:.0f} s | {decoding:.0f} s "
        f"| {peak / 1e9:.1f} GB |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[2])
    options = parser.parse_args()
    print("| source | budget | taken | of that, decoding | memory |\n|---|---|---|---|---|")
    for source in options.sources:
        for minutes in options.minutes:
            measure(source, minutes)


if __name__ == "__main__":
    main()
