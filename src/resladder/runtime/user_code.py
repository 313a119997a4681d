"""The code behind a `module:factory` net: local files by content, and libraries by version."""

import ast
import hashlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module, metadata
from pathlib import Path

from resladder.errors import BadInput
from resladder.experiment.factories import find_module, folders_of, search_also
from resladder.runtime.imports import imported_names, with_parents
from resladder.runtime.reloading import reload_if_stale
from resladder.store.artifacts import Artifact, UserCode, file_digest

_IN_EVERY_KEY = ("torch", "numpy", "resladder")
_IMPORTS_BY_NAME = re.compile(rb"\b(import_module|__import__|spec_from_file_location|pkgutil)\b")
_FILE_NAME = re.compile(r"[\w ./-]{1,200}")


def read_code(factory: str) -> UserCode:
    """Describe the factory's code as it is on disk, and see that this is the code that will run."""
    name = factory.partition(":")[0]
    if not _file_of(name):
        raise BadInput(
            f"net: cannot import {factory}. Put its module in a file beside the experiment or in "
            "the working directory, or install it"
        )
    scan = _Scan.of(name)
    reload_if_stale(scan.modules, scan.data)
    if scan.edits_path:  # Only running it shows where its imports lead.
        try:
            import_module(name)
        except ImportError as error:
            raise BadInput(f"net: cannot import {factory}: {error}") from error
        scan = _Scan.of(name)
        reload_if_stale(scan.modules, scan.data)
    return UserCode(folders=folders_of([factory]), parts=dict(sorted(scan.parts.items())))


def changed_code(artifact: Artifact) -> str | None:
    """Say how the code of a model's own nets differs from the code that trained it, if it does.

    Call it before loading the model: it also lets Python import that code from where it was then.
    """
    changes = []
    for factory, trained in artifact.manifest.user_code.items():
        search_also([factory], trained.folders)
        old, new = trained.parts, read_code(factory).parts
        if differing := sorted(part for part in old | new if old.get(part) != new.get(part)):
            more = f" and {len(differing) - 5} more" if len(differing) > 5 else ""
            changes.append(
                f"the code of {factory} has changed since the model was trained "
                f"({', '.join(differing[:5])}{more}), so its answers may be wrong. "
                "Restore that code, or train again"
            )
    return "; ".join(changes) or None


@dataclass
class _Scan:
    """All that one module imports, directly or not."""

    parts: dict[str, str] = field(default_factory=dict)
    modules: dict[str, Path] = field(default_factory=dict)
    """The local ones."""
    data: set[Path] = field(default_factory=set)
    edits_path: bool = False

    @classmethod
    def of(cls, module: str) -> "_Scan":
        scan, seen, waiting = cls(), set(), [module]
        installed: dict[str, list[metadata.Distribution]] = {}
        while waiting:
            name = waiting.pop()
            top = name.partition(".")[0]
            is_standard = top in sys.stdlib_module_names and top != module.partition(".")[0]
            if name in seen or is_standard or top in _IN_EVERY_KEY:
                continue
            seen.add(name)
            if top not in installed:
                installed[top] = list(_distributions_of(top))
                for distribution in installed[top]:
                    scan._add_library(distribution)
            if not installed[top] and (file := _file_of(name)):
                waiting += [*with_parents(name), *scan._add_module(name, file)]
        return scan

    def _add_module(self, name: str, file: Path) -> list[str]:
        """Gives the names of the modules that it may import."""
        content = file.read_bytes()
        self.parts[name], self.modules[name] = hashlib.sha256(content).hexdigest(), file
        if file.suffix != ".py":
            return []
        try:
            tree = ast.parse(content, str(file))
        except SyntaxError as error:
            raise BadInput(f"net: {file}, line {error.lineno}: {error.msg}") from error
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        names = list(imported_names(tree, package))
        texts = {
            node.value
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        self._add_data(name, file.parent, set(filter(_FILE_NAME.fullmatch, texts)))
        self.edits_path |= b"sys.path" in content
        if _IMPORTS_BY_NAME.search(content):
            names += [text for text in texts if all(map(str.isidentifier, text.split(".")))]
            names.append(f"{package}.*")
        for starred in [name for name in names if name.endswith(".*")]:
            names += _modules_in(starred.removesuffix(".*"), file.parent)
        return [name for name in names if not name.endswith(("*", "__main__"))]

    def _add_data(self, module: str, folder: Path, texts: set[str]) -> None:
        """A file that the module names, such as its configuration, counts as part of it."""
        subfolders = [text for text in texts if text.strip("./") and os.path.isdir(folder / text)]
        for path in (Path(inner, text) for inner in ("", *subfolders) for text in texts):
            if os.path.isfile(folder / path):
                self.parts[f"{module}'s {path}"] = file_digest(folder / path)
                self.data.add(folder / path)

    def _add_library(self, distribution: metadata.Distribution) -> None:
        name = distribution.name.lower()
        if name in _IN_EVERY_KEY or name in self.parts:
            return
        self.parts[name] = distribution.version
        for requirement in distribution.requires or ():
            if "extra" not in requirement.partition(";")[2]:
                for needed in metadata.distributions(name=re.split(r"[^\w.-]", requirement)[0]):
                    self._add_library(needed)


def _modules_in(package: str, beside: Path) -> list[str]:
    """Every module of a package. With no package, every module in the folder `beside`."""
    spec = find_module(package) if package else None
    folders = (spec and spec.submodule_search_locations) or () if package else [str(beside)]
    return [found.name for found in pkgutil.iter_modules(folders, package and f"{package}.")]


def _file_of(name: str) -> Path | None:
    if name == "__main__":
        script = getattr(sys.modules[name], "__file__", None)
        return Path(script).absolute() if script else None
    spec = find_module(name)
    return Path(spec.origin).absolute() if spec and spec.origin and spec.has_location else None


def _distributions_of(top: str) -> Iterator[metadata.Distribution]:
    """The releases that installed a module. What came from a folder can change without one."""
    owned = re.compile(rf"^{re.escape(top)}[/.]", re.MULTILINE)
    for distribution in metadata.distributions(path=list(folders_of([top]))):
        is_direct = distribution.read_text("direct_url.json")
        is_conda = "conda" in (distribution.read_text("INSTALLER") or "")
        if (is_conda or not is_direct) and owned.search(distribution.read_text("RECORD") or ""):
            yield distribution
