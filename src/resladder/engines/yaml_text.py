"""Documents as YAML that every engine reads back as it was meant."""

import re
from collections.abc import Iterable

import yaml

from resladder.engines.pods import Document

_CLEARLY_TEXT = re.compile(r"(?![yYnN]$)(--|/)?[A-Za-z][\w./=:@-]*", re.ASCII)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    """Go's YAML reads `y` as true and `12e345` as a number, though PyYAML would not quote them."""
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if _CLEARLY_TEXT.fullmatch(text) else "'"
    )


_Dumper.add_representer(str, _represent_text)


def as_yaml(documents: Iterable[Document]) -> str:
    return yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20
    )
