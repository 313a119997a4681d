"""Sweeps: a search of an experiment's settings, as rounds of ordinary runs."""

from resladder.runs.sweep.rounds import run_sweep
from resladder.runs.sweep.summary import SweepResults

__all__ = ["SweepResults", "run_sweep"]
