"""YAML with every scalar left as text.

The field that a value lands in gives it its type. So `1e-3` is a number as a rate, and `no` or
`12e345` is still that text as a name.
"""

from itertools import count
from typing import Any

import yaml

from resladder import limits
from resladder.errors import BadInput

_NULLS = ("", "~", "null")


def parse_yaml(text: str | bytes, origin: str) -> Any:
    if len(text) > limits.EXPERIMENT_BYTES:
        raise BadInput(f"{origin} is larger than {limits.EXPERIMENT_BYTES // 1024} KiB")
    values = count(1)

    def convert(node: yaml.Node, depth: int) -> Any:
        if next(values) > limits.EXPERIMENT_VALUES or depth > limits.EXPERIMENT_DEPTH:
            raise BadInput(
                f"{origin} expands past {limits.EXPERIMENT_VALUES:,} values or "
                f"{limits.EXPERIMENT_DEPTH} levels: check its aliases"
            )
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = f"{origin}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(f"{line}: a key must be plain text")
            if key.value in own:
                raise BadInput(f"{line}: the key {key.value!r} is given twice")
            item = convert(value, depth + 1)
            if key.value != "<<":
                own[key.value] = item
                continue
            for parent in reversed(item) if isinstance(item, list) else [item]:
                if not isinstance(parent, dict):
                    raise BadInput(f"{line}: << takes a mapping")
                merged |= parent
        return merged | own

    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise BadInput(f"{origin} is not valid YAML: {error}") from error
    except RecursionError:
        raise BadInput(f"{origin} is nested past {limits.EXPERIMENT_DEPTH} levels") from None
    return None if root is None else convert(root, 0)
