"""What a stage is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from resladder.store import Store
from resladder.store.artifacts import Artifact


@dataclass(frozen=True)
class Context:
    store: Store
    run: str
    inputs: dict[str, Artifact]
    scratch: Path
    checkpoint: str
    """The folder in the store where the stage may keep unfinished work."""
    progress: Callable[[str], None]

    @property
    def out(self) -> Path:
        """The files written here become the artifact."""
        return self.scratch / "out"

    def locate(self, role: str) -> Callable[[str], Path]:
        """Gives the local path of any file of an input, fetching it when first asked."""
        return partial(self.inputs[role].fetch, folder=self._copies(role))

    def fetched(self, role: str) -> dict[str, str]:
        """The digest of each file of an input that has been asked for."""
        files = self.inputs[role].manifest.files
        return {name: f.sha256 for name, f in files.items() if (self._copies(role) / name).exists()}

    def _copies(self, role: str) -> Path:
        return self.scratch / Path(self.inputs[role].address).name


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]
    device: str = "cpu"
