"""Experiment files, and the plans that they expand into."""

import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.experiments import COMMAND, LADDER, experiment

import resladder
from resladder import BadInput, load_experiment
from resladder.experiment import recipes
from resladder.experiment.plan import make_plan

SMALLEST = "data: sample:digits\narms: {a: {rungs: [{size: 8, steps: 1}]}}\n"


def loaded(content, **options):
    Path("e.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_experiment("e.yaml", **options)


def test_a_value_takes_the_type_of_its_field():
    assert loaded(SMALLEST + "solver: {rate: 1e-3, balance: yes}").solver.rate == 0.001
    assert loaded(SMALLEST.replace("steps: 1", "steps: 1e3")).arms["a"].rungs[0].steps == 1000
    for name in ("no", "y", "12e345", "007", "2026-01-02", "1.10"):
        assert loaded(SMALLEST + f"name: {name}").name == name
        assert list(loaded(SMALLEST.replace("{a:", f"{{{name}:")).arms) == [name]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad(encoding):
    text = SMALLEST + "name: café\n"
    assert loaded(text.replace("\n", "\r\n").encode(encoding)) == loaded(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("solver: {rtae: 1}", "solver.rtae: unknown key. Did you mean 'rate'?"),
        ("rate: 1", "rate: this key belongs in another section"),
        ("solver: {rate: -1}", "solver.rate: Input should be greater than 0"),
        ("solver: {rate: .nan}", "solver.rate"),
        ("name: a\nname: b", "line 4: the key 'name' is given twice"),
        ("name: ../up", "cannot be a name"),
        ("net: net-9", "net: 'net-9' is not module:factory"),
        ("net: {convs: [{filters: 1, kernel: 9}], hidden: 1}", "leaves no feature map at 8 px"),
        ("seeds: [1, 1]", "listed twice"),
        ("format: 2", "Upgrade resladder"),
        ("cluster: {pods: {trian: {}}}", "cluster.pods.trian"),
        ("\tname: tab", "not valid YAML"),
    ],
)
def test_a_wrong_experiment_is_refused_before_any_work(cli, change, message):
    Path("e.yaml").write_text(SMALLEST + change)
    reply = cli("run", "e.yaml")
    assert reply.status == 2
    assert message in reply.err
    assert not Path("resladder-store").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["thesis"], "Pass --data"),
        (["thesis", "--data", "absent"], "does not exist"),
        (["thesys"], "neither a file nor a recipe"),
        (["demo", "--length", "0"], "length"),
        (["demo", "--set", "solver.rate"], "PATH=VALUE"),
        (["demo", "--set", "arms.ladder.rungs.9.size=8"], "not an index"),
        (["demo", "--set", "arms.ladder.rungs.1.size=8"], "larger than the last"),
        (["demo", "--name", "../outside"], "cannot be a name"),
    ],
)
def test_wrong_options_are_refused_before_any_work(cli, arguments, message):
    reply = cli("run", *arguments)
    assert reply.status == 2
    assert message in reply.err
    assert not [*Path().iterdir()]


@pytest.mark.parametrize(
    "absurd",
    [
        *(f"--length {value}" for value in ("1e308", "1e8", "inf", "nan", "1e-320")),
        f"--seed {10**30}",
        "--set scale=1e308",
        "--set solver.rate=1e300",
        "--set solver.weight_decay=1e300",
        f"--set solver.batch={10**400}",
        "--set arms.ladder.rungs.0.epochs=1e300",
        "--set arms.ladder.rungs.0.epochs=1e7",
        "--set arms.ladder.learner.members=1e9",
        "--set net=resnet --set net.depth=[100000000]",
        "--set net.hidden=1e30",
        "--set data.shards=1e9",
    ],
    ids=lambda absurd: absurd[:50],
)
def test_absurd_numbers_are_refused_before_any_work(cli, absurd):
    reply = cli("run", "demo", *absurd.split())
    assert (reply.status, [*Path().iterdir()]) == (2, [])


@pytest.mark.parametrize(
    "net",
    [
        {"family": "resnet", "width": 10**5},
        {"family": "resnet", "width": 10**9},
        {"convs": [{"filters": 10**4, "kernel": 2}], "hidden": 10**7},
        {"convs": [{"filters": 10**6, "kernel": 2}], "hidden": 1},
    ],
)
def test_a_net_too_large_for_memory_is_refused(source, net):
    arms = {"wide": {"rungs": [{"size": 8, "steps": 1}]}}
    with pytest.raises(BadInput, match="train-wide-8: there is not enough memory"):
        resladder.run(experiment(source, net=net, arms=arms))


def test_an_allocation_that_fails_during_training_is_explained(source, monkeypatch):
    import torch

    monkeypatch.setattr("resladder.stages.train.run", lambda *_: torch.empty(2**50))
    with pytest.raises(BadInput, match=r"not enough memory.+Use a narrower net"):
        resladder.run(experiment(source))


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIASES, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 2000, "nested"),
        ("#" * 300_000, "larger than 256 KiB"),
        (SMALLEST + f"seeds: {list(range(600))}", "over 1,000 stages"),
    ],
    ids=["aliases", "a cycle", "nesting", "size", "stages"],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(text, message):
    Path("e.yaml").write_text(text)
    capped = ["sh", "-c", 'ulimit -d 500000; exec "$@"', "sh", *COMMAND, "run", "e.yaml"]
    ended = subprocess.run(capped, capture_output=True, text=True)
    assert ended.returncode == 2
    assert message in ended.stderr


def test_a_path_in_a_file_is_relative_to_that_file(tmp_path):
    Path("deep").mkdir()
    Path("deep/e.yaml").write_text(SMALLEST.replace("sample:digits", "images"))
    assert load_experiment("deep/e.yaml").data.source == str(tmp_path / "deep/images")
    assert load_experiment("deep/e.yaml", data="images").data.source == str(tmp_path / "images")


@pytest.mark.parametrize("recipe", recipes.names())
def test_init_prints_a_recipe_that_loads_and_fits_the_schema(cli, recipe):
    text = cli("init", recipe).out
    assert loaded(text) == load_experiment(recipe)
    jsonschema.validate(load_experiment(recipe).written(), cli("schema").json)


def test_length_multiplies_every_training_length():
    plan = make_plan(loaded(yaml.safe_dump(LADDER), data="x", length=0.5))
    assert [s.spec.rung.steps for s in plan.stages if s.kind == "train"] == [10, 5, 10]


def test_scale_multiplies_every_size_and_the_stems_stride():
    plan = make_plan(load_experiment("resnet", data="x", settings={"scale": 3.5}))
    rungs = [s.spec.rung for s in plan.stages if s.name.startswith("train-ladder")]
    assert [rung.size for rung in rungs] == [112, 140, 168, 224]
    assert {rung.net.stride for rung in rungs} == {7}


def test_an_arm_that_is_set_to_null_is_left_out():
    settings = {"arms.net-1": None, "arms.net-4": None}
    assert list(load_experiment("base-nets", settings=settings).arms) == ["net-2", "net-3"]
    with pytest.raises(BadInput, match=r"arms\.net-9"):
        load_experiment("base-nets", settings={"arms.net-9": None})


def test_arms_that_begin_alike_share_those_stages():
    stages = make_plan(load_experiment("filter-inits", data="x")).stages
    assert [s.name for s in stages if s.name.endswith("-16")] == ["train-zero-16"]
    assert sum(stage.kind == "upscale" for stage in stages) == 9


def test_one_schedule_spans_the_rungs():
    plan = make_plan(experiment("x", solver={"restart": False}))
    spans = [s.spec.rung.span for s in plan.stages if s.name.startswith("train-ladder")]
    assert spans == [pytest.approx((0, 2 / 3)), pytest.approx((2 / 3, 1))]


def test_the_plan_tells_of_inexact_upscaling_and_dead_filters():
    rungs = [{"size": 8, "steps": 1}, {"size": 12, "steps": 1, "filters": [6], "init": "zero"}]
    inexact, dead = make_plan(experiment("x", arms={"a": {"rungs": rungs}})).cautions
    assert "cannot be upscaled exactly" in inexact
    assert "stay dead" in dead
    assert make_plan(experiment("x")).cautions == []


def test_a_net_may_grow_but_not_shrink():
    rungs = [{"size": 8, "steps": 1}, {"size": 16, "steps": 1, "filters": [3]}]
    with pytest.raises(BadInput, match=r"arms\.a\.rungs\.1: filters cannot shrink"):
        make_plan(experiment("x", arms={"a": {"rungs": rungs}}))


def test_graph(cli, tiny):
    assert "└── evaluate-scratch" in cli("graph", tiny).out
    assert "s1 --> s2" in cli("graph", tiny, "--format", "mermaid").out
