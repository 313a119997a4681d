"""Finding the module of a `module:factory` net, and letting Python import it."""

import sys
from collections.abc import Iterable, Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_added: list[str] = []


def factories_in(fields: Any) -> list[str]:
    """Every factory that a dumped experiment or spec names."""
    if isinstance(fields, dict) and fields.get("family") == "custom":
        return [fields["factory"]]
    inner = fields.values() if isinstance(fields, dict) else fields
    if not isinstance(fields, dict | list | tuple):
        return []
    return sorted({factory for value in inner for factory in factories_in(value)})


def search_also(factories: Iterable[str], folders: Sequence[str | Path]) -> None:
    """Add to `sys.path` the first of these folders, or the working one, that holds each module.

    They come after Python's own path, and before the folders of earlier experiments.
    """
    places = [str(Path(folder).absolute()) for folder in (*folders, ".")]
    for factory in factories:
        invalidate_caches()
        holders = (place for place in places if PathFinder.find_spec(_top(factory), [place]))
        place = next(holders, None)
        if place is None or (place in sys.path and place not in _added):
            continue
        _added[:] = [place, *(other for other in _added if other != place and other in sys.path)]
        sys.path[:] = [*(entry for entry in sys.path if entry not in _added), *_added]


def folders_of(factories: Iterable[str]) -> tuple[str, ...]:
    """The folders from which these are imported, so that another process can find them."""
    folders = []
    for factory in factories:
        if spec := find_module(_top(factory)):
            places = spec.submodule_search_locations or [spec.origin or ""]
            folders += [str(Path(place).absolute().parent) for place in places if place]
    return tuple(dict.fromkeys(folders))


def find_module(name: str) -> ModuleSpec | None:
    """Where `import name` would read from today. Nothing is run, and what is loaded is ignored."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    package = find_module(parent)
    if not (package and package.submodule_search_locations):
        return None
    # By its last name alone, since a namespace package would look for its parent in sys.modules.
    spec = PathFinder.find_spec(last, list(package.submodule_search_locations))
    if spec and spec.origin is None:
        folders = (Path(folder, last) for folder in package.submodule_search_locations)
        spec.submodule_search_locations = [str(folder) for folder in folders if folder.is_dir()]
    return spec


def _top(factory: str) -> str:
    return factory.partition(":")[0].partition(".")[0]
