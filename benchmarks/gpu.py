"""Every check that needs a GPU, and our step and a ladder timed against a plain loop.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --device cpu    # a smoke test, on far less work

The data is generated, so the ladder's figure says what its steps cost, and nothing about accuracy.
Each part has a process of its own, since a CUDA error spoils all that follows it. Whatever is not
done within eight minutes counts as failed, and any failure gives exit status 1.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from tempfile import TemporaryDirectory

import gpu_checks as checks
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from resladder.experiment.loop import Loop
from resladder.experiment.specs import RungSpec
from resladder.models.family import Growth
from resladder.training.climbing import climb
from resladder.training.device import Device
from resladder.training.loop import fit, timed
from resladder.training.state import State

ALL_SECONDS, PART_SECONDS, ROUNDS = 465, 150, 3
LADDER = {32: 6, 48: 3, 64: 1}
"""Each size's share of the steps, in tenths."""


def resnet_rung(size: int, steps: int, device: Device) -> RungSpec:
    solver = checks.MUON | {"batch": 16 if device.torch.type == "cpu" else 256}
    fields = {"net": checks.RESNET, "solver": solver, "size": size, "steps": steps}
    return RungSpec.model_validate(fields | {"augmentation": {"flip": True}})


def plain_steps(rung: RungSpec, device: Device) -> Iterator[None]:
    """The same net in float32, with a DataLoader, and with SGD where ours pays for Muon."""
    net = checks.new_net(rung).to(device.torch)
    net.use_winograd(enabled=False)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
    held = checks.examples(4096, rung.size, torch.device("cpu"))
    pairs = TensorDataset(held.images.permute(0, 3, 1, 2), held.labels_N)
    is_cuda = device.torch.type == "cuda"
    loader = DataLoader(pairs, rung.solver.batch, shuffle=True, drop_last=True, pin_memory=is_cuda)
    for images, labels in (batch for epoch in cycle([loader]) for batch in epoch):
        optimizer.zero_grad()
        scores = net(images.to(device.torch, non_blocking=True))
        F.cross_entropy(scores, labels.to(device.torch, non_blocking=True)).backward()
        optimizer.step()
        yield


def seconds_of(steps: Iterator[None], count: int, device: Device) -> float:
    with timed(device) as elapsed:
        list(islice(steps, count))
    return elapsed()


def time_step(name: str) -> str:
    device, found = Device.choose(Loop(device=name)), []
    count = 4 if name == "cpu" else 96
    for size in (min(LADDER), max(LADDER)):
        rung = resnet_rung(size, count * (ROUNDS + 1), device)
        state, plain = State(checks.new_net(rung)), plain_steps(rung, device)
        ours = fit(state, rung, checks.examples(4096, size, device.torch), device, seed=0)
        rounds = []
        for _ in range(ROUNDS + 1):
            first, before = state.step, state.seconds
            while next(ours) < first + count:
                pass
            rounds.append((seconds_of(plain, count, device), state.seconds - before))
        theirs, own = map(statistics.median, zip(*rounds[1:], strict=True))
        found.append(
            f"{size} px: plain {1000 * theirs / count:.2f} ms, ours {theirs / own:.2f}× the speed "
            f"with {', '.join(state.fast_paths or ()) or 'no fast path'}"
        )
    return "; ".join(found)


def time_ladder(name: str) -> str:
    """As many steps up a ladder as the plain loop takes at its top size."""
    device = Device.choose(Loop(device=name))
    tenth = 1 if name == "cpu" else 32
    rungs = [resnet_rung(size, share * tenth, device) for size, share in LADDER.items()]
    plain, rounds = plain_steps(rungs[-1], device), []
    seconds_of(plain, 3, device)
    for _ in range(ROUNDS):
        state = State(checks.new_net(rungs[0]))
        for _, state, steps in climb(  # noqa: B007, B020
            state,
            rungs,
            [Growth()] * (len(rungs) - 1),
            untrained=lambda rung: State(checks.new_net(rung)),
            examples=lambda rung: checks.examples(4096, rung.size, device.torch),
            device=device,
            seed=0,
        ):
            list(steps)
        rounds.append((seconds_of(plain, 10 * tenth, device), state.seconds, state.setup_seconds))
    theirs, own, setup = map(statistics.median, zip(*rounds, strict=True))
    return f"plain {theirs:.2f} s, ours {theirs / own:.2f}× the speed, after {setup:.1f} s of setup"


Part = tuple[Callable[..., str], *tuple[str, ...]]
PARTS: dict[str, Part] = {
    "a hidden GPU": (checks.a_hidden_gpu_is_refused,),
    "against the CPU": (checks.agrees_with_cpu,),
    **{case: (checks.paths_agree, case, "bfloat16", "cuda_graph") for case in checks.CASES},
    "blocking copies": (checks.never_waits,),
    "a net that waits": (checks.survives_a_net_that_cannot_be_captured,),
    "Levenberg–Marquardt": (checks.levenberg_trains,),
    "a whole run": (checks.a_run_resumes,),
    "two processes": (checks.two_processes_match_one,),
    "step": (time_step,),
    "ladder": (time_ladder,),
    "compilation": (checks.paths_agree, "resnet, Muon", "compile", "cuda_graph"),
}


def run_part(title: str, device: str, folder: str) -> None:
    os.chdir(folder)
    os.environ["RESLADDER_STORE"] = "store"
    function, *arguments = PARTS[title]
    try:
        print(f"ok       {title}: {function(device, *arguments)}", flush=True)
    except checks.SkippedError as reason:
        print(f"skipped  {title}: {reason}", flush=True)
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def main() -> None:
    deadline = time.monotonic() + ALL_SECONDS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, mps or cpu")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone")
    options = parser.parse_args()
    try:
        print(f"{Device.choose(Loop(device=options.device)).describe()}; torch {torch.__version__}")
    except ValueError as error:
        parser.error(str(error))

    # The server imports torch once and never touches CUDA, so each part starts at once.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch", "torch._dynamo"])
    failed = []
    for title in options.only or PARTS:
        with TemporaryDirectory() as folder:
            part = processes.Process(target=run_part, args=(title, options.device, folder))
            part.start()
            part.join(max(0, min(PART_SECONDS, deadline - time.monotonic())))
            if part.exitcode != 0:
                print(
                    f"FAILED   {title}" + (": out of time" if part.is_alive() else ""), flush=True
                )
                failed.append(title)
            part.kill()
            part.join()
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
