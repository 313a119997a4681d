"""A live process keeps its run's name and its scratch folders. A killed one gives both up."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.experiments import experiment

from resladder.engines import local
from resladder.errors import BadInput
from resladder.runs import drafts
from resladder.scratch import scratch_folder
from resladder.store import Store
from resladder.store.records import StageRecord

HOLD = """
from pathlib import Path
from resladder.scratch import scratch_folder
with scratch_folder(Path()) as folder:
    (folder / "file").touch()
    print(folder, flush=True)
    input()
"""


@pytest.fixture(params=["folder", "s3"])
def store(request):
    return Store("store" if request.param == "folder" else request.getfixturevalue("bucket"))


@pytest.fixture
def holder():
    """Another process, and the scratch folder that it holds."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", HOLD], stdin=pipe, stdout=pipe, text=True
    ) as other:
        yield other, Path(other.stdout.readline().strip())
        other.kill()


def owned(source, host, folder):
    draft = drafts.new_run(experiment(source), "run")
    return replace(draft, run=draft.run.replace(owner=(host, str(folder))))


def test_only_a_dead_owners_folder_is_swept(holder):
    other, folder = holder
    Path(".resladder-mine").mkdir()
    with scratch_folder(Path()):
        assert (folder / "file").exists()
    other.kill()
    other.wait()
    with scratch_folder(Path()):
        assert not folder.exists()
    assert [path.name for path in Path().iterdir()] == [".resladder-mine"]


def test_a_second_run_of_a_name_is_refused_while_the_first_is_alive(store, source):
    class Stop(Exception):
        pass

    def start_again(record):
        if record.status == "running":
            with pytest.raises(BadInput, match="still running"):
                local.execute(store, drafts.new_run(experiment(source), "run"), print)
            raise Stop

    with pytest.raises(Stop):
        local.execute(store, drafts.new_run(experiment(source), "run"), start_again)


def test_the_same_command_takes_over_from_a_killed_run(store, source, holder):
    other, folder = holder
    first = owned(source, drafts.gethostname(), folder).record(store)
    with pytest.raises(BadInput, match="still running"):
        drafts.new_run(experiment(source), "run").record(store)
    other.kill()
    other.wait()
    assert drafts.new_run(experiment(source), "run").record(store).id == first.id


def test_a_run_on_another_machine_is_alive_while_it_writes(store, source, monkeypatch):
    first = owned(source, "elsewhere", "/tmp/absent").record(store)
    beat = StageRecord(stage=first.stages[0], status="running")
    monkeypatch.setattr(drafts.time, "sleep", lambda _: store.runs.write_stage("run", beat))
    with pytest.raises(BadInput, match="still running"):
        drafts.new_run(experiment(source), "run").record(store)
    monkeypatch.setattr(drafts.time, "sleep", lambda _: None)
    assert drafts.new_run(experiment(source), "run").record(store).id == first.id
