"""SIGKILL at seeded moments in every kind of stage. The next run must end as a calm one does.

    python benchmarks/kills.py [KILLS]

Each trial is a fork of this process, so torch is imported once.
"""

import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from generated import write_source

import resladder
from resladder.store.records import StageRecord

INTERVAL = 10
KINDS = ("dataset", "train", "upscale", "evaluate", "learn", "report")
RUNGS = [{"size": 8, "steps": 60}, {"size": 16, "steps": 30}]
EXPERIMENT = {
    "data": "source",
    "net": {"family": "resnet", "width": 8, "depth": [0, 1], "stride": 1},
    "solver": {"optimizer": "muon", "batch": 16, "restart": False},
    "augmentation": {"flip": True, "shift": 0.1},
    "loop": {"checkpoint_every": INTERVAL},
    "arms": {
        "ladder": {"rungs": RUNGS},
        "ensemble": {"rungs": RUNGS[:1], "learner": {"members": 1, "vote": "paper"}},
    },
}
FORK = multiprocessing.get_context("fork")


def run(store: str) -> None:
    """Notes the stage that it is in, and the last step that it took."""

    def observe(record: StageRecord) -> None:
        if record.status == "running":
            with Path(store + ".log").open("a") as log:
                print(record.stage.name, record.message, file=log)

    os.setpgrp()
    import_module("resladder.stages.train")._PROGRESS_SECONDS = 0
    experiment = resladder.Experiment.model_validate(EXPERIMENT)
    resladder.run(experiment, "run", store=store, observe=observe)


def finish(store: str) -> resladder.Results:
    process = FORK.Process(target=run, args=(store,))
    process.start()
    process.join()
    return resladder.read_run("run", store)


def kill(store: str, stage: str, delay: float) -> list[str]:
    """Gives the words of the last line that the process noted."""
    log = Path(store + ".log")
    log.touch()
    process = FORK.Process(target=run, args=(store,))
    process.start()
    while f"{stage} " not in log.read_text():
        time.sleep(0.001)
    time.sleep(delay)
    os.killpg(process.pid, signal.SIGKILL)
    process.join()
    return log.read_text().splitlines()[-1].split()


def weights(results: resladder.Results) -> list[bytes]:
    return [results.model_artifact(arm).read("model.safetensors") for arm in EXPERIMENT["arms"]]


def main(kills: int) -> None:
    torch.set_num_threads(1)
    for kind in KINDS:
        import_module(f"resladder.stages.{kind}")
    write_source(Path("source"), 40, 2, side=16)
    calm = finish("calm")
    chance, hit, wrong, most_repeated = random.Random(0), Counter[str](), 0, 0
    for trial in range(kills):
        kind = KINDS[trial % len(KINDS)]
        aim = chance.choice([r for r in calm.state.records.values() if r.stage.kind == kind])
        store = f"store-{trial}"
        stage, *progress = kill(store, aim.stage.name, chance.uniform(0, aim.seconds or 0))
        hit[stage.partition("-")[0]] += 1
        results = finish(store)
        wrong += results.status != "succeeded" or weights(results) != weights(calm)
        record = results.state.records[stage]
        if progress[:1] == ["step"] and int(progress[1]) < int(progress[3].rstrip(",")):
            most_repeated = max(most_repeated, int(progress[1]) - record.metrics["resumed_at_step"])
    print(f"{kills} kills: {dict(hit)}")
    print(f"{wrong} next run(s) failed or ended with other weights")
    print(f"at most {most_repeated} steps were repeated, with a checkpoint every {INTERVAL}")
    sys.exit(wrong > 0 or most_repeated > INTERVAL)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
