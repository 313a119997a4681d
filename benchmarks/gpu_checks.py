"""The checks that need a GPU, which `gpu.py` runs. Each gives a line to print, or raises."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from generated import COMMAND, write_source
from safetensors.torch import load
from torch import Tensor

import resladder
from resladder.experiment.loop import Loop
from resladder.experiment.specs import RungSpec
from resladder.models.classifier import Blueprint, Classifier, build_classifier
from resladder.tasks.single_label import SingleLabel
from resladder.training import fast_paths
from resladder.training.batches import Examples
from resladder.training.device import Device, FastPath
from resladder.training.loop import fit
from resladder.training.sampling import Sampler
from resladder.training.state import State
from resladder.training.step import Step

CLASSES = 10
THESIS = {"family": "thesis", "convs": [{"filters": 12, "kernel": 2}], "hidden": 64, "dropout": 0}
RESNET = {"family": "resnet", "width": 32, "depth": [0, 1, 2], "stride": 2}
MUON = {"optimizer": "muon", "batch": 32, "rate": 0.2, "schedule": "linear"}
CASES: dict[str, dict[str, Any]] = {
    "thesis net, SGD": {"net": THESIS, "solver": {"batch": 32, "rate": 1e-4}},
    "resnet, Muon": {"net": RESNET, "solver": MUON, "augmentation": {"flip": True, "shift": 0.1}},
    "timm net, AdamW": {
        "net": {"family": "timm", "name": "convnext_atto", "pretrained": False},
        "solver": {"optimizer": "adamw", "batch": 32, "rate": 1e-3, "clip": 1, "accumulate": 2},
        "augmentation": {"crop": 0.5, "mixup": 0.2},
    },
}


class SkippedError(Exception):
    """The machine lacks what a check needs."""


def examples(count: int, size: int, device: torch.device) -> Examples:
    """Noise, with a pattern for each class."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(count) % CLASSES
    patterns = torch.randint(128, (CLASSES, 4, 4, 3), generator=generator, dtype=torch.uint8)
    patterns = patterns.repeat_interleave(size // 4, 1).repeat_interleave(size // 4, 2)
    noise = torch.randint(128, (count, size, size, 3), generator=generator, dtype=torch.uint8)
    return Examples((noise + patterns[labels]).to(device), labels.to(device))


def new_net(rung: RungSpec) -> Classifier:
    torch.manual_seed(0)
    classes = tuple(map(str, range(CLASSES)))
    blueprint = Blueprint(net=rung.net, size=rung.size, channels=3, classes=classes)
    return build_classifier(blueprint, torch.full((3, rung.size, rung.size), 127.5))


def paths_agree(name: str, case: str, *paths: FastPath) -> str:
    """Each path against the plain step, and then all of them together."""
    device = replace(_plain(name), candidates=paths)
    if device.torch.type != "cuda":
        paths = tuple(path for path in paths if path != "cuda_graph")
    net, make_step = _steps(_rung(case), device)
    plain, found, together = fast_paths.measure(device, net, make_step), [], device
    tried = {path: device.taking(path) for path in paths}
    for path in paths:
        together = together.taking(path)
    for label, fast in {**tried, **({"all": together} if len(paths) > 1 else {})}.items():
        trial = fast_paths.measure(fast, net, make_step)
        error = trial.update_error(plain)
        found.append(f"{label} off by {error:.1%}, {plain.seconds / trial.seconds:.2f}× the speed")
        assert trial.agrees_with(plain), f"{found[-1]}; losses {trial.losses}, {plain.losses}"
    return "; ".join(found)


def agrees_with_cpu(name: str) -> str:
    rung = _rung("thesis net, SGD")
    here, cpu = (fast_paths.measure(d, *_steps(rung, d)) for d in (_plain(name), _plain("cpu")))
    assert here.agrees_with(cpu), f"losses {here.losses}, and {cpu.losses} on the CPU"
    return f"off by {here.update_error(cpu):.2%}"


def never_waits(name: str) -> str:
    device = _cuda(name)
    for case in CASES:
        step = _steps(_rung(case), device)[1](device)
        torch.cuda.set_sync_debug_mode("error")
        for _ in range(10):
            step()
        torch.cuda.set_sync_debug_mode("default")
    return "no step waits for the GPU"


def survives_a_net_that_cannot_be_captured(name: str) -> str:
    def wait(_: object, __: object, scores: Tensor) -> None:
        scores.sum().item()

    _cuda(name)
    rung, device = _rung("resnet, Muon"), Device.choose(Loop(device=name))
    state = State(new_net(rung))
    state.net.body.register_forward_hook(wait)
    list(fit(state, rung, examples(256, rung.size, device.torch), device, seed=0))
    assert "cuda_graph" not in (state.fast_paths or ())
    return f"trained with {state.fast_paths}"


def a_run_resumes(name: str) -> str:
    """Every kind of stage, with the default paths, and stopped once by SIGTERM."""
    rungs = [{"size": 16, "steps": 300}, {"size": 32, "steps": 30}]
    net = RESNET | {"width": 8}
    planned = _experiment(rungs, net, MUON, device=name, checkpoint_every=16)
    Path("run.json").write_text(planned.model_dump_json(exclude_unset=True))
    with subprocess.Popen([*COMMAND, "run", "run.json"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not [*Path().glob("*/checkpoints/*/checkpoint.*")]:
            pass
        process.terminate()
    records = resladder.run(planned, "resumed").state.records
    assert records["train-ladder-16"].metrics["resumed_at_step"] > 0
    hardware = _plain(name).describe().partition(",")[0]
    for record in records.values():
        if record.stage.kind in ("train", "upscale", "evaluate"):
            assert hardware in str(record.device), f"{record.stage.name} ran on {record.device}"
    return str(records["train-ladder-32"].device)


def levenberg_trains(name: str) -> str:
    solver = {"optimizer": "levenberg-marquardt", "batch": 8, "rate": 1e-4}
    planned = _experiment([{"size": 32, "steps": 40}], {"family": "lenet"}, solver, device=name)
    return str(resladder.run(planned).state.records["train-ladder-32"].device)


def two_processes_match_one(name: str) -> str:
    if name != "cpu" and torch.cuda.device_count() < 2:
        raise SkippedError("it needs two GPUs")
    weights = []
    for processes in (1, 2):
        loop = {"device": name, "precision": "float32", "cuda_graph": False, "processes": processes}
        planned = _experiment([{"size": 16, "steps": 20}], THESIS, {"rate": 1e-4}, **loop)
        model = resladder.run(planned, f"in-{processes}").model_artifact("ladder")
        weights.append(load(model.read("model.safetensors")))
    torch.testing.assert_close(*weights, rtol=1e-2, atol=1e-3)
    return "the weights match"


def a_hidden_gpu_is_refused(_: str) -> str:
    os.environ.update(RESLADDER_GPUS="1", CUDA_VISIBLE_DEVICES="")
    try:
        device = Device.choose(Loop())
    except resladder.BadInput as error:
        return str(error)
    raise AssertionError(f"it would train on {device.describe()}")


def _plain(name: str) -> Device:
    loop = Loop(device=name, precision="float32", compile=False, cuda_graph=False, winograd=False)
    return Device.choose(loop)


def _cuda(name: str) -> Device:
    if not name.startswith("cuda"):
        raise SkippedError("it needs CUDA")
    return _plain(name)


def _rung(case: str) -> RungSpec:
    return RungSpec.model_validate(CASES[case] | {"size": 32, "steps": 32})


def _steps(rung: RungSpec, device: Device) -> tuple[Classifier, fast_paths.StepFactory]:
    net = new_net(rung).to(device.torch)
    sampler = Sampler(examples(256, rung.size, device.torch), rung, SingleLabel(CLASSES), seed=0)

    def make_step(tried: Device) -> Callable[[], Tensor]:
        step, batches = Step(net, rung.solver, tried, {}), sampler.endless(rung.size)
        step.warm_up(*next(batches))
        return lambda: step(*next(batches), 0.1)

    return net, make_step


def _experiment(rungs: object, net: object, solver: object, **loop: object) -> resladder.Experiment:
    if not Path("images").exists():
        write_source(Path("images"), 400, CLASSES)
    arms = {"ladder": {"rungs": rungs}}
    return resladder.Experiment.model_validate(
        {"name": "gpu", "data": "images", "net": net, "solver": solver, "arms": arms, "loop": loop}
    )
