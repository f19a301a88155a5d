"""The filter itself: against FilterPy, against the χ² law, and on the globe."""

import math
from itertools import cycle, permutations

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter
from scipy.stats import chi2

from fusion import BeliefManager, Estimate, Measures, Observation, Position, Sensor
from position_support import HALL, between, distance, nees, rms, tag, track

RADAR = np.array([-5.0, 2.0, 1.5])
NOISES = {"position": 0.15, "velocity": 0.2, "range": 0.3, "bearing": 0.03, "range-rate": 0.3}
METRES_IN_A_DEGREE = 111_200


def transition(gap, size, intensity):
    walk = [[gap**3 / 3, gap**2 / 2], [gap**2 / 2, gap]]
    return np.kron([[1, gap], [0, 1]], np.eye(size)), intensity * np.kron(walk, np.eye(size))


def wander(rng, start, gaps, intensity):
    """States that follow the filter's own law of motion."""
    states = [np.array(start, float)]
    for gap in gaps:
        move, noise = transition(gap, len(start) // 2, intensity)
        states.append(move @ states[-1] + np.linalg.cholesky(noise) @ rng.standard_normal(len(start)))
    return states[1:]


def seen(quantity, state):
    place, velocity = np.split(state, 2)
    offset = np.append(place, 0)[:3] - RADAR
    return {
        "position": place,
        "velocity": velocity,
        "range": [np.linalg.norm(offset)],
        "bearing": [math.atan2(offset[1], offset[0])],
        "range-rate": [offset[: len(place)] @ velocity / np.linalg.norm(offset)],
    }[quantity]


def every_sort(size, learn, process_noise):
    anchors = {name: None if name in ("position", "velocity") else tuple(RADAR) for name in NOISES}
    sensors = {name: Sensor(measures=Measures(name, anchors[name]), noise=noise) for name, noise in NOISES.items()}
    return Estimate(sensors=sensors, kind=Position(dimensions=size, process_noise=process_noise), learn=learn)


def read(rng, quantity, state, time):
    value = rng.normal(seen(quantity, state), NOISES[quantity])
    return Observation(quantity, value if len(value) > 1 else value[0], time)


@pytest.mark.parametrize("size", [2, 3])
def test_with_learning_off_it_is_filterpys_extended_filter(size):
    """The two start differently, and must then converge to the same numbers."""
    rng = np.random.default_rng(size)
    gaps = rng.uniform(0.05, 0.15, 200)
    states = wander(rng, [8, 4, 1][:size] + [1] * size, gaps, 0.5**2)
    manager = BeliefManager({"tag": every_sort(size, learn=False, process_noise=0.5)})
    kalman = ExtendedKalmanFilter(2 * size, 1)
    kalman.x = states[0].copy()
    instants = [["position"], ["range", "bearing", "range-rate"], ["velocity"], ["bearing"]] * 50
    for step, (time, state, names) in enumerate(zip(np.cumsum(gaps), states, instants, strict=True)):
        readings = [read(rng, name, state, time) for name in names]
        manager.observe(*readings)

        def measure(state, names=names):
            return np.concatenate([seen(name, state) for name in names])

        def slopes(state):
            return np.array([(measure(state + d) - measure(state - d)) / 2e-5 for d in 1e-5 * np.eye(2 * size)]).T

        kalman.F, kalman.Q = transition(gaps[step], size, 0.5**2)
        kalman.predict()
        noise = np.diag([NOISES[name] ** 2 for name in names for _ in seen(name, state)])
        kalman.update(np.hstack([reading.value for reading in readings]), slopes, measure, R=noise)
        if step > 150:
            record = manager.latest("tag")
            assert [*record.value, *record.details["velocity"]] == pytest.approx(kalman.x, abs=1e-7)
            assert record.details["covariance"] == pytest.approx(kalman.P[:size, :size], abs=1e-8)


def test_simultaneous_covariances_add_their_information_in_any_order():
    values = {"a": (1.0, 2.0), "b": (1.4, 1.8), "c": (0.9, 2.3)}
    covariances = {"a": [[1, 0.9], [0.9, 1]], "b": [[1, -0.9], [-0.9, 1]], "c": [[4, 0], [0, 0.25]]}
    estimate = Estimate(sensors=dict.fromkeys(values, Sensor()), kind=Position(process_noise=1e4), learn=False)
    records = []
    for order in permutations(values):
        manager = BeliefManager({"tag": estimate})
        for time in range(3):
            for name in order:
                manager.observe(Observation(name, values[name], time, covariance=covariances[name]))
        records.append(manager.latest("tag"))
    assert len({record.to_json() for record in records}) == 1
    covariance = np.linalg.inv(sum(np.linalg.inv(each) for each in covariances.values()))
    mean = covariance @ sum(np.linalg.solve(covariances[name], value) for name, value in values.items())
    assert records[0].value == pytest.approx(mean, abs=1e-5)
    assert records[0].details["covariance"] == pytest.approx(covariance, abs=1e-5)


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize("sensors", ["ranges", "every sort"])
def test_covariances_are_consistent(sensors, learn):
    """With learning on, the ranges' noise and bias and the process noise are not told."""
    # Biases show only as the tag moves about, so learning is given longer to settle.
    settled = 30 if learn and sensors == "ranges" else 6
    scores, gap, times = [], 0.1, 0.1 * np.arange(1, 10 * settled + 201)
    process_noise = None if learn else 0.2
    for seed in range(8):
        rng = np.random.default_rng(seed)
        states = wander(rng, [15, 10, 0, 0], [gap] * len(times), 0.2**2)
        if sensors == "ranges":
            estimate, names = tag(noise=None if learn else 0.1, learn=learn, process_noise=process_noise), list(HALL)
            biases = dict(zip(names, rng.normal(0, 0.1 * learn, 4), strict=True))
            readings = [
                Observation(name, rng.normal(distance(state[:2], HALL[name]) + biases[name], 0.1), time)
                for time, state, name in zip(times, states, cycle(names), strict=False)
            ]
        else:
            estimate = every_sort(2, learn, process_noise)
            readings = [read(rng, *each) for each in zip(cycle(NOISES), states, times, strict=False)]
        truth = {time: state[:2] for time, state in zip(times, states, strict=True)}
        # Errors 2 s apart are nearly independent.
        scores.extend(nees(between(track(estimate, readings), settled)[::20], truth.get))
    lowest, highest = chi2.ppf([0.005, 0.995], 2 * len(scores)) / len(scores)
    assert lowest < np.mean(scores) < highest
    assert np.mean(np.less(scores, chi2.ppf(0.95, 2))) > 0.88


def apart(one, other):
    east = math.remainder(one[1] - other[1], 360) * math.cos(math.radians(one[0]))
    return METRES_IN_A_DEGREE * math.hypot(one[0] - other[0], east)


@pytest.mark.parametrize("start", [(59.9, 10.7), (-16.8, 179.98)], ids=["Oslo", "the date line"])
def test_latitude_and_longitude_come_back_as_such_over_a_long_way(start):
    width = METRES_IN_A_DEGREE * math.cos(math.radians(start[0]))

    def point(east, north):
        return start[0] + north / METRES_IN_A_DEGREE, math.remainder(start[1] + east / width, 360)

    rng = np.random.default_rng(0)
    readings = [Observation("gnss", point(*rng.normal([25 * t, 10 * t], 3)), t) for t in range(200)]
    records = between(
        track(Estimate(sensors={"gnss": Sensor(measures=Measures("gnss"))}, kind=Position()), readings), 50
    )
    assert rms([apart(record.value, point(25 * record.time, 10 * record.time)) for record in records]) < 2.5
    assert records[-1].details["velocity"] == pytest.approx((25, 10), abs=0.4)
    assert records[-1].details["frame"] == "geodetic"
    assert records[-1].sensors["gnss"].noise == pytest.approx(3, rel=0.2)
    assert all(0.3 < sd < 3 for sd in records[-1].sd)


@pytest.mark.parametrize("sd", [None, 3])
def test_a_receiver_that_first_says_zero_is_found_on_the_far_side_of_the_earth(sd):
    rng, auckland = np.random.default_rng(0), (-36.8, 174.7)
    readings = [Observation("gnss", (0, 0) if t < 3 else rng.normal(auckland, 2e-5), t, sd) for t in range(40)]
    records = track(Estimate(sensors={"gnss": Sensor(measures=Measures("gnss"))}, kind=Position()), readings)
    assert max(apart(record.value, auckland) for record in between(records, 10)) < 8
    assert max(records[-1].sd) < 3


def test_two_sensors_that_part_slowly_are_a_conflict_that_covers_both():
    rng = np.random.default_rng(0)
    readings = [
        Observation(name, rng.normal([time + pace * max(0, time - 60), 0], 0.5), time)
        for time in range(160)
        for name, pace in (("a", 0), ("b", 0.1))
    ]
    last = track(Estimate(sensors={"a": Sensor(), "b": Sensor()}, kind=Position()), readings)[-1]
    assert last.status == "conflict"
    assert abs(last.value[0] - 159) < 2 * last.sd[0] > abs(last.value[0] - 169)
