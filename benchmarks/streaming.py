"""A ladder up to 224 px that streams from LMDB, beside the same ladder with resident data.

python benchmarks/streaming.py
"""

import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from generated import cost_of, write_source

import resladder

LADDER = {
    "data": "source",
    "net": {"family": "resnet", "width": 32, "depth": [0, 1, 1], "stride": 7},
    "solver": {"optimizer": "muon", "batch": 64, "restart": False},
    "augmentation": {"flip": True},
    "arms": {"ladder": {"rungs": [{"size": size, "steps": 80} for size in (96, 160, 224)]}},
}


def main() -> None:
    write_source(Path("source"), 6000, 10, side=224)
    Path("e.yaml").write_text(json.dumps(LADDER))
    rates = {}
    for name, memory_mb in (("resident", 4096), ("streamed", 1)):
        cost_of("run", "e.yaml", "--name", name, "--set", f"loop.memory_mb={memory_mb}")
        records = resladder.read_run(name).state.records.values()
        rates[name] = {
            record.stage.name: 1 / record.metrics["train_seconds"]
            for record in records
            if record.stage.kind == "train"
        }
    for stage, resident in rates["resident"].items():
        print(f"{stage}: streams at {rates['streamed'][stage] / resident:.0%} of the resident rate")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        main()
