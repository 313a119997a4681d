"""Train image classifiers up a ladder of resolutions, and measure what that saves."""

from importlib import import_module
from typing import TYPE_CHECKING

from resladder.extras import naming_extras

if TYPE_CHECKING:
    from resladder.analysis.gate import Refused
    from resladder.api import (
        cancel,
        learn,
        promote,
        read_run,
        rerun,
        run,
        submit,
        train,
        wait,
    )
    from resladder.data.build import build_dataset
    from resladder.data.inspection import inspect_source
    from resladder.data.torch_dataset import open_dataset
    from resladder.engines.launch import Target
    from resladder.errors import BadInput, ResladderError
    from resladder.experiment import Experiment
    from resladder.experiment.loading import load_experiment
    from resladder.experiment.sweep import Sweep, load_sweep
    from resladder.labelling.suggestions import suggest
    from resladder.models.growth import upscale_module
    from resladder.runs.results import Results
    from resladder.runs.sweep import SweepResults
    from resladder.serving.loading import load_model
    from resladder.serving.predictor import Predictor
    from resladder.sweeping import sweep
    from resladder.training.progressive import SizedDataset, SizeSampler

__all__ = [
    "BadInput",
    "Experiment",
    "Predictor",
    "Refused",
    "ResladderError",
    "Results",
    "SizeSampler",
    "SizedDataset",
    "Sweep",
    "SweepResults",
    "Target",
    "build_dataset",
    "cancel",
    "inspect_source",
    "learn",
    "load_experiment",
    "load_model",
    "load_sweep",
    "open_dataset",
    "promote",
    "read_run",
    "rerun",
    "run",
    "submit",
    "suggest",
    "sweep",
    "train",
    "upscale_module",
    "wait",
]

_HOMES = {
    "BadInput": "errors",
    "Experiment": "experiment",
    "Predictor": "serving.predictor",
    "load_model": "serving.loading",
    "Refused": "analysis.gate",
    "ResladderError": "errors",
    "Results": "runs.results",
    "build_dataset": "data.build",
    "SizeSampler": "training.progressive",
    "SizedDataset": "training.progressive",
    "inspect_source": "data.inspection",
    "Sweep": "experiment.sweep",
    "SweepResults": "runs.sweep",
    "load_sweep": "experiment.sweep",
    "sweep": "sweeping",
    "suggest": "labelling.suggestions",
    "Target": "engines.launch",
    "load_experiment": "experiment.loading",
    "open_dataset": "data.torch_dataset",
    "upscale_module": "models.growth",
}


def __getattr__(name: str) -> object:
    """Each name is imported when first used, since some bring in torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with naming_extras():
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return list(__all__)
