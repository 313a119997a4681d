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
        artifact = self.inputs[role]
        return partial(artifact.fetch, folder=self.scratch / Path(artifact.address).name)


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]
    device: str = "cpu"
