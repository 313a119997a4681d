"""How torch's CPU threads wait for work. This module must not import torch."""

import os

SPIN_COUNT = 10_000
"""Long enough to bridge the gap between two operators, and far shorter than a time slice."""


def limit_spinning() -> None:
    """Let an idle thread sleep sooner than libgomp's default of 300,000 spins would.

    On a busy machine a spinning thread uses up its time slice while the thread that it waits for
    has no core. libgomp reads the setting once, when torch is imported, so a later call only
    reaches child processes. A user's own setting is left alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
