"""Writing a torch module as ONNX, as a PyTorch program, or as plain weights.

No file holds a path or a stack trace from the machine that made it.
"""

import json
import logging
import warnings
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from resladder.allocator import return_freed_memory
from resladder.ensemble.model import Ensemble
from resladder.models.classifier import Classifier
from resladder.runtime.bundle import storable
from resladder.scratch import scratch_folder
from resladder.serving.card import Card

if TYPE_CHECKING:
    import onnx

Module = Classifier | Ensemble


class _Scores(nn.Module):
    def __init__(self, model: Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Any:
        return self.model.confidences(images)


class _ScoresAndFamiliarity(_Scores):
    def forward(self, images: Tensor) -> Any:
        return self.model.judge(images)


def as_onnx(module: Module, card: Card) -> "onnx.ModelProto":
    """The graph from `images` of any size to `scores` and `familiarity`, without metadata."""
    import onnx

    from resladder.serving.resizing import add_resizing

    # Each step reads the last one's file, so that few copies of the weights are in memory.
    with scratch_folder() as scratch:
        _write_traced(module, card, traced := scratch / "traced.onnx")
        del module
        return_freed_memory()
        _fold_constants(traced, folded := scratch / "folded.onnx")
        model = onnx.load(folded)
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for output in graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "N"
    standard = next(opset.version for opset in model.opset_import if not opset.domain)
    del model.opset_import[:]
    model.opset_import.add(version=standard)
    add_resizing(graph, card)
    return model


def write_program(module: Module, card: Card, description: dict[str, Any], path: Path) -> None:
    program = _trace(_Scores(module), card)
    program.example_inputs = None
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    torch.export.save(program, path, extra_files={"description.json": json.dumps(description)})


def write_weights(module: Module, description: dict[str, Any], path: Path) -> None:
    tensors = storable(module.state_dict())
    description = description | {
        "blueprint": _without_folders(
            module.blueprint.model_dump(mode="json", exclude={"label_sets"})
        ),
        "preprocessing": {
            f"{name}.body".lstrip("."): net.preprocessing
            for name, net in module.named_modules()
            if isinstance(net, Classifier)
        },
        "layers": {
            name: repr(layer)
            for name, layer in module.named_modules()
            if not any(True for _ in layer.children())
        },
        "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()},
    }
    save_file(tensors, path, metadata={"description": json.dumps(description)})
    path.with_suffix(".json").write_text(json.dumps(description, indent=1))


def _write_traced(module: Module, card: Card, path: Path) -> None:
    from resladder.serving.resizing import SQUARES

    for library in ("torch.onnx", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _trace(_ScoresAndFamiliarity(module), card),
            f=path,
            input_names=[SQUARES],
            output_names=["scores", "familiarity"],
            external_data=True,
            optimize=False,
            verbose=False,
        )


def _fold_constants(source: Path, path: Path) -> None:
    """ONNX Runtime is far quicker at it than the exporter. Its basic level is standard ONNX."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    options.add_session_config_entry("session.disable_prepacking", "1")
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def _trace(module: _Scores, card: Card) -> torch.export.ExportedProgram:
    example = torch.zeros(2, card.channels, card.size, card.size, dtype=torch.uint8)
    module.eval().to(memory_format=torch.contiguous_format)
    shapes = {"images": {0: torch.export.Dim("N")}}
    return torch.export.export(module, (example,), dynamic_shapes=shapes)


def _without_folders(settings: Any, key: str = "") -> Any:
    """Settings with each absolute path, such as that of local weights, cut to its last part."""
    if isinstance(settings, dict):
        return {name: _without_folders(value, name) for name, value in settings.items()}
    if isinstance(settings, list) and key != "classes":
        return [_without_folders(value) for value in settings]
    if isinstance(settings, str) and PureWindowsPath(settings).root:  # It reads either system's.
        return PureWindowsPath(settings).name
    return settings
