"""From a file or a recipe's name, with overrides, to a checked experiment."""

import difflib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from resladder import limits
from resladder.errors import BadInput
from resladder.experiment import recipes
from resladder.experiment.bounds import check_numbers
from resladder.experiment.factories import factories_in, search_also
from resladder.experiment.settings import Experiment
from resladder.experiment.text import parse_yaml
from resladder.models.families import FAMILY_NAMES, expand_shorthand
from resladder.schema import Model


def load_experiment(
    experiment: str | Path,
    *,
    data: str | Path | None = None,
    seed: int | None = None,
    length: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Experiment:
    """Read a YAML file or a packaged recipe. `settings` maps dotted paths to new values."""
    path = Path(experiment).expanduser()
    is_file, fields = path.is_file(), read_fields(experiment)
    fields.pop("sweep", None)
    fields.setdefault("name", path.stem)
    _resolve_weight_files(fields, path.parent if is_file else Path())

    options = {"data.source": data and str(data), "seeds": None if seed is None else [seed]}
    given = {key: value for key, value in options.items() if value is not None}
    changes = {**(settings or {}), **given}
    loaded = revise(fields, changes, str(experiment))
    if length is not None:
        loaded = revise(loaded.written(), {"length": loaded.length * length}, "--length")

    # A path in a file is relative to that file, and one on the command line to the shell.
    home = path.parent if is_file else Path()
    search_also(factories_in(loaded.model_dump()), [home])
    source = resolve_source(loaded.data.source, Path() if "data.source" in changes else home)
    return loaded.replace(data=loaded.data.replace(source=source))


def read_fields(experiment: str | Path) -> dict[str, Any]:
    """All that a YAML file or a packaged recipe holds, its `sweep` block too, unchecked."""
    path = Path(experiment).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            fields = parse_yaml(file.read(limits.EXPERIMENT_BYTES + 1), str(path))
    else:
        fields = parse_yaml(recipes.text(str(experiment)), str(experiment))
    if not isinstance(fields, dict):
        raise BadInput(f"{path} holds no settings. Start from `resladder init demo`")
    return fields


def resolve_source(source: str, folder: Path = Path()) -> str:
    if not source or "://" in source or source.startswith("sample:"):
        return source
    return str((folder / Path(source).expanduser()).resolve())


def parse_settings(assignments: Iterable[str], option: str = "--set") -> dict[str, Any]:
    """Read `PATH=VALUE` pairs. A value that opens with a bracket or a quote is YAML."""
    settings = {}
    for assignment in assignments:
        path, equals, value = assignment.partition("=")
        if not (path and equals):
            raise BadInput(
                f"{option} takes PATH=VALUE, such as solver.rate=0.1, not {assignment!r}"
            )
        structured = value == "null" or value.startswith(("[", "{", '"', "'"))
        settings[path] = parse_yaml(value, f"{option} {path}") if structured else value
    return settings


def revise(fields: dict[str, Any], settings: Mapping[str, Any], origin: str) -> Experiment:
    """Apply dotted settings to an experiment's fields, and check the result."""
    fields = deepcopy(fields)
    for path, value in settings.items():
        _assign(fields, path, value)
    _resolve_weight_files(fields, Path())
    try:
        experiment = Experiment.model_validate(fields)
    except ValidationError as error:
        raise BadInput(f"{origin} is not a valid experiment:\n{explain(error)}") from None
    check_numbers(experiment)
    return experiment


def explain(error: ValidationError, model: type[Model] = Experiment) -> str:
    """One indented line for each field at fault."""
    # An invalid item also makes its list "too short", which would only mislead.
    causes = [cause for cause in error.errors() if cause["type"] != "too_short"]
    return "\n".join(f"  {_explain(cause, model)}" for cause in (causes or error.errors())[:10])


def _resolve_weight_files(node: Any, folder: Path) -> None:
    if isinstance(node, dict) and node.get("family") and isinstance(node.get("file"), str):
        node["file"] = resolve_source(node["file"], folder)
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _resolve_weight_files(child, folder)


def _assign(fields: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    node: Any = fields
    for part in parents:
        key = _key(node, part, path)
        child = node[key] if isinstance(node, list) else node.get(key)
        if part == "data" and isinstance(child, str):
            child = {"source": child}
        elif part == "net" and (child is None or isinstance(child, str)):
            child = deepcopy(expand_shorthand(child or "net-3"))
        node[key] = {} if child is None else child
        node = node[key]
    if parents == ["arms"] and value is None and last in node:
        del node[last]
    else:
        node[_key(node, last, path)] = value


def _key(node: Any, part: str, path: str) -> Any:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise BadInput(f"cannot set {path}: {node!r} has no {part!r} inside it")
    if not part.isdecimal() or int(part) >= len(node):
        raise BadInput(f"cannot set {path}: {part!r} is not an index from 0 to {len(node) - 1}")
    return int(part)


def _explain(cause: ErrorDetails, model: type[Model]) -> str:
    parts = [str(part) for part in cause["loc"]]
    field = ".".join(
        part
        for before, part in zip(["", *parts], parts, strict=False)
        if not (before == "net" and part in FAMILY_NAMES)
    )
    if cause["type"] == "extra_forbidden":
        return f"{field}: {_misplaced(parts[-1], model)}"
    if cause["type"] == "value_error":
        return f"{field}: {cause['ctx']['error']}"
    given = f" (given {cause['input']!r})" if isinstance(cause["input"], str | int | float) else ""
    return f"{field}: {cause['msg']}{given}"


def _misplaced(key: str, model: type[Model]) -> str:
    """Where an unknown key belongs, or the known key that it resembles."""
    schema = model.model_json_schema()
    sections = schema["$defs"] | {"": schema}
    homes = {known: name for name, own in sections.items() for known in own.get("properties", ())}
    if key not in homes:
        close = difflib.get_close_matches(key, homes, n=1)
        return "unknown key" + (f". Did you mean {close[0]!r}?" if close else "")
    if (section := homes[key].lower()) in model.model_fields:
        return f"this key belongs in another section. Did you mean {section}.{key}?"
    return "this key belongs in another section"
