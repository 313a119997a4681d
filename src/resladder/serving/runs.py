"""The predictor of a model in a store: by torch if that is installed, or else by its export."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from resladder.errors import BadInput
from resladder.runs.results import Results
from resladder.runtime.user_code import changed_code
from resladder.scratch import scratch_folder
from resladder.serving.net import OnnxNet
from resladder.serving.origin import EXPORT, Origin, open_if_there
from resladder.serving.predictor import Predictor
from resladder.store.artifacts import Artifact

_FIGURES = (
    "split images top1 top1_interval balanced_accuracy calibration_error "
    "mean_average_precision mean_average_precision_interval micro_f1"
).split()


def load_run(results: Results, arm: str | None = None, *, exported: bool = False) -> Predictor:
    """With `exported`, it runs the export in the store, which is first made if there is none."""
    trial, records = results.trial(arm), results.state.records
    address = records["dataset"].artifact if "dataset" in records else None
    origin = Origin(results.model_artifact(arm), open_if_there(results.store.artifacts, address))
    name = f"{results.name}/{trial.arm}"
    evaluation = records[trial.evaluation]
    figures = _figures(evaluation.metrics if evaluation.is_current else {})
    if (reported := results.arms.get(trial.arm)) and reported.seeds == 1:
        figures = figures | {"top1": reported.top1, "top1_interval": reported.top1_interval}

    has_torch = find_spec("torch") is not None
    if has_torch and not exported:
        return _by_torch(origin, name, figures)
    export = origin.stored_export()
    if not (export or has_torch):
        raise BadInput(
            f"{results.name!r} has no export in the store, and torch is not installed. Run "
            "`pip install 'resladder[onnx]'`, or `resladder export` with no --out where torch is"
        )
    export = export or _by_torch(origin, name, figures).store_export()
    with scratch_folder() as scratch:
        net = OnnxNet(export.fetch(EXPORT, scratch))
    return Predictor(name, replace(net.card, model=name), net, lambda: origin)


def load_artifact(
    model: Artifact, name: str, dataset: Artifact | None = None, evaluation: Artifact | None = None
) -> Predictor:
    """For a stage, which has a model's artifacts and not its run."""
    figures = _figures(evaluation.manifest.metrics if evaluation else {})
    return _by_torch(Origin(model, dataset), name, figures)


def _figures(evaluated: Mapping[str, Any]) -> dict[str, Any]:
    """For the card: the top-1 to expect, and what was measured on the test split."""
    test = {key: evaluated[key] for key in _FIGURES if evaluated.get(key) is not None}
    return {"top1": test.get("top1"), "top1_interval": test.get("top1_interval"), "test": test}


def _by_torch(origin: Origin, name: str, figures: dict[str, Any]) -> Predictor:
    from resladder.serving.torch_net import TorchNet

    if change := changed_code(origin.model):
        warnings.warn(change, stacklevel=4)
    net = TorchNet(origin.model)
    card = replace(net.card, model=name, figures=figures, **origin.describe())
    return Predictor(name, card, net, lambda: origin)
