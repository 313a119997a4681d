"""The store: artifacts, checkpoints and the records of runs. It is the only record there is.

artifacts/KIND/KEY/ID/   a stage's files, and manifest.json, which is written last
checkpoints/KEY/         the latest checkpoint of an unfinished stage
names/NAME/              one numbered file for each move of @NAME
runs/NAME/               run.json, and one file a stage under stages/
series/NAME/             the files of each night that was refused
sources/DIGEST/          a local source, uploaded for a cluster
sweeps/NAME/             sweep.json
"""

import os

from resladder.store.artifacts import Artifacts
from resladder.store.backends import open_storage
from resladder.store.names import Names
from resladder.store.records import Runs
from resladder.store.sweeps import Sweeps

DEFAULT_STORE = "resladder-store"


class Store:
    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        uri = uri or os.environ.get("RESLADDER_STORE") or DEFAULT_STORE
        self.storage = open_storage(os.fspath(uri))
        self.uri = self.storage.uri
        self.artifacts = Artifacts(self.storage)
        self.names = Names(self.storage)
        self.runs = Runs(self.storage)
        self.sweeps = Sweeps(self.storage)
