"""The part of resladder that each kind of stage runs, found from its imports."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from resladder.runtime.imports import imported_names, with_parents

PACKAGE = Path(__file__).parent.parent
_DECIDES_NOTHING = ("api", "cli", "engines", "experiment.recipes", "signals", "store")
"""These start a stage or move its bytes, and cannot change its result."""
_BUILDS_NO_NET = ("dataset", "report")
"""These read specs, whose families name the modules of their networks, but they run none."""
_NAMED_IN_TEXT = re.compile(r'"(resladder|\{__package__\})((?:\.\w+)+)(?::\w+)?"')


@cache
def code_digest(kind: str) -> str:
    digest = hashlib.sha256()
    for file in code_files(kind):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def code_files(kind: str) -> list[Path]:
    """The stage's module, all that it imports or names in a string, and their data files."""
    files: set[Path] = set()
    seen, waiting = set(), [f"resladder.stages.{kind}"]
    while waiting:
        name = waiting.pop()
        if name in seen or not (file := _file_of(name)):
            continue
        seen.add(name)
        files.add(file)
        imported, named = _uses(file)
        if kind in _BUILDS_NO_NET:
            named = [module for module in named if not module.startswith("resladder.models.")]
        waiting += [*with_parents(name), *imported, *named]
    data = (found for folder in {file.parent for file in files} for found in _data_files(folder))
    return sorted({*files, *data})


def _file_of(name: str) -> Path | None:
    top, _, inner = name.partition(".")
    if top != "resladder" or not inner or set(with_parents(inner)) & set(_DECIDES_NOTHING):
        return None
    path = PACKAGE.joinpath(*inner.split("."))
    return next((f for f in (path / "__init__.py", path.with_suffix(".py")) if f.is_file()), None)


@cache
def _uses(file: Path) -> tuple[list[str], list[str]]:
    text = file.read_text(encoding="utf-8")
    package = ".".join(("resladder", *file.parent.relative_to(PACKAGE).parts))
    named = [
        (top if top == "resladder" else package) + inner
        for top, inner in _NAMED_IN_TEXT.findall(text)
    ]
    return list(imported_names(ast.parse(text), package)), named


def _data_files(package: Path) -> Iterator[Path]:
    """Templates and the like: the files in a package's folders that are not packages."""
    for folder in package.iterdir():
        if folder.is_dir() and folder.name != "__pycache__" and not any(folder.glob("*.py")):
            yield from (file for file in folder.glob("[!.]*") if file.is_file())
