"""A model as files that need no resladder. Each takes `uint8` N×C×H×W images, for any N."""

import json
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from resladder.errors import BadInput
from resladder.extras import require
from resladder.scratch import scratch_folder
from resladder.serving.destination import check_replaceable
from resladder.serving.labelled import DataSource
from resladder.serving.origin import EXPORT, Origin
from resladder.serving.quantise import Quantised, compare, quantise
from resladder.serving.samples import choose_samples
from resladder.store.artifacts import Artifact

if TYPE_CHECKING:
    import onnx

    from resladder.serving.predictor import Predictor

_UNKNOWN_SHARE = 0.05


class Exported(list[Path]):
    """The files that were written."""

    int8: Quantised | None = None

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n{self.int8}" if self.int8 else "")


def export(model: "Predictor", path: Path, int8: bool, data: DataSource | None) -> Exported:
    if data and not int8:
        raise BadInput("--data is used only with --int8")
    if int8 and path.suffix.lower() != ".onnx":
        raise BadInput(f"--int8 needs an --out that ends in .onnx, not {path.name!r}")
    check_replaceable(path)
    origin, written = _origin(model), Exported()
    samples = choose_samples(model.card, origin, data) if int8 else None
    path.parent.mkdir(parents=True, exist_ok=True)
    # Written aside, so that a failed export leaves an earlier file whole.
    with scratch_folder(within=path.parent) as aside:
        draft = aside / path.name
        _write(model, origin, draft)
        if samples:
            floats = draft.replace(aside / f"float32-{path.name}")
            quantise(floats, draft, samples)
            _describe_onnx(draft, _description(model))
            written.int8 = compare(floats, draft, samples)
            floats.unlink()
        written += [file.replace(path.with_name(file.name)) for file in sorted(aside.iterdir())]
    return written


def store_export(model: "Predictor") -> Artifact:
    origin = _origin(model)
    return origin.stored_export() or origin.store_export(partial(_write, model, origin))


def _origin(model: "Predictor") -> Origin:
    if origin := model.find_origin():
        return origin
    raise BadInput(f"the store does not have the run that {model.name} came from. Give --store")


def _write(model: "Predictor", origin: Origin, path: Path) -> None:
    """Tracing a net takes seconds, so the store's ONNX file is used if there is one."""
    suffix, description = path.suffix.lower(), _description(model)
    if suffix == ".onnx":
        require("onnx")
        if stored := origin.stored_export():
            stored.fetch(EXPORT, path.parent).replace(path)
            _describe_onnx(path, description)
            return
    from resladder.runtime.bundle import exportable
    from resladder.serving import torch_files

    if suffix == ".onnx":
        _save_onnx(torch_files.as_onnx(exportable(origin.model), model.card), description, path)
    elif suffix == ".pt2":
        torch_files.write_program(exportable(origin.model), model.card, description, path)
    else:
        torch_files.write_weights(exportable(origin.model), description, path)


def _description(model: "Predictor") -> dict[str, Any]:
    held_out, unknown = model.net.held_out(exported=True), None
    if held_out:
        with suppress(BadInput):  # There may be too few held-out images.
            threshold = held_out.unknown_below(_UNKNOWN_SHARE)
            unknown = {"share": _UNKNOWN_SHARE, "familiarity": threshold}
    return model.card.document() | {"unknown": unknown, "held_out": held_out and asdict(held_out)}


def _describe_onnx(path: Path, description: dict[str, Any]) -> None:
    import onnx

    _save_onnx(onnx.load(path), description, path)


def _save_onnx(model: "onnx.ModelProto", description: dict[str, Any], path: Path) -> None:
    """The description replaces all the metadata, since users parse every value as JSON."""
    import onnx

    onnx.helper.set_model_props(model, {key: json.dumps(v) for key, v in description.items()})
    onnx.save(model, path)
