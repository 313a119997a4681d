"""What is reused, what never is, and what `rerun` runs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import grimp
import pytest
from support.experiments import (
    COMMAND,
    LADDER,
    accuracies,
    experiment,
    folder_of,
    statuses,
    weights,
    with_status,
)
from support.images import encoded, noise

import resladder
from resladder.errors import BadInput
from resladder.experiment.plan import KINDS
from resladder.runs.drafts import new_run
from resladder.runs.rerun import draft_rerun
from resladder.runtime.code import PACKAGE, code_files
from resladder.store import Store

LADDER_STAGES = ["train-ladder-8", "upscale-ladder-16", "train-ladder-16", "evaluate-ladder"]


@pytest.fixture
def first(finished):
    shutil.copytree(finished.store.uri, "resladder-store")
    return resladder.read_run("first")


def test_show_keeps_the_contract(cli, finished):
    shown = cli("show", "first", "--store", finished.store.uri, "--json").json
    assert (shown["name"], shown["status"]) == ("first", "succeeded")
    listed = []
    for stage in shown["stages"]:
        assert stage["status"] == "done"
        assert stage["kind"] == stage["name"].partition("-")[0]
        assert set(stage["inputs"]) <= set(listed)
        assert stage["seconds"] > 0
        assert Path(stage["uri"], "manifest.json").is_file()
        listed.append(stage["name"])
    assert listed[1:5] == LADDER_STAGES
    assert Path(shown["stages"][-1]["uri"], "report.html").is_file()
    assert 0.9 < shown["stages"][2]["metrics"]["agreement"] <= 1
    ladder, scratch = shown["arms"]
    assert (ladder["kind"], scratch["kind"]) == ("ladder", "scratch")
    assert 0.9 < ladder["top1"] <= ladder["top5"] == 1
    spent = sum(stage["metrics"]["train_seconds"] for stage in shown["stages"][1:4])
    assert ladder["train_seconds"] == pytest.approx(spent)


def test_a_second_run_reuses_everything_at_its_recorded_time(source, first):
    second = resladder.run(experiment(source), "second")
    assert set(statuses(second).values()) == {"reused"}
    assert second.arms == first.arms


def test_fresh_trains_again_and_keeps_the_dataset(source, first):
    assert with_status(resladder.run(experiment(source), fresh=True), "reused") == {"dataset"}


def test_a_changed_setting_reruns_what_depends_on_it(cli, tiny, first):
    change = ["--set", "arms.ladder.rungs.1.steps=11"]
    forecast = cli("run", tiny, *change, "--dry-run", "--json").json
    assert [run["name"] for run in cli("runs", "--json").json] == ["first"]
    cli("run", tiny, *change, "--name", "second")
    done = with_status(resladder.read_run("second"), "done")
    assert {stage["name"] for stage in forecast if stage["would"] == "run"} == done
    assert done - {"timing"} == {"train-ladder-16", "evaluate-ladder", "report"}


@pytest.mark.parametrize("change", ["edited in disguise", "removed", "moved"])
def test_changed_data_is_never_a_hit(source, change):
    own = shutil.copytree(source, Path("own"))
    resladder.run(experiment(own), "first")
    image = own / "train/ant/000.png"
    if change == "edited in disguise":
        before = image.stat()
        image.write_bytes(encoded(noise(0) // 128).ljust(before.st_size, b"\0"))
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert image.stat().st_size == before.st_size
    else:
        image.rename(own / "train/bee/new.png" if change == "moved" else "elsewhere.png")
    assert with_status(resladder.run(experiment(own), "second"), "reused") == set()


def test_changed_code_is_never_a_hit(tiny, first):
    copy = shutil.copytree(PACKAGE, Path("code/resladder"))
    with (copy / "training/update.py").open("a") as file:
        file.write("# changed\n")
    command = [*COMMAND, "run", tiny, "--name", "second"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": "code"}, check=True)
    assert with_status(resladder.read_run("second"), "reused") == {"dataset"}


@pytest.fixture(scope="module")
def graph():
    graph = grimp.build_graph("resladder", cache_dir=None, exclude_type_checking_imports=True)
    decide_nothing = ("resladder.store", "resladder.signals", "resladder.experiment.recipes")
    for name in [name for name in graph.modules if name.startswith(decide_nothing)]:
        graph.remove_module(name)
    return graph


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_covers_all_the_code_that_its_stage_imports(graph, kind):
    hashed = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in code_files(kind)
    }
    imported = graph.find_upstream_modules(f"resladder.stages.{kind}")
    assert imported - hashed == set()


def test_a_key_covers_code_named_in_text_and_templates_but_no_command_or_engine():
    hashed = {kind: {str(f.relative_to(PACKAGE)) for f in code_files(kind)} for kind in KINDS}
    assert "models/resnet/network.py" in hashed["train"] - hashed["dataset"] - hashed["report"]
    assert "report/templates/report.html" in hashed["report"] - hashed["train"]
    for files in hashed.values():
        assert not [f for f in files if f.startswith(("cli/", "engines/", "experiment/recipes/"))]


@pytest.mark.parametrize(
    "loop", [{"checkpoint_seconds": 5}, {"checkpoint_every": 3}, {"memory_mb": 1}]
)
def test_a_setting_that_cannot_change_the_result_reruns_nothing(source, first, loop):
    assert with_status(resladder.run(experiment(source, loop=loop)), "done") == set()


def test_data_that_is_touched_reruns_nothing_and_data_that_moves_is_only_decoded(source):
    own = shutil.copytree(source, Path("own"))
    resladder.run(experiment(own), "first")
    (own / "train/ant/000.png").chmod(0o600)
    (own / "train/ant/001.png").touch()
    assert with_status(resladder.run(experiment(own), "second"), "done") == set()
    moved = own.rename("moved")
    assert with_status(resladder.run(experiment(moved), "third"), "done") == {"dataset", "report"}


@pytest.mark.parametrize("size", [12, 24])
def test_a_new_size_trains_only_the_arm_that_has_it(source, first, size):
    arms = LADDER["arms"] | {"new": {"rungs": [{"size": size, "steps": 2}]}}
    second = resladder.run(experiment(source, arms=arms), "second")
    expected = {"dataset", f"train-new-{size}", "evaluate-new", "timing", "report"}
    assert with_status(second, "done") == expected


def test_a_dataset_file_that_a_stage_reads_unannounced_still_counts(source, monkeypatch):
    from resladder.stages import evaluate

    def also_reads_another_size(spec, context, run=evaluate.run):
        context.locate("dataset")("train-24.lmdb" if reads else "dataset.json")
        return run(spec, context)

    monkeypatch.setattr(evaluate, "run", also_reads_another_size)
    reads, arms = True, LADDER["arms"] | {"new": {"rungs": [{"size": 24, "steps": 2}]}}
    resladder.run(experiment(source, arms=arms), "first")
    reads = False
    assert "evaluate-ladder" in with_status(resladder.run(experiment(source), "second"), "done")


@pytest.mark.parametrize("name", ["model.safetensors", "curve.json", "manifest.json"])
def test_a_deleted_file_is_never_a_hit(source, first, name):
    (folder_of(first, "train-ladder-8") / name).unlink()
    second = resladder.run(experiment(source), "second")
    assert with_status(second, "done") == {*LADDER_STAGES, "report"}
    assert weights(second) == weights(first)


def test_rerun_runs_exactly_one_stage_and_leaves_the_old_run_whole(cli, first):
    def stored():
        return {p: p.read_bytes() for p in Path("resladder-store").rglob("*") if p.is_file()}

    before = stored()
    assert cli("rerun", "first", "upscale-ladder-16", "--dry-run").status == 0
    assert stored() == before
    assert cli("rerun", "first", "upscale-ladder-16", "--name", "again").status == 0
    again = resladder.read_run("again")
    assert with_status(again, "done") == {"upscale-ladder-16"}
    assert with_status(again, "stale") == {"train-ladder-16", "evaluate-ladder", "report"}
    assert (again.status, list(again.arms), again.report) == ("succeeded", ["scratch"], None)
    assert folder_of(again, "upscale-ladder-16") != folder_of(first, "upscale-ladder-16")
    assert before.items() <= stored().items()

    rest = resladder.rerun(again, "train-ladder-16", "rest", downstream=True)
    assert with_status(rest, "done") == {"train-ladder-16", "evaluate-ladder", "report"}
    assert accuracies(rest) == accuracies(first)


def test_rerun_with_a_setting_changes_only_that_stage_and_those_after_it(cli, first):
    arguments = ["--downstream", "--set", "solver.rate=0.002", "--name", "again"]
    assert cli("rerun", "first", "train-ladder-16", *arguments).status == 0
    assert weights(resladder.read_run("again")) != weights(first)
    assert weights(resladder.read_run("again"), "scratch") == weights(first, "scratch")
    assert cli("compare", "first", "again", "--json").json["settings"] == {
        "solver.rate": [0.01, 0.002]
    }
    assert "ladder: test top-1" in cli("compare", "first", "again").out


@pytest.mark.parametrize(
    ("stage", "settings", "message"),
    [
        ("train-ladder-16", {"net.hidden": 8}, "Rerun train-ladder-8 with"),
        ("upscale-ladder-16", {"net.hidden": 8}, "Rerun train-ladder-8 with"),
        ("train-ladder-16", {"arms.ladder.rungs.1.filters": [8]}, "Rerun upscale-ladder-16 with"),
        ("train-ladder-8", {"data.holdout": 0.2}, "Rerun dataset with"),
        ("train-ladder-8", {"data.holdout": 0.2, "solver.rate": 0.1}, "Rerun dataset with"),
        ("report", {"data.holdout": 0.2, "name": "other"}, "Rerun dataset with"),
        ("evaluate-ladder", {"solver.rate": 0.1}, "Rerun train-ladder-8 with"),
        (
            "train-ladder-8",
            {"arms.scratch.rungs.0.steps": 5, "solver.rate": 0.1},
            "Rerun train-scratch-16 with",
        ),
        ("train-ladder-8", {"batches.count": 2, "solver.rate": 0.1}, "count changes nothing"),
        ("train-ladder-8", {"solver.rate": 0.01}, "changes nothing"),
        ("train-ladder-8", {"seeds": [0, 1]}, "Start a new run"),
    ],
)
def test_rerun_refuses_a_setting_that_it_cannot_apply(finished, stage, settings, message):
    with pytest.raises(BadInput, match=message):
        draft_rerun(finished.state, stage, with_downstream=True, settings=settings)


def test_rerun_from_the_stage_that_it_names_applies_the_setting(first):
    changes = {"net.hidden": 8}
    draft = draft_rerun(first.state, "train-ladder-8", with_downstream=True, settings=changes)
    assert draft.cautions[0].endswith("old value: train-scratch-16, timing")
    again = resladder.rerun(first, "train-ladder-8", downstream=True, settings=changes)
    assert (
        json.loads(again.model_artifact("ladder").read("model.json"))["blueprint"]["net"]["hidden"]
        == 8
    )
    held = resladder.rerun(first, "dataset", settings={"data.holdout": 0.5})
    counts = [run.state.records["dataset"].metrics["train"] for run in (first, held)]
    assert counts == [60, 29]  # Each image is drawn by its content, so it is about half.


def test_a_run_stored_in_format_1_takes_settings():
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/format-1.tar.xz", filter="data")
    old, settings = resladder.read_run("ladder"), {"solver.rate": 0.002}
    again = resladder.rerun(old, "train-ladder-16", downstream=True, settings=settings)
    assert with_status(again, "done") == {"train-ladder-16", "evaluate-ladder", "report"}


def test_a_failed_runs_name_can_be_used_for_another_experiment(source):
    wide = {"other": {"rungs": [{"size": 8, "steps": 1, "filters": [10**9]}]}}
    with pytest.raises(BadInput, match="memory"):
        resladder.run(experiment(source, arms=wide), "run")
    results = resladder.run(experiment(source), "run")
    assert (results.status, list(results.arms)) == ("succeeded", ["ladder", "scratch"])
    assert not list(Path("resladder-store/runs").rglob("*other*"))


def test_a_running_runs_name_cannot_be_used_for_another_experiment(source):
    new_run(experiment(source), "run").record(Store())
    with pytest.raises(BadInput, match="still running"):
        new_run(experiment(source, seeds=[1]), "run").record(Store())


def test_generated_names_differ_within_one_second(source):
    assert len({new_run(experiment(source)).run.name for _ in range(20)}) == 20


def test_rerun_uses_its_recorded_inputs_when_the_source_is_gone(source):
    own = shutil.copytree(source, Path("own"))
    first = resladder.run(experiment(own), "first")
    shutil.rmtree(own)
    assert weights(resladder.rerun(first, "train-ladder-8", downstream=True)) == weights(first)


def test_mistaken_names_are_refused(cli, tiny, first):
    for arguments, message in (
        (["run", tiny, "--name", "first"], "exists"),
        (["rerun", "first", "train"], "It has: dataset, train-ladder-8"),
        (["show", "second"], "there is no run 'second'"),
    ):
        reply = cli(*arguments)
        assert reply.status == 2
        assert message in reply.err
    assert resladder.read_run("first").arms == first.arms


def test_an_s3_store_gives_the_same_weights_and_reuses(bucket, uploaded, finished):
    first, second = (resladder.run(experiment(uploaded), name, store=bucket) for name in "ab")
    assert weights(first) == weights(finished)
    assert set(statuses(second).values()) == {"reused"}
    assert second.report.startswith(f"{bucket}/artifacts/report/")
