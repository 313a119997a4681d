import gc
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import pytest
import yaml
from hypothesis import HealthCheck, settings
from support import images
from support.experiments import LADDER, LEARNING, experiment
from support.minio import Minio, new_bucket

import resladder
from resladder.allocator import keep_freed_memory
from resladder.cli import main
from resladder.store.backends import open_storage

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# As in a small pod. Rounding depends on it, and tests run side by side. torch is not imported yet.
os.environ["OMP_NUM_THREADS"] = "1"
# Otherwise every process that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000)  # Imports make millions of objects, and none of them is garbage.
keep_freed_memory()  # As every stage does. Tests that call the mathematics need it as much.
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "families: takes minutes, so it runs only with -m families")


def pytest_collection_modifyitems(config, items):
    if "families" not in config.option.markexpr:
        items[:] = [item for item in items if not item.get_closest_marker("families")]


def pytest_collection_finish():
    gc.freeze()  # Every full collection would otherwise walk through all that was imported.


class Reply(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, and so has its own default store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RESLADDER_STORE", raising=False)


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["resladder", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Reply(ended.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return images.write(tmp_path_factory.mktemp("source"), images.class_files())


@pytest.fixture
def tiny(tmp_path, source):
    """The path of an experiment file."""
    path = tmp_path / "tiny.yaml"
    path.write_text(yaml.safe_dump(LADDER | {"data": str(source)}, sort_keys=False))
    return path


@pytest.fixture(scope="session")
def finished(tmp_path_factory, source):
    """A run that tests only read."""
    return resladder.run(experiment(source), "first", store=tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def learned(tmp_path_factory, source):
    return resladder.run(
        experiment(source, LEARNING), "first", store=tmp_path_factory.mktemp("store")
    )


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    """Puts an archive's files in the test's folder. Each archive is decompressed only once."""

    @cache
    def unpacked(archive):
        shutil.unpack_archive(archive, folder := tmp_path_factory.mktemp("archive"), filter="data")
        return folder

    return lambda archive: shutil.copytree(unpacked(archive), ".", dirs_exist_ok=True)


@pytest.fixture(scope="session")
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")

    return find


@pytest.fixture(scope="session")
def minio(tmp_path_factory, program):
    program("minio")
    server = Minio(tmp_path_factory.mktemp("minio"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def bucket(minio, monkeypatch):
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    return new_bucket()


@pytest.fixture
def uploaded(bucket):
    """The same images as `source`, on S3."""
    storage = open_storage(f"{bucket}/images")
    for name, content in images.class_files().items():
        storage.write(name, content)
    return storage.uri


@pytest.fixture(scope="session")
def in_own_mounts(program):
    """Runs a command after some mounts that nothing else sees."""
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "none", "/mnt"]).returncode:
        pytest.skip("this machine allows no private mounts")

    def call(mounts, command):
        script = f'{mounts} && exec "$@"'
        return subprocess.run(
            [*unshare, "sh", "-c", script, "sh", *command], capture_output=True, text=True
        )

    return call
