"""The demo's ladder on two cores, alone and beside three busy processes.

    python benchmarks/busy.py
    python benchmarks/busy.py --try GOMP_SPINCOUNT=3000 --try OMP_WAIT_POLICY=PASSIVE

Each setting has a process of its own, since libgomp reads it when torch loads. They take turns,
and the median of the rounds counts. The first is libgomp's default, which the others are held
against. It needs Linux, and a machine that is otherwise idle.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from uuid import uuid4

CORES, RIVALS = 2, 3
LIBGOMP = "GOMP_SPINCOUNT=300000"
OURS = "resladder's"


def apply(setting: str) -> None:
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        os.environ.pop(name, None)
    os.environ["OMP_NUM_THREADS"] = str(CORES)
    if setting != OURS:
        os.environ.update(pair.split("=") for pair in setting.split(","))


def ladder_seconds(length: float, store: str) -> float:
    import resladder  # Only once the setting is in place.

    demo = resladder.load_experiment("demo", length=length)
    ladder = demo.replace(arms={"ladder": demo.arms["ladder"]})
    results = resladder.run(ladder, uuid4().hex, store=store, fresh=True)
    return results.arms["ladder"].train_seconds


@contextmanager
def busy_processes(number: int) -> Iterator[None]:
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(number)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def median_seconds(
    pools: dict[str, ProcessPoolExecutor], work: Callable[[], float], rounds: int
) -> dict[str, float]:
    timings: dict[str, list[float]] = {setting: [] for setting in pools}
    for _ in range(rounds):
        for setting, pool in pools.items():
            timings[setting].append(pool.submit(work).result())
    return {setting: statistics.median(seconds) for setting, seconds in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--try", dest="tried", action="append", default=[], metavar="NAME=VALUE,…")
    parser.add_argument("--length", type=float, default=0.25, help="the share of the ladder to run")
    parser.add_argument("--idle-rounds", type=int, default=7)
    parser.add_argument("--busy-rounds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    spawn = multiprocessing.get_context("spawn")
    pools = {
        setting: ProcessPoolExecutor(1, spawn, initializer=apply, initargs=(setting,))
        for setting in (LIBGOMP, OURS, *options.tried)
    }
    with TemporaryDirectory() as store:
        work = partial(ladder_seconds, options.length, store)
        median_seconds(pools, work, 1)  # This round pays for the imports and the dataset.
        idle = median_seconds(pools, work, options.idle_rounds)
        with busy_processes(RIVALS):
            busy = median_seconds(pools, work, options.busy_rounds)

    print(f"Against {idle[LIBGOMP]:.2f} s with libgomp's default on idle cores:")
    for setting in pools:
        print(
            f"{setting}: idle {idle[setting] / idle[LIBGOMP]:.2f}×, "
            f"busy {busy[setting] / idle[LIBGOMP]:.2f}×"
        )


if __name__ == "__main__":
    main()
