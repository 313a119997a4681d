"""Idle threads go to sleep soon, unless the user has said otherwise."""

import os
import subprocess
import sys

import pytest

from resladder.threads import SPIN_COUNT, limit_spinning


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, str(SPIN_COUNT)), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_a_users_setting_is_left_alone(given, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(given))
    limit_spinning()
    assert os.environ.get("GOMP_SPINCOUNT") == expected


@pytest.mark.skipif(sys.platform != "linux", reason="torch uses libgomp on Linux")
def test_torchs_threads_take_the_setting():
    own = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}
    environment = {name: value for name, value in os.environ.items() if name not in own}
    program = "from resladder import threads; threads.limit_spinning(); import torch"
    shown = subprocess.run(
        [sys.executable, "-c", program],
        env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"GOMP_SPINCOUNT = '{SPIN_COUNT}'" in shown.stderr
