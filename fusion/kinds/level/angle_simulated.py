"""An angle, beside the plain mean, which fails at north, and the mean of unit vectors."""

import math
import warnings
from typing import Any

import numpy as np

from fusion.runtime.units import whole_turn
from fusion.simulation.scenario import Scenario
from fusion.simulation.signals import Array
from fusion.simulation.subjects.base import Subject, held


class Simulated(Subject):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.turn = whole_turn(self.estimate.unit)

    def truth(self, times: Array, rng: np.random.Generator) -> Array:
        return self.scenario.signal.sample(times, rng) % self.turn

    def read(self, sensor: str, times: Array, truth: Array, ticks: Any, rng: np.random.Generator) -> Array:
        unwound = np.unwrap(truth, period=self.turn)[ticks]
        return self.scenario.sensors[sensor].read(times[ticks], unwound, rng) % self.turn

    def baselines(self, times: Array, truth: Array, readings: dict[str, Array], first_scored: int) -> dict[str, Array]:
        latest = np.array([held(values) for values in readings.values()])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # before any sensor has spoken
            direction = np.angle(np.nanmean(np.exp(1j * math.tau / self.turn * latest), axis=0))
            return {"mean": np.nanmean(latest, axis=0), "vector mean": direction / math.tau * self.turn % self.turn}

    def miss(self, answers: Array, truth: Array) -> Array:
        return (answers - truth + self.turn / 2) % self.turn - self.turn / 2
