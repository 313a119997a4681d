"""A plan's stages, drawn as text."""

from collections.abc import Collection, Sequence

from rich.text import Text
from rich.tree import Tree

from resladder.experiment.specs import Stage


def as_tree(stages: Sequence[Stage]) -> Tree:
    """Each stage under the one that gives its model, or else its data."""
    root = Tree("", hide_root=True)
    nodes: dict[str, Tree] = {}
    for stage in stages:
        parent = nodes.get(stage.inputs.get("model") or stage.inputs.get("dataset", ""), root)
        nodes[stage.name] = (root if stage.kind == "report" else parent).add(Text(stage.name))
    return root


def as_mermaid(stages: Sequence[Stage]) -> str:
    ids = {stage.name: f"s{index}" for index, stage in enumerate(stages)}
    lines = ["flowchart LR"]
    for name, parents in direct_inputs(stages).items():
        label = "".join(c if c.isalnum() or c in "-_ " else f"#{ord(c)};" for c in name)
        lines.append(f'  {ids[name]}["{label}"]')
        lines += [f"  {ids[parent]} --> {ids[name]}" for parent in parents]
    return "\n".join(lines)


def direct_inputs(stages: Sequence[Stage], hidden: Collection[str] = ()) -> dict[str, list[str]]:
    """Each stage's inputs, less any that a longer path implies. Edges pass through `hidden`."""
    ancestors: dict[str, set[str]] = {}
    direct: dict[str, list[str]] = {}
    for stage in stages:
        given = (direct[n] if n in hidden else [n] for n in stage.upstream if n in direct)
        parents = list(dict.fromkeys(name for names in given for name in names))
        implied = set[str]().union(*(ancestors[name] for name in parents))
        ancestors[stage.name] = implied | set(parents)
        direct[stage.name] = [name for name in parents if name not in implied]
    return {name: parents for name, parents in direct.items() if name not in hidden}
