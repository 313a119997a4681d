"""Which device a process gets, and which fast paths are left to a check."""

import pytest
import torch

from resladder import BadInput
from resladder.experiment.loop import Loop
from resladder.training import device as module
from resladder.training.device import Device

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.fixture
def three_gpus(monkeypatch):
    """Gives the devices that were made current."""
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(module, "_cuda_fault", lambda *_: None)
    monkeypatch.setenv("CXX", "sh")
    return current


@without_gpu
def test_a_pod_that_cannot_use_its_gpu_fails_unless_told_to_use_the_cpu(monkeypatch):
    monkeypatch.setenv("RESLADDER_GPUS", "1")
    with pytest.raises(BadInput, match=r"holds 1 GPU.*(built without CUDA|NVIDIA driver)"):
        Device.choose(Loop())
    assert Device.choose(Loop(device="cpu")).torch.type == "cpu"


@without_gpu
def test_a_drivers_own_message_is_shown(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old\nand more")

    monkeypatch.setenv("RESLADDER_GPUS", "2")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/somewhere")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", refuse)
    with pytest.raises(BadInput, match=r"too old \(.*LD_LIBRARY_PATH is /somewhere"):
        Device.choose(Loop())


def test_a_pod_must_see_all_its_gpus(three_gpus, monkeypatch):
    monkeypatch.setenv("RESLADDER_GPUS", "4")
    with pytest.raises(BadInput, match=r"holds 4 GPU\(s\), and CUDA sees 3"):
        Device.choose(Loop())


@pytest.mark.parametrize(("name", "used"), [("auto", [0, 1]), ("cuda", [0, 1]), ("cuda:1", [1, 2])])
def test_each_process_has_its_own_gpu(name, used, three_gpus, monkeypatch):
    for rank in "01":
        monkeypatch.setenv("LOCAL_RANK", rank)
        assert Device.choose(Loop(device=name, processes=2)).torch == three_gpus[-1]
    assert [device.index for device in three_gpus] == used


def test_too_few_gpus_are_refused(three_gpus):
    with pytest.raises(BadInput, match="from cuda:2 on need more than the 3 GPU"):
        Device.choose(Loop(device="cuda:2", processes=2))


@pytest.mark.parametrize(
    ("settings", "candidates", "on"),
    [
        ({}, ("bfloat16", "cuda_graph", "compile"), set()),
        ({"nodes": 2}, ("bfloat16", "compile"), set()),
        ({"precision": "float32", "compile": False, "cuda_graph": False}, (), set()),
        ({"precision": "bfloat16", "cuda_graph": True}, ("compile",), {"bfloat16", "cuda_graph"}),
        ({"compile": True}, ("bfloat16", "cuda_graph"), {"compile"}),
    ],
)
def test_only_auto_is_left_to_a_check(settings, candidates, on, three_gpus):
    device = Device.choose(Loop(**settings))
    assert device.candidates == candidates
    assert {path for path in ("bfloat16", "cuda_graph", "compile") if getattr(device, path)} == on


def test_a_cpu_leaves_nothing_to_timing():
    device = Device.choose(Loop(device="cpu"))
    assert (device.candidates, device.compile, device.cuda_graph) == ((), False, False)
    assert device.taking("cuda_graph") == device  # As when it resumes a GPU's checkpoint.


def test_the_description_tells_a_choice_from_a_setting(three_gpus):
    assert Device.choose(Loop(precision="bfloat16")).describe() == "Card, bfloat16"
    chosen = Device.choose(Loop()).taking("bfloat16").taking("cuda_graph")
    assert chosen.describe() == "Card, float32 (fast paths: bfloat16, cuda_graph)"


def test_mps_is_a_device_for_one_process(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(BadInput, match="mps needs a Mac"):
        Device.choose(Loop(device="mps"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    device = Device.choose(Loop(device="mps"))
    assert (device.torch.type, device.candidates, device.winograd) == ("mps", ("bfloat16",), False)
    with pytest.raises(BadInput, match="one process"):
        Device.choose(Loop(device="mps", processes=2))
