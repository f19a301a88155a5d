"""What people use in place of fusion: the mean, the median and a plain Kalman filter."""

import math
import warnings
from typing import Final

import numpy as np

from fusion.simulation.signals import Array
from fusion.simulation.world import World

# The filter is tuned with hindsight: it gets the best of these process noises, per typical sensor variance and step.
_TUNINGS: Final = np.logspace(-6, 2, 17)


def held(values: Array) -> Array:
    """The latest value at each time, as a home-automation hub keeps it."""
    latest: Array = values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]
    return latest


def _kalman(world: World, first_scored: int) -> Array:
    """A random walk that is told each sensor's healthy noise, and believes every reading."""
    sensors = world.scenario.sensors.values()
    typical = float(np.abs(world.truth).mean())
    variances = np.array(
        [s.noise**2 + (s.relative_noise * typical) ** 2 + (s.resolution or 0) ** 2 / 12 for s in sensors]
    )
    variances = np.maximum(variances, 1e-12 * (variances.max() or 1.0))
    readings = np.array(list(world.readings.values())).T
    precisions = (~np.isnan(readings) / variances).sum(axis=1)
    informations = np.nansum(readings / variances, axis=1)
    rates = _TUNINGS * np.median(variances) / min(sensor.period for sensor in sensors)

    mean, variance = np.zeros_like(rates), np.full_like(rates, math.inf)
    means = np.full((len(world.times), len(rates)), np.nan)
    for tick, gap in enumerate(np.diff(world.times, prepend=world.times[0])):
        variance = variance + rates * gap
        if precisions[tick]:
            variance = 1 / (1 / variance + precisions[tick])
            mean = mean + variance * (informations[tick] - precisions[tick] * mean)
        if variance[0] < math.inf:
            means[tick] = mean
    errors = np.nansum((means - world.truth[:, None])[first_scored:] ** 2, axis=0)
    return means[:, np.argmin(errors)]


def baselines(world: World, first_scored: int) -> dict[str, Array]:
    latest = np.array([held(values) for values in world.readings.values()])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # before any sensor has spoken
        simple = {"mean": np.nanmean(latest, axis=0), "median": np.nanmedian(latest, axis=0)}
    return {**simple, "kalman": _kalman(world, first_scored)}
