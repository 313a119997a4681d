"""The head's memory and time on very many feature rows.

    python benchmarks/head.py [--rows 1000000] [--classes 1000] [--width 256]

The rows are Gaussian clusters, written as eight shards' tables. They are fitted in a process of
their own, whose peak memory is reported.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from resladder.heads.features import Features
from resladder.heads.fitting import apply_head, fit_head
from resladder.tasks.single_label import SingleLabel

SHARDS, SCORED, NOISE = 8, 5000, 3.0


def clusters(numbers_N: torch.Tensor, classes: int, width: int) -> Features:
    centres_KD = torch.randn(classes, width, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(1 + int(numbers_N[0]))
    labels_N = numbers_N % classes
    noise_ND = NOISE * torch.randn(len(labels_N), width, generator=generator)
    values = [centres_KD[labels_N] + noise_ND]
    return Features.of(values, identity=numbers_N, label=labels_N, group=numbers_N)


def fit(tables: list[Path], rows: int, classes: int, width: int) -> str:
    started, task = time.perf_counter(), SingleLabel(classes)
    fitted = fit_head(Features.join([Features.open(table) for table in tables]), task)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    test = clusters(torch.arange(rows, rows + SCORED), classes, width)
    return (
        f"{rows:,} rows of {width}, {classes:,} classes: {seconds:.0f} s, "
        f"{peak.ru_maxrss / 2**20:.2f} GiB at most. Cross-validated {fitted.score:.1%}, "
        f"and {task.score(apply_head(fitted.head, test), test.labels_N):.1%} on new rows"
    )


def main(rows: int, classes: int, width: int) -> None:
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        tables = [Path(folder, f"{shard}.npy") for shard in range(SHARDS)]
        for table, numbers_N in zip(tables, torch.arange(rows).chunk(SHARDS), strict=True):
            clusters(numbers_N, classes, width).save(table)
        print(pool.submit(fit, tables, rows, classes, width).result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=256)
    main(**vars(parser.parse_args()))
