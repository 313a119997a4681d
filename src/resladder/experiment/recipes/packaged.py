"""The packaged experiments."""

from importlib.resources import files

from resladder.errors import BadInput


def names() -> list[str]:
    entries = (entry.name for entry in files(__package__).iterdir())
    return sorted(name.removesuffix(".yaml") for name in entries if name.endswith(".yaml"))


def text(name: str) -> str:
    if name not in names():
        raise BadInput(f"{name!r} is neither a file nor a recipe ({', '.join(names())})")
    return (files(__package__) / f"{name}.yaml").read_text(encoding="utf-8")
