"""What a model is asked for. One module a task: its targets, loss, figures and decision rule."""

from typing import Protocol

from resladder.labels.sets import LabelSets
from resladder.tasks.multi_label import MultiLabel
from resladder.tasks.single_label import SingleLabel

Task = SingleLabel | MultiLabel


class Labelled(Protocol):
    """Says what labels mean, as a dataset's description does."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def label_sets(self) -> LabelSets | None: ...


def task_of(description: Labelled, thresholds: tuple[float, ...] | None = None) -> Task:
    classes = len(description.classes)
    if description.label_sets is None:
        return SingleLabel(classes)
    return MultiLabel.of(classes, description.label_sets, thresholds)
