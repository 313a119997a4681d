"""Seeded simulations: how often the verdict is wrong, and how often it finds a real gain."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtri

from resladder.analysis.history import FALSE_ALARMS, has_fallen
from resladder.analysis.pricing import Time
from resladder.analysis.speedup import Measured, speed_up
from resladder.analysis.uncertainty import Scores

RUNS = 300


@dataclass(frozen=True)
class World:
    """Error falls as a power of time: by default from 40%, by 4 points in the first doubling."""

    gain: float = 1.0
    seeds: int = 3
    images: int = 2000
    seed_noise: float = 0.01
    ladder_noise: float = 1.0
    """The ladder's seed noise, as a multiple of the baselines'."""
    error: float = 0.4
    power: float = 0.15
    baselines: tuple = (0.5, 1, 2, 4)
    agreement: float = 0.9
    """The share of an image's luck that all arms have in common."""
    round_noise: float = 0.1
    is_priced: bool = True
    is_paired: bool = True
    group_size: int = 1
    """A group's images are all right or all wrong, and `images` is the number of groups."""
    runs: int = RUNS

    def scores(self, random, difficulty, top1, noise):
        wanted = np.clip(top1 + noise * random.standard_normal((self.seeds, 1)), 1e-4, 1 - 1e-4)
        own = random.standard_normal((self.seeds + 1, self.images), np.float32)
        luck = (own[0] + own[1:]) * ((1 - self.agreement) / 2) ** 0.5
        correct = difficulty * self.agreement**0.5 + luck < ndtri(wanted)
        groups = np.arange(self.images).repeat(self.group_size) if self.group_size > 1 else None
        recorded = correct.repeat(self.group_size, 1) if self.is_paired else None
        return Scores(correct.mean(1).tolist(), self.images, recorded, groups)

    def time(self, random, seconds):
        if not self.is_priced:
            return Time((seconds * random.lognormal(0, 0.15, self.seeds)).tolist())
        rounds = seconds * random.lognormal(random.normal(0, 0.02), self.round_noise, 7)
        return Time([float(np.median(rounds))] * self.seeds, rounds)

    def answers(self):
        random, found = np.random.default_rng(0), Counter()
        arms = [(1, self.gain, self.ladder_noise), *((time, time, 1) for time in self.baselines)]
        for _ in range(self.runs):
            difficulty, measured = random.standard_normal(self.images), []
            for seconds, worth, noise in arms:
                top1 = 1 - self.error * worth**-self.power
                scores = self.scores(random, difficulty, top1, noise * self.seed_noise)
                measured.append(Measured("arm", self.time(random, seconds), scores))
            result = speed_up(measured[0], measured[1:])
            found[result.answer] += 1 / self.runs
            found["covered"] += (
                (result.low or 0) <= self.gain <= (result.high or np.inf)
            ) / self.runs
        return found


NO_GAIN = {
    "three seeds": World(),
    "one seed": World(seeds=1),
    "one noisier seed": World(seeds=1, seed_noise=0.02),
    "two seeds": World(seeds=2),
    "few images": World(images=50),
    "few groups": World(images=40, group_size=10, seed_noise=0),
    "one seed and few images": World(seeds=1, images=20),
    # The interval has no slack here, so it takes more runs to tell its rate from 5%.
    "a noisy ladder": World(ladder_noise=10, runs=1500),
    "by the clock": World(is_priced=False, is_paired=False, power=0.4, error=0.3),
    "far baselines on a bent curve": World(baselines=(0.3, 3), power=0.6, error=0.2, seed_noise=0),
    "one baseline": World(baselines=(1,)),
    "near 100%": World(error=0.01, seed_noise=0.001),
    "random labels": World(error=0.9, power=0, agreement=0, seed_noise=0, baselines=(1, 2, 4)),
    "random labels, one seed": World(
        error=0.5, power=0, agreement=0, seed_noise=0, baselines=(3, 6), seeds=1, images=100
    ),
}


@pytest.mark.parametrize("world", NO_GAIN.values(), ids=NO_GAIN)
def test_a_ladder_that_gains_nothing_seldom_pays(world):
    found = world.answers()
    assert found["pays"] <= 0.05
    assert found["covered"] >= 0.9


@pytest.mark.parametrize(("gain", "answer"), [(2, "pays"), (0.5, "loses")])
def test_a_factor_of_two_is_found_with_three_seeds(gain, answer):
    found = World(gain=gain).answers()
    assert found[answer] >= 0.8
    assert found["covered"] >= 0.9


def test_a_tie_is_found_when_there_is_little_noise():
    quiet = World(seed_noise=0.001, round_noise=0.02, power=0.4, error=0.3, agreement=0.99)
    assert quiet.answers()["even"] >= 0.8


@pytest.mark.parametrize(("earlier", "seeds"), [(3, 1), (4, 3), (14, 1)])
def test_history_seldom_takes_noise_for_a_fall(earlier, seeds):
    world, random = World(seeds=seeds, images=500), np.random.default_rng(0)

    def alarms(fall):
        difficulty = random.standard_normal(world.images)
        before = [world.scores(random, difficulty, 0.8, 0.01) for _ in range(earlier)]
        return has_fallen(world.scores(random, difficulty, 0.8 - fall, 0.01), before, FALSE_ALARMS)

    assert np.mean([alarms(0) for _ in range(RUNS)]) <= FALSE_ALARMS
    assert np.mean([alarms(0.15) for _ in range(50)]) >= 0.8
