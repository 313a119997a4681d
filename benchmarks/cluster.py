"""What a cluster adds to each stage, to a run that has nothing to do, and to a whole `train`.

    python benchmarks/cluster.py [ENGINE]

Set the cluster and the RESLADDER_* variables up as docs/cluster.md says.
"""

import json
import secrets
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from generated import cost_of

import resladder

PODS = {"all": {"cpu": "200m", "memory": "2Gi"}}
CHAIN = {
    "data": "sample:digits",
    "arms": {"ladder": {"rungs": [{"size": 8, "steps": 20}, {"size": 16, "steps": 20}]}},
    "cluster": {"pods": PODS},
}
TRAIN = ["train", "sample:digits", "--minutes", "0.5", "--no-export"]


def measure(title: str, engine: str, *command: str) -> None:
    """The run's seconds are from its record's creation to its last stage's end."""
    name = f"overhead-{secrets.token_hex(3)}"
    cost = cost_of(*command, "--engine", engine, "--name", name, "--wait")
    state = resladder.read_run(name).state
    records = state.records.values()
    seconds = (max(record.updated for record in records) - state.run.created).total_seconds()
    waited, ran = state.waited_seconds or 0, sum(record.status == "done" for record in records)
    print(
        f"{title}: {cost.seconds:.0f} s for the command and {seconds:.0f} s for the run, "
        f"in which {ran} of {len(records)} stages ran. It waited {waited:.0f} s for pods"
        + (f", {waited / ran:.1f} s a stage that ran" if ran else "")
    )


def main(engine: str = "kubernetes") -> None:
    Path("e.yaml").write_text(json.dumps(CHAIN))
    measure("a ladder", engine, "submit", "e.yaml", "--fresh")
    measure("the same, reused", engine, "submit", "e.yaml")
    measure("train", engine, *TRAIN, "--set", f"cluster.pods={json.dumps(PODS)}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        main(*sys.argv[1:])
