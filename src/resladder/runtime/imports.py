"""What a Python file imports, read from its text without running it."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name


def imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    """Absolute names, those inside functions too, but not those for type checkers alone.

    `from a import b` gives both `a` and `a.b`, since only the files show whether b is a module.
    """
    match tree:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            try:
                base = resolve_name("." * level + (module or ""), package)
            except ImportError:  # It climbs out of its package, and would fail if it ran.
                return
            yield from (base, *(f"{base}.{alias.name}" for alias in aliases))
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            for statement in tree.orelse:
                yield from imported_names(statement, package)
        case _:
            for child in ast.iter_child_nodes(tree):
                if not isinstance(child, ast.expr):
                    yield from imported_names(child, package)


def with_parents(name: str) -> list[str]:
    """Importing a.b.c runs a, a.b and a.b.c."""
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
