"""The account of how a source was read, which every command prints before it trains."""

from collections.abc import Iterable
from itertools import islice

from resladder.experiment.data import Split, TaskName
from resladder.labels.sets import NO_LABEL
from resladder.schema import Model

_NAMED_CLASSES = 20


class Reading(Model):
    layout: str = ""
    """As `data.layout` would state it."""
    description: str = ""
    task: TaskName = "single-label"
    classes: tuple[str, ...] = ()
    counts: dict[Split, int] = {}
    origins: dict[Split, str] = {}
    """The folder, file or share that each split comes from."""
    groups_from: str | None = None
    """What states each image's group, as in "the column 'patient'". None if nothing does."""
    label_files_used: tuple[str, ...] = ()
    label_files_ignored: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def strata(self) -> tuple[str, ...]:
        """The names of what samples are spread over."""
        return (*self.classes, NO_LABEL) if self.task == "multi-label" else self.classes

    def lines(self) -> list[str]:
        kind = "labels, any number an image" if self.task == "multi-label" else "classes"
        lines = [
            f"layout: {self.layout} ({self.description})",
            f"{kind} ({len(self.classes):,}): {listed(self.classes, _NAMED_CLASSES)}",
        ]
        for split, count in self.counts.items():
            origin = f", from {self.origins[split]}" if split in self.origins else ""
            lines.append(f"{split}: {counted(count, 'image')}{origin}")
        if self.label_files_used:
            lines.append(f"label files used: {listed(self.label_files_used, 10)}")
        if self.label_files_ignored:
            lines.append(f"label files ignored: {listed(self.label_files_ignored, 10)}")
        return lines + [f"notice: {notice}" for notice in self.notices]


def listed(names: Iterable[str], most: int = 3) -> str:
    rest = iter(names)
    first = ", ".join(name if name.isprintable() else repr(name) for name in islice(rest, most))
    more = sum(1 for _ in rest)
    return f"{first} and {more:,} more" if more else first


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
