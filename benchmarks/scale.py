"""Time and memory with many images, classes, stages and runs.

python benchmarks/scale.py
"""

import json
import multiprocessing
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from generated import cost_of, write_source

from resladder.store import Store


def experiment(arms: int, source: Path) -> Path:
    rungs = {f"arm-{n}": {"rungs": [{"size": 8, "steps": n + 1}]} for n in range(arms)}
    path = Path("many.yaml")
    path.write_text(json.dumps({"data": str(source), "net": "net-1", "arms": rungs}))
    return path


def generate(images: int, classes: int) -> Path:
    """In another process, since a child's peak memory would include this one's."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(write_source, (Path(f"source-{images}"), images, classes))


def copy_run(name: str, times: int) -> None:
    runs = Store().runs
    state = runs.state(name)
    for number in range(times):
        runs.create(state.run.replace(name=f"night-{number}"))
        for record in state.records.values():
            runs.write_stage(f"night-{number}", record)


def main() -> None:
    for images in (60_000, 600_000):
        cost = cost_of("dataset", generate(images, 10), "--out", "out")
        stored = sum(file.stat().st_size for file in Path("out").glob("*.lmdb"))
        content = images * 3 * (8**2 + 16**2 + 32**2)
        print(f"dataset of {images:,} images: {cost}, stored at {stored / content:.3f}× its pixels")

    thousand = experiment(4, generate(20_000, 1000))
    print("run with 1,000 classes:", cost_of("run", thousand, "--name", "wide"))
    many = experiment(99, generate(200, 10))
    print("run of 200 stages:", cost_of("run", many, "--store", "other"))
    print("the same, reused:", cost_of("run", many, "--store", "other", "--name", "again"))
    copy_run("wide", 999)
    print("runs, over 1,000 runs of 10 stages:", cost_of("runs"))
    print("history, over the same:", cost_of("history", "many"))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        main()
