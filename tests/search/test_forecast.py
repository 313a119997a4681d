"""What a brief trial of training promises."""

import math

import pytest

from resladder.search.forecast import Forecast


def trial(power, steps=60):
    """Its losses fall as this power of the time."""
    return Forecast(0.5, 2, [(step + 0.5) ** -power for step in range(steps)])


@pytest.mark.parametrize("steps", [30, 61, 2000])
@pytest.mark.parametrize("power", [0.1, 0.25, 0.5])
def test_the_error_falls_a_little_faster_than_the_trials_loss_did(power, steps):
    forecast = trial(power, steps)
    assert forecast.power == pytest.approx(power + 0.08, abs=0.02)
    assert forecast.error_after(2) == 0.5
    assert forecast.error_after(50) == pytest.approx(0.5 * 25**-forecast.power)


@pytest.mark.parametrize(("power", "steps", "used"), [(-1, 60, 0.15), (3, 60, 0.6), (3, 2, 0.15)])
def test_a_rising_steep_or_very_short_curve_gives_a_power_within_bounds(power, steps, used):
    assert trial(power, steps).power == used


def test_with_no_time_or_no_trial_nothing_is_promised():
    assert trial(0.3).error_after(0) == Forecast().error_after(100) == math.inf
