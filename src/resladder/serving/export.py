"""A model as files that need no resladder. Each takes `uint8` N×C×H×W images, for any N."""

import json
import logging
import warnings
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from resladder.data.database import Decoding
from resladder.ensemble.model import Ensemble
from resladder.errors import BadInput
from resladder.models.classifier import Classifier
from resladder.runtime.bundle import storable
from resladder.serving.destination import check_replaceable
from resladder.serving.quantise import Quantised, Samples, quantise


class _Scores(nn.Module):
    def __init__(self, model: Classifier | Ensemble) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.confidences(images)


class Exported(list[Path]):
    """The files that were written."""

    int8: Quantised | None = None

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n{self.int8}" if self.int8 else "")


def export(
    model: Classifier | Ensemble, decoding: Decoding, path: Path, int8: Samples | None = None
) -> Exported:
    writers = {".onnx": _write_onnx, ".pt2": _write_program, ".safetensors": _write_weights}
    if path.suffix.lower() not in writers:
        raise BadInput(f"--out must end in {', '.join(writers)}, not {path.name!r}")
    needed = ["onnxscript", *(["onnxruntime"] if int8 else [])]
    if path.suffix.lower() == ".onnx" and not all(map(find_spec, needed)):
        raise BadInput("writing ONNX needs `pip install 'resladder[onnx]'`")
    check_replaceable(path)
    if path.suffix.lower() == ".safetensors":
        check_replaceable(path.with_suffix(".json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    # Written aside, so that a failed export leaves an earlier file whole.
    with TemporaryDirectory(dir=path.parent, prefix=".resladder-") as aside:
        writers[path.suffix.lower()](model, _description(model, decoding), Path(aside, path.name))
        written = Exported()
        if int8:
            floats = Path(aside, path.name).replace(Path(aside, f"float32-{path.name}"))
            written.int8 = quantise(floats, Path(aside, path.name), int8)
            floats.unlink()
        written += [
            file.replace(path.with_name(file.name)) for file in sorted(Path(aside).iterdir())
        ]
    return written


def _description(model: Classifier | Ensemble, decoding: Decoding) -> dict[str, Any]:
    blueprint = model.blueprint
    return {
        "format": 1,
        "classes": blueprint.classes,
        "size": blueprint.size,
        "channels": blueprint.channels,
        "fit": decoding.fit,
        "decoding_version": decoding.version,
        "pixel_range": decoding.pixel_range,
    }


def _program(model: Classifier | Ensemble) -> torch.export.ExportedProgram:
    size, channels = model.blueprint.size, model.blueprint.channels
    example = torch.zeros(2, channels, size, size, dtype=torch.uint8)
    shapes = {"images": {0: torch.export.Dim("N")}}
    scores = _Scores(deepcopy(model)).eval()
    scores.to(memory_format=torch.contiguous_format)
    return torch.export.export(scores, (example,), dynamic_shapes=shapes)


def _write_onnx(model: Classifier | Ensemble, description: dict[str, Any], path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(_program(model), output_names=["scores"], verbose=False)
    assert program
    program.model.graph.inputs[0].shape[0] = "N"  # type: ignore[index]
    program.model.graph.outputs[0].shape[0] = "N"  # type: ignore[index]
    program.model.metadata_props.update({key: json.dumps(v) for key, v in description.items()})
    program.save(path, external_data=False)


def _write_program(model: Classifier | Ensemble, description: dict[str, Any], path: Path) -> None:
    program = _program(model)
    program.example_inputs = None
    torch.export.save(program, path, extra_files={"description.json": json.dumps(description)})


def _write_weights(model: Classifier | Ensemble, description: dict[str, Any], path: Path) -> None:
    tensors = storable(model.state_dict())
    description = description | {
        "blueprint": model.blueprint.model_dump(mode="json"),
        "preprocessing": {
            f"{name}.body".lstrip("."): net.preprocessing
            for name, net in model.named_modules()
            if isinstance(net, Classifier)
        },
        "layers": {
            name: repr(layer)
            for name, layer in model.named_modules()
            if not any(True for _ in layer.children())
        },
        "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()},
    }
    save_file(tensors, path, metadata={"description": json.dumps(description)})
    path.with_suffix(".json").write_text(json.dumps(description, indent=1))
