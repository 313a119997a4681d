"""Experiments: their settings, the packaged recipes, and the plan of stages. No torch."""

from resladder.experiment.settings import Experiment

__all__ = ["Experiment"]
