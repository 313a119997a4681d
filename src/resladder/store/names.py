"""Names that point at runs, such as @live.

Each move is a new file, names/NAME/NUMBER.json, and the highest number holds. Only one writer can
create a given number, so a move is atomic on a folder and on S3, and the files are the history.
"""

import re
import time
from datetime import datetime
from typing import Any

from pydantic import Field

from resladder.errors import BadInput
from resladder.schema import Document, Name, check_name, is_name
from resladder.store.backends import Storage
from resladder.store.records import now

_WRITE_SECONDS = 2
"""In a folder, a new file is empty for an instant. If it stays so, its writer was killed."""


class Move(Document):
    name: Name
    number: int
    """Its place in the name's history, from 1."""
    run: Name
    reason: str
    """Why the move was allowed, as a sentence."""
    figures: dict[str, Any] = {}
    """What the gate measured, if it compared two models."""
    back_to: int | None = None
    """The number of the move that undoing this one restores. None if there is no earlier run."""
    warnings: tuple[str, ...] = Field(default=(), exclude=True)
    """For whoever made the move. They are not stored."""
    created: datetime = Field(default_factory=now)


class Names:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def resolve(self, name: str) -> str:
        """The name of the run that `name` points at."""
        return self.require(name).run

    def require(self, name: str) -> Move:
        if move := self.latest(name):
            return move
        known = ", ".join(f"@{other}" for other in self.targets()) or "none"
        raise BadInput(f"there is no name @{name} in {self.storage.uri}. Its names: {known}")

    def latest(self, name: str) -> Move | None:
        numbers = self._numbers(name)
        return self.read(name, numbers[-1]) if numbers else None

    def history(self, name: str) -> list[Move]:
        """Oldest first."""
        return [self.read(name, number) for number in self._numbers(name)]

    def targets(self) -> dict[str, str]:
        """The run that each name points at."""
        moves = (self.latest(name) for name in self.storage.folders("names") if is_name(name))
        return {move.name: move.run for move in moves if move}

    def read(self, name: str, number: int) -> Move:
        key = _key(name, number)
        return Move.parse(self.storage.read(key), f"{self.storage.uri}/{key}")

    def record(self, move: Move) -> Move:
        """Raises `FileExistsError` if another move took its number first."""
        key = _key(move.name, move.number)
        try:
            self.storage.create(key, move.encode())
        except FileExistsError:
            if not self.storage.read(key):
                time.sleep(_WRITE_SECONDS)
            if self.storage.read(key):
                raise
            return self.record(move.replace(number=move.number + 1))
        return move

    def _numbers(self, name: str) -> list[int]:
        folder = f"names/{check_name(name)}"
        files = (e.key.removeprefix(f"{folder}/") for e in self.storage.walk(folder) if e.size)
        return sorted(int(file[:8]) for file in files if re.fullmatch(r"\d{8}\.json", file))


def _key(name: str, number: int) -> str:
    return f"names/{name}/{number:08}.json"
