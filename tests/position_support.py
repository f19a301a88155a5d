"""Tags that move and anchors that range them, with geometry written apart from the product's."""

import math

import numpy as np

from fusion import BeliefManager, Estimate, Measures, Observation, Position, Record, Sensor

HALL = {"a": (0, 0, 3), "b": (30, 0, 3), "c": (30, 20, 3), "d": (0, 20, 3)}


def stroll(time):
    return np.array([15 + 9 * math.sin(time / 8), 10 + 6 * math.sin(time / 5 + 1)])


def distance(place, anchor):
    return math.dist([*place, 0][:3], [*anchor, 0][:3])


def ranges(path=stroll, seconds=30, anchors=HALL, noise=0.05, seed=0, error=None, period=0.2, together=False):
    """Each anchor reads once a period. `error(anchor, time)` is added to its range."""
    rng, readings = np.random.default_rng(seed), []
    for turn in range(round(seconds / period)):
        for slot, (name, anchor) in enumerate(anchors.items()):
            time = period * (turn + (0 if together else slot / len(anchors)))
            wrong = noise * rng.standard_normal() + (error(name, time) if error else 0)
            readings.append(Observation(name, distance(path(time), anchor) + float(wrong), time))
    return readings


def tag(anchors=HALL, noise=None, bias=None, learn=True, **position):
    sensors = {name: Sensor(measures=Measures("range", at), noise=noise, bias=bias) for name, at in anchors.items()}
    return Estimate(sensors=sensors, kind=Position(**position), unit="m", learn=learn)


def track(estimate, readings):
    return [output for output in BeliefManager({"tag": estimate}).replay(readings) if isinstance(output, Record)]


def between(records, start, end=math.inf):
    chosen = [record for record in records if start <= record.time < end]
    assert chosen
    return chosen


def misses(records, path=stroll):
    return np.array([math.dist(record.value, path(record.time)) for record in records])


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def nees(records, path=stroll):
    """The squared error in units of the published covariance."""
    errors = [np.subtract(record.value, path(record.time)) for record in records]
    return np.array([e @ np.linalg.solve(r.details["covariance"], e) for e, r in zip(errors, records, strict=True)])
