"""A tag ranged by four anchors, beside FilterPy's extended filter on the same ranges."""

import math
import time

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter
from meter import REPEATS
from rows import Row

from fusion import BeliefManager, Estimate, Measures, Observation, Position, Record, Sensor

ANCHORS = {"a": (0.0, 0.0, 3.0), "b": (30.0, 0.0, 3.0), "c": (30.0, 20.0, 3.0), "d": (0.0, 20.0, 3.0)}
RANGES = 20_000
GAP = 0.05
NOISE = 0.1
# The intensity of white acceleration that suits the path. The peer is told it, the noise and the start.
INTENSITY = 0.05


def place(moment):
    return 15 + 9 * math.sin(moment / 8), 10 + 6 * math.sin(moment / 5 + 1)


def ranges():
    """The anchors take turns, as in two-way ranging."""
    names, errors = list(ANCHORS), np.random.default_rng(1).normal(0, NOISE, RANGES).tolist()
    turns = [(index * GAP, names[index % len(names)], error) for index, error in enumerate(errors)]
    return [(moment, name, math.dist((*place(moment), 0), ANCHORS[name]) + error) for moment, name, error in turns]


def with_fusion(readings):
    sensors = {name: Sensor(measures=Measures("range", anchor)) for name, anchor in ANCHORS.items()}
    manager = BeliefManager({"tag": Estimate(sensors=sensors, kind=Position())})
    outputs = manager.replay(Observation(name, value, moment) for moment, name, value in readings)
    return [output.value for output in outputs if isinstance(output, Record)]


def _distance(state, anchor):
    return np.array([math.dist((state[0], state[1], 0), anchor)])


def _slopes(state, anchor):
    distance = math.dist((state[0], state[1], 0), anchor)
    return np.array([[(state[0] - anchor[0]) / distance, (state[1] - anchor[1]) / distance, 0.0, 0.0]])


def with_filterpy(readings):
    kalman = ExtendedKalmanFilter(dim_x=4, dim_z=1)
    kalman.x = np.array([*place(0), 0.0, 0.0])
    kalman.F = np.kron([[1, GAP], [0, 1]], np.eye(2))
    kalman.Q = INTENSITY * np.kron([[GAP**3 / 3, GAP**2 / 2], [GAP**2 / 2, GAP]], np.eye(2))
    kalman.R = np.array([[NOISE**2]])
    places = []
    for _, name, value in readings:
        kalman.predict()
        kalman.update(value, _slopes, _distance, args=(ANCHORS[name],), hx_args=(ANCHORS[name],))
        places.append((kalman.x[0], kalman.x[1]))
    return places


def measure() -> list[Row]:
    readings = ranges()
    costs, errors = {with_fusion: math.inf, with_filterpy: math.inf}, {}
    for _ in range(REPEATS):
        for method in costs:
            began = time.process_time()
            places = method(readings)
            costs[method] = min(costs[method], (time.process_time() - began) / RANGES)
            misses = [math.dist(found, place(reading[0])) for found, reading in zip(places, readings, strict=True)]
            errors[method] = math.sqrt(np.mean(np.square(misses[RANGES // 100 :])))
    ours, peer = (f"{1e6 * costs[method]:.1f} µs a range, error {errors[method]:.3f} m" for method in costs)
    ratio = costs[with_filterpy] / costs[with_fusion]
    return [Row("A position from 4 anchors", ours, peer, f"{ratio:.1f} times as fast", "at least as fast", ratio >= 1)]


if __name__ == "__main__":
    print(*measure(), sep="\n")
