"""What a model is asked for. One module a task: its targets, loss, figures and decision rule."""

from typing import Protocol

from resladder.tasks.single_label import SingleLabel, Task


class Labelled(Protocol):
    """Says what labels mean, as a dataset's description does."""

    @property
    def classes(self) -> tuple[str, ...]: ...


def task_of(description: Labelled) -> Task:
    return SingleLabel(len(description.classes))
