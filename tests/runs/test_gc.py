"""`gc` removes old runs and what only they use, and never a file of the user's."""

import shutil
from pathlib import Path

import pytest
from support.experiments import experiment, folder_of, weights

import resladder
from resladder.errors import BadInput
from resladder.runs.drafts import new_run
from resladder.store import Store, gc
from resladder.store.backends import open_storage

FORMAT_1 = Path(__file__).parents[1] / "formats/format-1.tar.xz"
KEY = "0123456789abcdef01234567"


def copy_of(results, uri="resladder-store"):
    store, original = Store(uri), results.store.storage
    for entry in original.walk():
        store.storage.write(entry.key, original.read(entry.key))
    return store


def add_empty_run(store, like, name, status="done", **changes):
    """A later run that uses no artifact."""
    stage = like.state.run.stages[0]
    run = type(like.state.run)(name=name, stages=(stage,), **changes)
    store.runs.create(run)
    record = like.state.records[stage.name]
    store.runs.write_stage(name, record.replace(status=status, artifact=None))


def keys(store):
    return {entry.key for entry in store.storage.walk()}


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_only_what_resladder_wrote_is_removed(cli, finished, place, request):
    store = copy_of(finished, "project" if place == "folder" else request.getfixturevalue("bucket"))
    add_empty_run(store, finished, "later")
    artifact = finished.state.records["train-ladder-8"].artifact
    own = {
        "artifacts/plot.png",
        "artifacts/train/v1/best/model.safetensors",
        f"{artifact}/my-notes.txt",
        f"{artifact}/backup/model.safetensors",
        f"{artifact}-copy/model.safetensors",
        "checkpoints/epoch-3.pt",
        "checkpoints/best/checkpoint.safetensors",
        f"checkpoints/{KEY}/checkpoint.safetensors",
        "runs/first/report.html",
        "runs/first/stages/mine.json",
        "runs/sacred/run.json",
        "runs/back\\slash/events",
        "notes.txt",
    }
    for key in own:
        store.storage.write(key, b'{"mine": true}')
    for removed in (["first"], []):
        assert cli("gc", "--store", store.uri, "--keep-last", 1, "--json").json["runs"] == removed
        assert keys(store) == own | {"runs/later/run.json", "runs/later/stages/dataset.json"}


@pytest.mark.parametrize("linked", ["artifacts", "artifacts/train", "runs", "runs/first"])
def test_nothing_behind_a_link_is_removed(finished, linked):
    other, store = copy_of(finished, "other"), Store("store")
    Path("store", linked).parent.mkdir(parents=True)
    Path("store", linked).symlink_to(Path(other.uri, linked))
    add_empty_run(store, finished, "later")
    before = keys(other)
    gc.collect(store, keep_last=0, keep_days=None)
    assert keys(other) == before


def test_a_copy_of_a_runs_folder_stays_with_what_it_uses(finished):
    store = copy_of(finished)
    shutil.copytree("resladder-store/runs/first", "resladder-store/runs/backup")
    add_empty_run(store, finished, "later")
    assert gc.collect(store, keep_last=1, keep_days=None).folders == {}
    assert weights(resladder.read_run("backup")) == weights(finished)


def test_a_damaged_run_stops_it(finished):
    store = copy_of(finished)
    store.storage.write("runs/first/run.json", b"{")
    before = keys(store)
    with pytest.raises(BadInput, match=r"run\.json is damaged"):
        gc.collect(store, keep_last=None, keep_days=None)
    assert keys(store) == before


def test_format_1_checkpoints_and_half_written_artifacts_are_collected(finished):
    shutil.unpack_archive(FORMAT_1, filter="data")
    store = Store()
    for manifest in Path("resladder-store/artifacts/train").rglob("manifest.json"):
        manifest.unlink()
    add_empty_run(store, finished, "later")
    later = store.runs.find("later")
    newest = max(state.run.created for state in store.runs.all())
    store.runs.update(later.replace(created=newest.replace(year=newest.year + 1, day=1)))
    store.runs.cancel("stopped")
    gc.collect(store, keep_last=1, keep_days=None)
    assert keys(store) == {"runs/later/run.json", "runs/later/stages/dataset.json"}


def test_a_write_that_was_killed_is_collected(finished, monkeypatch):
    store, address = Store(), finished.state.records["report"].artifact
    Path("out").mkdir()
    Path("out/any-name.bin").write_bytes(b"half")
    with monkeypatch.context() as patched:
        patched.setattr(store.storage, "entry", None)
        with pytest.raises(TypeError):
            store.artifacts.write(address, Path("out"), None)
    assert f"{address}/any-name.bin" in keys(store)
    gc.collect(store, keep_last=None, keep_days=None)
    assert keys(store) == set()


@pytest.mark.parametrize("rule", [("--keep-last", 1), ("--keep-last", 0), ("--keep-days", 0)])
def test_the_newest_successful_run_stays(cli, finished, rule):
    add_empty_run(copy_of(finished), finished, "broken", "failed")
    reply = cli("gc", *rule)
    assert "Keeping first: it is the newest successful run" in reply.err
    assert weights(resladder.read_run("first")) == weights(finished)


def test_what_a_failed_run_began_from_stays(cli, finished):
    store = copy_of(finished)
    add_empty_run(store, finished, "unrelated")
    add_empty_run(store, finished, "newest-good")
    add_empty_run(store, finished, "learning", "failed", parent="first")
    add_empty_run(store, finished, "again", "failed", parent="learning")
    assert cli("gc", "--keep-last", 1, "--json").json["runs"] == ["unrelated"]
    assert weights(resladder.read_run("first")) == weights(finished)


@pytest.mark.parametrize("days", ["inf", "nan", "1e300", "-1"])
def test_absurd_days_are_refused(cli, days):
    reply = cli("gc", "--keep-days", days)
    assert (reply.status, "--keep-days" in reply.err) == (2, True)


def test_starting_a_run_again_keeps_the_users_files(source):
    draft = new_run(experiment(source), "run")
    draft.record(Store())
    own = {"runs/run/stages/mine.json", "runs/run/stages/plots/1.png"}
    for key in own:
        open_storage("resladder-store").write(key, b"{}")
    draft.record(Store())
    assert own <= keys(Store())


def test_gc_during_a_run_takes_nothing_from_it(source, finished):
    add_empty_run(copy_of(finished), finished, "later")

    def collect_all(record):
        if record.stage.kind != "report":
            gc.collect(Store(), keep_last=0, keep_days=None)

    results = resladder.run(experiment(source), "new", observe=collect_all)
    assert weights(results) == weights(finished)
    assert Store().runs.names() == ["later", "new"]


def test_gc_puts_back_what_a_run_claims_while_it_looks(source, finished, monkeypatch):
    add_empty_run(copy_of(finished), finished, "later")
    remove_unless_claimed = gc._remove_unless_claimed

    def after_a_run(*arguments):
        resladder.run(experiment(source), "new")
        return remove_unless_claimed(*arguments)

    monkeypatch.setattr(gc, "_remove_unless_claimed", after_a_run)
    assert gc.collect(Store(), keep_last=0, keep_days=None).folders == {}
    assert weights(resladder.read_run("new")) == weights(finished)


def test_gc_keeps_what_kept_runs_use(cli, finished):
    copy_of(finished)
    old = resladder.read_run("first")
    new = resladder.rerun(old, "train-ladder-16", "new", downstream=True)
    assert cli("gc", "--json").json["folders"] == {}
    forecast = cli("gc", "--keep-last", "1", "--dry-run", "--json").json
    assert folder_of(old, "report").exists()
    removed = cli("gc", "--keep-last", "1", "--json").json
    assert (removed["runs"], removed["folders"]) == (["first"], forecast["folders"])
    assert sorted(f.split("/")[1] for f in removed["folders"]) == ["evaluate", "report", "train"]
    assert not folder_of(old, "report").exists()
    assert all(folder_of(new, stage).exists() for stage in new.state.records)


@pytest.mark.parametrize(
    ("changes", "marked", "stays"),
    [({}, False, False), ({}, True, True), ({"series": "nightly"}, False, True)],
)
def test_an_upload_goes_with_its_last_run_unless_it_is_scheduled(finished, changes, marked, stays):
    store, stage = Store(), finished.state.run.stages[0]
    data = stage.spec.data.replace(source=f"{store.uri}/sources/{KEY}")
    stage = stage.replace(spec=stage.spec.replace(data=data))
    for name in ("one", "two"):
        store.runs.create(type(finished.state.run)(name=name, stages=(stage,), **changes))
        store.runs.write_stage(name, finished.state.records["dataset"].replace(stage=stage))
    add_empty_run(store, finished, "later")
    image, own = f"sources/{KEY}/cat/1.png", "sources/mine/cat/1.png"
    for key in (image, own, *([f"sources/{KEY}.scheduled"] if marked else [])):
        store.storage.write(key, b"pixels")
    assert gc.collect(store, keep_last=2, keep_days=None).runs == ["one"]
    assert image in keys(store)
    gc.collect(store, keep_last=1, keep_days=None)
    assert (image in keys(store), own in keys(store)) == (stays, True)
