"""What a sweep found."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from resladder.runs.sweep import search
from resladder.store import Store
from resladder.store.sweeps import SweepRecord, SweepTrial


@dataclass(frozen=True)
class SweepResults:
    store: Store
    record: SweepRecord

    @property
    def trials(self) -> list[SweepTrial]:
        """Best first."""
        return search.ranked(self.record.trials)

    @property
    def best(self) -> SweepTrial:
        return next(trial for trial in self.trials if trial.status == "finished")

    @property
    def train_seconds(self) -> float:
        """Of the whole search. A stage that trials share counts once, and a reused one in full."""
        return sum(self.record.seconds.values())

    @cached_property
    def importance(self) -> dict[str, float]:
        """Empty if the trials are too few, or all scored alike."""
        return search.importance(self.record.sweep, self.record.trials)

    def best_values(self, path: str) -> str:
        """The values that one setting has in the best quarter of the trials."""
        values = [trial.settings[path] for trial in search.best_quarter(self.record.trials)]
        if self.record.sweep.space[path].choices:
            return ", ".join(dict.fromkeys(map(as_text, values)))
        return " to ".join(dict.fromkeys(map(as_text, (min(values), max(values)))))

    def document(self) -> dict[str, Any]:
        """What `sweep --json` prints."""
        record, best = self.record, self.best
        return {
            "name": record.name,
            "arm": record.sweep.arm,
            "split": "val",
            "best": {
                "number": best.number,
                "settings": best.settings,
                "val_top1": best.scores[-1],
                "run": record.best_run,
            },
            "importance": self.importance,
            "train_seconds": self.train_seconds,
            "trials": [trial.model_dump(mode="json") for trial in record.trials],
        }


def describe(trial: SweepTrial) -> str:
    outcome = trial.message or f"val top-1 {trial.scores[-1]:.2%}"
    settings = " ".join(assignments(trial.settings))
    return f"trial {trial.number} ({settings}): {trial.status}, {outcome}"


def assignments(settings: Mapping[str, Any]) -> list[str]:
    """As `--set` takes them."""
    return [f"{path}={as_text(value)}" for path, value in settings.items()]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
