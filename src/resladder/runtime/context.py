"""What a stage is given, and what it gives back."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from resladder.store import Store
from resladder.store.artifacts import Artifact
from resladder.store.records import now


@dataclass(frozen=True)
class Context:
    store: Store
    run: str
    inputs: dict[str, Artifact]
    scratch: Path
    checkpoint: str
    """The folder in the store where the stage may keep unfinished work."""
    progress: Callable[[str], None]
    started: datetime = field(default_factory=now)
    datasets: Path | None = None
    """Where the stages that run in this process keep their copies of datasets' files."""

    @property
    def is_forced(self) -> bool:
        """Whether the stage must do its work anew, whatever earlier runs have left."""
        state = self.store.runs.state(self.run)
        own = (name for name, r in state.records.items() if r.checkpoint == self.checkpoint)
        return next(own, None) in state.run.forced

    @property
    def out(self) -> Path:
        """The files written here become the artifact."""
        return self.scratch / "out"

    def locate(self, role: str) -> Callable[[str], Path]:
        """Gives the local path of any file of an input, fetching it when first asked."""
        return partial(self._fetch, role)

    def fetched(self, role: str) -> dict[str, str]:
        """The digest of each file of an input that has been asked for."""
        files = self.inputs[role].manifest.files
        return {name: f.sha256 for name, f in files.items() if (self._copies(role) / name).exists()}

    def _fetch(self, role: str, name: str) -> Path:
        artifact, own = self.inputs[role], self._copies(role)
        if role == "dataset" and self.datasets and not (own / name).exists():
            own.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                (own / name).hardlink_to(artifact.fetch(name, self.datasets / own.name))
        return artifact.fetch(name, own)

    def _copies(self, role: str) -> Path:
        return self.scratch / Path(self.inputs[role].address).name


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]
    device: str = "cpu"
