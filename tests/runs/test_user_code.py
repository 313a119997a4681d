"""A `module:factory` net is found, and its key changes exactly when its code does."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.experiments import COMMAND, statuses
from support.images import write

import resladder
from resladder.errors import BadInput
from resladder.runtime.user_code import changed_code, read_code

NET = """
from torch import nn
from my_parts.layers import activation

def make(classes, channels):
    layers = [nn.Conv2d(channels, 4, 3), activation(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(4, classes))

def three_classes(channels):
    return make(3, channels)

def fixed(classes, channels):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * 64, classes))
"""
PROJECT = {
    "my_net.py": NET,
    "my_parts/__init__.py": "",
    "my_parts/layers.py": "def activation():\n    from .deep.kind import KIND\n    return KIND()",
    "my_parts/deep/kind.py": "from torch.nn import ReLU as KIND",
    "my_parts/unused.py": "",
    "my_notes.py": "",
}
TANH = {"my_parts/deep/kind.py": "from torch.nn import Tanh as KIND"}


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.fixture
def project(source):
    rungs = [{"size": 8, "steps": 3}, {"size": 16, "steps": 3}]
    fields = {"data": str(source), "net": "my_net:make", "arms": {"ladder": {"rungs": rungs}}}
    return write(Path("project").absolute(), PROJECT | {"e.yaml": yaml.safe_dump(fields)})


def run(project, name, **settings):
    return resladder.run(resladder.load_experiment(project / "e.yaml", settings=settings), name)


def test_an_edit_to_an_imported_package_trains_again_with_the_new_code(project):
    first = run(project, "first")
    assert changed_code(first.model_artifact()) is None
    write(project, {"my_notes.py": "x = 1", "my_parts/unused.py": "x = 1", "my_new.py": ""})
    assert set(statuses(run(project, "unrelated")).values()) == {"reused"}

    write(project, TANH)
    second = run(project, "second")
    assert statuses(second)["train-ladder-8"] == "done"
    assert second.model_artifact().read("model.safetensors") != first.model_artifact().read(
        "model.safetensors"
    )
    assert "(my_parts.deep.kind)" in changed_code(first.model_artifact())
    scored = resladder.rerun(first, "evaluate-ladder").state.records["evaluate-ladder"]
    assert "has changed since" in scored.metrics["warnings"][-1]


def test_a_module_loaded_before_an_edit_is_loaded_again(project):
    sys.path.append(str(project))
    my_net = importlib.import_module("my_net")
    my_net.make(2, 1)
    edited = project / "my_parts/deep/kind.py"
    before = edited.stat()
    write(project, TANH)
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    read_code("my_net:make")
    assert type(my_net.make(2, 1)[1]).__name__ == "Tanh"
    make = my_net.make
    read_code("my_net:make")
    assert my_net.make is make
    assert importlib.reload(my_net) is my_net


@pytest.mark.parametrize(
    ("module", "edited"),
    [
        ("import importlib\nimportlib.import_module('my_' + 'other')", "my_other.py"),
        ("from my_pack import *", "my_pack/inner.py"),
        ("from pathlib import Path\nPath(__file__).parent / 'conf' / 'a.json'", "conf/a.json"),
        ("import sys\nsys.path.append(__file__[:-9] + 'lib')\nimport my_far", "lib/my_far.py"),
    ],
)
def test_code_that_is_reached_in_other_ways_counts(module, edited):
    files = {"my_net.py": module, "my_pack/__init__.py": "", edited: "1"}
    sys.path.append(str(write(Path("code").absolute(), files)))
    before = read_code("my_net:make").parts
    write(Path("code"), {edited: "2"})
    assert read_code("my_net:make").parts != before


def test_an_installed_library_counts_by_version_with_what_it_requires():
    def install(name, version, requires="", **extra):
        info = f"Name: {name}\nVersion: {version}\n" + (requires and f"Requires-Dist: {requires}\n")
        files = {"METADATA": info, "RECORD": f"{name}.py,,\n"} | extra
        write(Path("site"), {f"{name}-1.dist-info/{file}": text for file, text in files.items()})
        write(Path("site"), {f"{name}.py": ""})

    install("my_library", "1.0", "my_base>=1")
    install("my_base", "2.0")
    install("my_local", "0.1", **{"direct_url.json": "{}"})
    write(Path("code"), {"my_net.py": "import json, torch, my_library, my_local"})
    sys.path += [os.path.abspath("code"), os.path.abspath("site")]
    parts = read_code("my_net:make").parts
    assert parts.keys() == {"my_net", "my_library", "my_base", "my_local"}
    assert (parts["my_library"], parts["my_base"], len(parts["my_local"])) == ("1.0", "2.0", 64)


def test_a_factory_is_found_again_by_another_process_in_another_folder(project):
    store = run(project, "first").store.uri
    Path("elsewhere").mkdir()
    again = ["rerun", "first", "train-ladder-8", "--downstream", "--store", store]
    subprocess.run([*COMMAND, *again], cwd="elsewhere", check=True)

    model = resladder.read_run("first").model_artifact()
    sys.path.remove(str(project))
    assert changed_code(model) is None
    assert str(project) in sys.path


def test_a_factory_in_the_working_directory_is_found(project, monkeypatch):
    fields = yaml.safe_load((project / "e.yaml").read_text()) | {"net": "my_net:three_classes"}
    monkeypatch.chdir(project)
    assert resladder.run(resladder.Experiment.model_validate(fields)).status == "succeeded"


def test_two_experiments_each_get_the_module_beside_them(project):
    other = write(Path("other"), PROJECT | TANH | {"e.yaml": (project / "e.yaml").read_text()})
    for folder, expected in ((project, "ReLU"), (other, "Tanh"), (project, "ReLU")):
        resladder.load_experiment(folder / "e.yaml")
        read_code("my_net:make")
        assert type(importlib.import_module("my_net").make(2, 1)[1]).__name__ == expected


def test_a_net_that_cannot_climb_is_refused_before_it_trains(project):
    with pytest.raises(BadInput, match="cannot climb to 16 px"):
        run(project, "first", net="my_net:fixed")
    assert not Path("resladder-store/artifacts/train").exists()


def test_a_syntax_error_is_named(project):
    write(project, {"my_parts/layers.py": "\ndef ("})
    with pytest.raises(BadInput, match=r"layers\.py, line 2"):
        run(project, "first")
