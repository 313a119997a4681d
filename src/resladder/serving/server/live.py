"""The model that a server answers with, which changes when its @NAME moves."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resladder.errors import BadInput
from resladder.runs.results import Results
from resladder.serving.judging import Judged
from resladder.serving.loading import is_file, load_model
from resladder.serving.predictions import Prediction
from resladder.serving.predictor import Predictor
from resladder.serving.runs import load_run
from resladder.store import Store


class Served(NamedTuple):
    version: str
    """The run's name, or the file's without its suffix."""
    model: Predictor
    answer: Callable[[str, Judged], Prediction]


class Live:
    """A request reads `current` once, so one model gives its whole answer."""

    def __init__(
        self,
        model: str,
        store: Store,
        arm: str | None = None,
        unknown: float | None = None,
        precision: float | None = None,
    ) -> None:
        self._store, self._arm, self._marks = store, arm, (unknown, precision)
        if is_file(model, store):
            self.name, self._is_followed = Path(model).stem, False
            self.current = self._checked(self.name, load_model(model, arm, store=store))
        else:
            self.name, self._is_followed = model.removeprefix("@"), model.startswith("@")
            self.current = self._load(model)

    def refresh(self) -> bool:
        """Switch to the run that the name now points at. A failure leaves the old model in use."""
        run = self._store.names.resolve(self.name)
        has_moved = run != self.current.version
        if has_moved:
            self.current = self._load(run)
        return has_moved

    @contextmanager
    def following(self, seconds: float, say: Callable[[str], None]) -> Iterator[None]:
        """Refresh this often during the block, if the model was given as an @NAME."""
        stopped = threading.Event()

        def follow() -> None:
            said = None
            while not stopped.wait(seconds):
                try:
                    message = f"now serving {self.current.model.name}" if self.refresh() else None
                except Exception as error:  # The store may be down, or the new export damaged.
                    message = f"warning: still serving {self.current.model.name}: {error}"
                if message and message != said:
                    say(message)
                said = message

        if self._is_followed:
            threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _load(self, run: str) -> Served:
        results = Results.read(self._store, run)
        return self._checked(results.name, load_run(results, self._arm, exported=True))

    def _checked(self, version: str, model: Predictor) -> Served:
        """The first call is slow, and shows that the net works before a request depends on it."""
        blank = np.zeros((1, model.card.channels, model.size, model.size), np.uint8)
        if not np.isfinite(model.net.judge(blank)[0]).all():
            raise BadInput(f"{model.name} gives scores that are not numbers. Train it again")
        return Served(version, model, model.answering(1, *self._marks))
