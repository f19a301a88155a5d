"""Runs columns of readings, one row a second, through a level that learns. NaN is silence."""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np

from fusion import BeliefManager, Estimate, Event, Observation, Record, Sensor


def readings_of(truth, noises, seed=1):
    return (
        np.asarray(truth, float)[:, None] + np.random.default_rng(seed).normal(size=(len(truth), len(noises))) * noises
    )


def fuse(readings, period=1.0, declared=None, **options):
    """Each row's value, sd and record as a subscriber holds them, and each change of a sensor's status."""
    names = [f"s{index}" for index in range(readings.shape[1])]
    sensors = {name: (declared or {}).get(name, Sensor()) for name in names}
    times = np.arange(len(readings)) * period
    observations = [
        Observation(name, value, time)
        for time, row in zip(times.tolist(), readings.tolist(), strict=True)
        for name, value in zip(names, row, strict=True)
        if value == value
    ]
    outputs = list(BeliefManager({"x": Estimate(sensors=sensors, **options)}).replay(observations))
    records = [output for output in outputs if isinstance(output, Record)]
    records = [records[index - 1] for index in np.searchsorted([r.time for r in records], times, side="right")]
    events = [output for output in outputs if isinstance(output, Event) and output.sensor]
    return SimpleNamespace(
        value=np.array([record.value for record in records], float),
        sd=np.array([record.sd for record in records], float),
        records=records,
        events=events,
        changes=[(event.sensor, event.status) for event in events],
    )


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def cycle(rows):
    return 20 + 5 * np.sin(np.arange(rows) / 230)


def lagged(values, rows):
    """Through a first-order lag with this time constant."""
    return np.array(list(accumulate(values, lambda shown, value: shown + (value - shown) / rows)))


def statuses(run):
    return np.array([record.status.value for record in run.records])
