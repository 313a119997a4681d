"""Dividing a large DAG into DAGs of the size that Argo 4 allows."""

from collections import defaultdict
from itertools import groupby

from resladder.engines.names import task_name
from resladder.engines.pods import Document
from resladder.errors import BadInput
from resladder.store.records import Run

MOST_TASKS = 200
_PHASES = {"dataset": 0, "weights": 0, "report": 2}
"""Every arm needs the first phase, and the last needs every arm. Other kinds lie between."""


def nested(run: Run, tasks: list[Document]) -> tuple[list[Document], dict[str, list[Document]]]:
    """The tasks of the outer DAG, and those of each DAG that they name."""
    by_name = {task["name"]: task for task in tasks}
    parts = {f"part-{number}": names for number, names in enumerate(_parts(run), 1)}
    owner = {name: part for part, names in parts.items() for name in names}
    outer, inner = [], defaultdict(list)
    for part, names in parts.items():
        awaited = dict[str, None]()
        for name in names:
            task = dict(by_name[name])
            needs = task.pop("dependencies") or []
            awaited |= {owner[need]: None for need in needs if owner[need] != part}
            inner[part].append(task | _after([need for need in needs if owner[need] == part]))
        outer.append({"name": part, "template": part, **_after(list(awaited))})
    return outer, inner


def _parts(run: Run) -> list[list[str]]:
    """Task names, in dependency order. A chain of stages stays in one part if it fits in one.

    A part waits for the whole of any part that it needs, so this keeps the arms side by side.
    """
    phase = {stage.name: _PHASES.get(stage.kind, 1) for stage in run.to_run}
    root: dict[str, str] = {}
    chains: dict[tuple[int, str], list[list[str]]] = defaultdict(list)
    for stage in run.to_run:
        if (nodes := stage.nodes) > MOST_TASKS:
            raise BadInput(f"loop.nodes: Argo takes at most {MOST_TASKS}. Use --engine kubernetes")
        model = stage.inputs.get("model", "") if phase[stage.name] == 1 else ""
        root[stage.name] = root.get(model, stage.name)
        names = [task_name(stage.name, node) for node in range(nodes)]
        chains[phase[stage.name], root[stage.name]].append(names)

    parts: list[list[str]] = []
    for _, keys in groupby(sorted(chains, key=lambda key: key[0]), key=lambda key: key[0]):
        parts.append([])
        for chain in map(chains.__getitem__, keys):
            whole = [name for names in chain for name in names]
            for names in [whole] if len(whole) <= MOST_TASKS else chain:
                if len(parts[-1]) + len(names) > MOST_TASKS:
                    parts.append([])
                parts[-1] += names
    return parts


def _after(names: list[str]) -> Document:
    return {"dependencies": names} if names else {}
