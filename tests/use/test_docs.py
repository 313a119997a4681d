"""The manual says what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import yaml

from resladder import Experiment, load_experiment
from resladder.cli import app
from resladder.experiment.loading import read_fields
from resladder.experiment.plan import make_plan
from resladder.experiment.sweep import load_sweep
from resladder.experiment.text import parse_yaml
from resladder.runs.sweep.trials import prepare

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *pages):
    text = "".join(page.read_text() for page in pages)
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def test_the_python_examples_run(source):
    shutil.copytree(source, "photos")
    names = {}
    exec("\n".join(blocks("python", ROOT / "docs/python.md")), names)
    assert names["second"].arms["ladder"].top1 == names["results"].arms["ladder"].top1
    assert Path("model.safetensors").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_yaml_examples_make_a_plan(page):
    """Each is a part of an experiment, which is laid over a recipe, or a Kubernetes object."""
    assert not re.search(r"```(yml|YA?ML)", page.read_text()), "only `yaml` fences are checked"
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        fields = parse_yaml(block, page.name)
        if "apiVersion" in fields:
            assert fields["kind"]
            continue
        Path("e.yaml").write_text(
            yaml.safe_dump(read_fields("resnet") | {"data": "photos"} | fields)
        )
        experiment = load_experiment("e.yaml")
        assert "report" in [stage.name for stage in make_plan(experiment).stages]
        if "sweep" in fields:
            prepare(experiment, load_sweep("e.yaml"))


def test_every_command_parses():
    commands = typer.main.get_command(app).commands
    lines = "".join(blocks("sh", *PAGES)).replace("\\\n", " ").splitlines()
    used = set()
    for line in (line for line in lines if line.startswith("resladder ")):
        name, *arguments = shlex.split(line.partition(" > ")[0], comments=True)[1:]
        commands[name].make_context(name, arguments)
        used.add(name)
    assert commands.keys() - used == {"task", "cancel"}


def test_every_setting_is_described():
    schema, text = Experiment.model_json_schema(), "".join(page.read_text() for page in PAGES)
    models = {name: model for name, model in schema["$defs"].items() if name != "Toleration"}
    keys = {key for model in (schema, *models.values()) for key in model.get("properties", ())}
    assert {key for key in keys if not re.search(rf"[`. {{]{key}[`:]", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
