"""Simulated levels and angles."""

import math
import warnings
from typing import Any, Final

import numpy as np

from fusion.runtime.units import whole_turn
from fusion.simulation.scenario import Scenario
from fusion.simulation.signals import Array
from fusion.simulation.subject import Subject, held

# The filter is tuned with hindsight: it gets the best of these process noises, per typical sensor variance and step.
_TUNINGS: Final = np.logspace(-6, 2, 17)


class SimulatedLevel(Subject):
    """Beside the mean, the median and a plain Kalman filter."""

    takes_records_as_readings = True

    def truth(self, times: Array, rng: np.random.Generator) -> Array:
        return self.scenario.signal.sample(times, rng)

    def read(self, sensor: str, times: Array, truth: Array, ticks: Any, rng: np.random.Generator) -> Array:
        return self.scenario.sensors[sensor].read(times[ticks], truth[ticks], rng)

    def baselines(self, times: Array, truth: Array, readings: dict[str, Array], first_scored: int) -> dict[str, Array]:
        latest = np.array([held(values) for values in readings.values()])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # before any sensor has spoken
            simple = {"mean": np.nanmean(latest, axis=0), "median": np.nanmedian(latest, axis=0)}
        return {**simple, "kalman": self._kalman(times, truth, np.array(list(readings.values())).T, first_scored)}

    def _kalman(self, times: Array, truth: Array, readings: Array, first_scored: int) -> Array:
        """A random walk that is told each sensor's healthy noise, and believes every reading."""
        sensors = self.scenario.sensors.values()
        typical = float(np.abs(truth).mean())
        variances = np.array(
            [s.noise**2 + (s.relative_noise * typical) ** 2 + (s.resolution or 0) ** 2 / 12 for s in sensors]
        )
        variances = np.maximum(variances, 1e-12 * (variances.max() or 1.0))
        precisions = (~np.isnan(readings) / variances).sum(axis=1)
        informations = np.nansum(readings / variances, axis=1)
        rates = _TUNINGS * np.median(variances) / min(sensor.period for sensor in sensors)

        mean, variance = np.zeros_like(rates), np.full_like(rates, math.inf)
        means = np.full((len(times), len(rates)), np.nan)
        for tick, gap in enumerate(np.diff(times, prepend=times[0])):
            variance = variance + rates * gap
            if precisions[tick]:
                variance = 1 / (1 / variance + precisions[tick])
                mean = mean + variance * (informations[tick] - precisions[tick] * mean)
            if variance[0] < math.inf:
                means[tick] = mean
        errors = np.nansum((means - truth[:, None])[first_scored:] ** 2, axis=0)
        return means[:, np.argmin(errors)]


class SimulatedAngle(Subject):
    """Beside the plain mean, which fails at north, and the mean of unit vectors."""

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
