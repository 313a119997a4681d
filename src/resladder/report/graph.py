"""A plan's stages, drawn as text."""

from collections.abc import Sequence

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
    """An edge that a longer path implies is left out."""
    ids = {stage.name: f"s{index}" for index, stage in enumerate(stages)}
    ancestors: dict[str, set[str]] = {}
    lines = ["flowchart LR"]
    for stage in stages:
        implied = set[str]().union(*(ancestors[name] for name in stage.upstream))
        ancestors[stage.name] = implied | set(stage.upstream)
        label = "".join(c if c.isalnum() or c in "-_ " else f"#{ord(c)};" for c in stage.name)
        lines.append(f'  {ids[stage.name]}["{label}"]')
        lines += [f"  {ids[n]} --> {ids[stage.name]}" for n in stage.upstream if n not in implied]
    return "\n".join(lines)
