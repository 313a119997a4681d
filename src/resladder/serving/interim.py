"""Until data.build has this."""

from pathlib import Path
from typing import Any

from resladder.data.pack import pack
from resladder.data.part_writer import write_part
from resladder.data.sources.tree import Found
from resladder.decoding import Decoding
from resladder.experiment.specs import DatasetSpec


def build_from(found: Found, spec: DatasetSpec, out: Path, scratch: Path) -> dict[str, Any]:
    decoding = Decoding(version=spec.decoding_version, fit=spec.data.fit)
    write_part(found, found.reading.classes, spec.sizes, decoding, scratch, lambda *_: None)
    return pack([scratch.joinpath], spec.data, spec.sizes, out)
