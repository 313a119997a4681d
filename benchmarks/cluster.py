"""What a cluster adds to each stage, and how long a fully reused run takes there.

    python benchmarks/cluster.py

Set the cluster and the RESLADDER_* variables up as docs/cluster.md says.
"""

import json
import secrets
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from generated import cost_of

import resladder

CHAIN = {
    "data": "sample:digits",
    "arms": {"ladder": {"rungs": [{"size": 8, "steps": 20}, {"size": 16, "steps": 20}]}},
}


def main() -> None:
    Path("e.yaml").write_text(json.dumps(CHAIN))
    name = f"overhead-{secrets.token_hex(3)}"
    fresh = cost_of("submit", "e.yaml", "--name", name, "--fresh", "--wait")
    records = resladder.read_run(name).state.records.values()
    work = sum(
        record.metrics.get("train_seconds", 0) + record.metrics.get("eval_seconds", 0)
        for record in records
    )
    print(f"a chain of {len(records)} stages: {fresh.seconds:.1f} s")
    print(f"all but training and scoring: {(fresh.seconds - work) / len(records):.1f} s a stage")
    reused = cost_of("submit", "e.yaml", "--name", f"{name}-again", "--wait")
    print(f"the same, fully reused: {reused.seconds:.1f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        main()
