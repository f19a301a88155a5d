"""A user's own model, as functions or as a FilterPy filter."""

import copy
import json
import math

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter, KalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter

from fusion import BeliefManager, Estimate, FilterPyModel, Model, Observation, Readout, Sensor, Skipped
from position_support import between, rms, track

STEP = 0.1
MOVE = np.array([[1, STEP], [0, 1]])
WALK = 0.3 * np.array([[STEP**3 / 3, STEP**2 / 2], [STEP**2 / 2, STEP]])
HEIGHT = 5.0


def glide(state, seconds):
    return np.array([state[0] + seconds * state[1], state[1]])


def slant(state):
    return np.array([math.hypot(state[0], HEIGHT)])


def slant_slopes(state):
    return np.array([[state[0] / math.hypot(state[0], HEIGHT), 0]])


def prepared(kalman):
    kalman.x, kalman.P, kalman.Q, kalman.R = np.array([3.0, 1.0]), np.diag([1.0, 0.5]), WALK, np.array([[0.04]])
    kalman.F = MOVE
    return kalman


def cart(**changes):
    given = {"initial": [0, 1], "covariance": 1, "move": glide, "process_noise": [[0, 0], [0, 0.01]]}
    return Model(**given | {"readouts": {"place": lambda state: state[0]}} | changes)


def sightings(names, seconds=20, error=lambda name, time: 0):
    rng = np.random.default_rng(0)
    times = STEP * np.arange(round(seconds / STEP))
    return [Observation(name, rng.normal(time, 0.1) + error(name, time), time) for time in times for name in names]


def watched(model, names):
    return Estimate(sensors=dict.fromkeys(names, Sensor()), kind=model)


def assert_same(model, kalman, update, tolerance):
    rng = np.random.default_rng(1)
    manager = BeliefManager({"plane": Estimate(sensors={"radar": Sensor()}, kind=model, learn=False)})
    for step in range(60):
        value = rng.normal(slant([3 + 1.2 * STEP * step])[0], 0.2)
        manager.observe(Observation("radar", value, STEP * step))
        if step:
            kalman.predict()
        update(np.array([value]))
        assert manager.latest("plane").value == pytest.approx(kalman.x.ravel(), abs=tolerance)
        assert manager.latest("plane").details["covariance"] == pytest.approx(kalman.P, abs=tolerance)


@pytest.mark.parametrize("has_jacobians", [True, False])
def test_functions_match_filterpys_extended_filter(has_jacobians):
    kalman = prepared(ExtendedKalmanFilter(2, 1))
    model = Model(
        initial=kalman.x,
        covariance=kalman.P,
        move=glide,
        jacobian=(lambda _, seconds: [[1, seconds], [0, 1]]) if has_jacobians else None,
        process_noise=lambda _, seconds: WALK * seconds / STEP,
        readouts={"slant": Readout(slant, slant_slopes if has_jacobians else None, noise=0.04)},
    )
    assert_same(model, kalman, lambda z: kalman.update(z, slant_slopes, slant), 1e-11 if has_jacobians else 1e-6)


def test_an_extended_filter_is_taken_over():
    kalman = prepared(ExtendedKalmanFilter(2, 1))
    model = FilterPyModel(kalman, STEP, {"slant": Readout(slant, slant_slopes, noise=kalman.R)})
    assert_same(model, kalman, lambda z: kalman.update(z, slant_slopes, slant), 1e-11)


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_a_linear_filter_is_taken_over_and_left_untouched(shape):
    kalman = prepared(KalmanFilter(2, 1))
    kalman.x, kalman.H = kalman.x.reshape(shape), np.array([[1.0, 0.0]])
    oracle = copy.deepcopy(kalman)
    assert_same(FilterPyModel(kalman, STEP), oracle, oracle.update, 1e-11)
    assert kalman.x.ravel().tolist() == [3, 1]


def test_an_unscented_filter_is_taken_over():
    points = MerweScaledSigmaPoints(2, alpha=0.5, beta=2, kappa=1)
    kalman = prepared(UnscentedKalmanFilter(2, 1, STEP, slant, glide, points))

    def update(value):
        # Fresh sigma points hold the process noise too, which those that `predict` leaves behind do not.
        kalman.sigmas_f = points.sigma_points(kalman.x, kalman.P)
        kalman.update(value)

    assert_same(FilterPyModel(kalman), kalman, update, 1e-9)


def test_a_residual_lets_an_angle_wrap():
    heading = Readout(lambda state: state[0] % math.tau, residual=lambda a, b: (a - b + math.pi) % math.tau - math.pi)
    readings = [Observation(r.sensor, r.value % math.tau, r.time) for r in sightings("a")]
    records = between(track(watched(cart(readouts={"heading": heading}), "a"), readings), 3)
    assert rms([record.value[0] - record.time for record in records]) < 0.06


def test_it_learns_noise_and_names_a_sensor_that_slips():
    readings = sightings("abc", error=lambda name, time: 2 * (name == "b" and time > 10))
    records = track(watched(cart(), "abc"), readings)
    assert [report.status for report in records[-1].sensors.values()] == ["ok", "offset", "ok"]
    assert "high" in records[-1].sensors["b"].reason
    assert records[-1].sensors["a"].noise == pytest.approx(0.1, rel=0.3)
    assert rms([record.value[0] - record.time for record in between(records, 3)]) < 0.04


@pytest.mark.parametrize("names", ["a", "abc"])
def test_it_follows_a_step_that_the_model_did_not_expect(names):
    records = between(track(watched(cart(), names), sightings(names, 14, lambda _, time: 30 * (time > 10))), 12)
    assert max(abs(record.value[0] - record.time - 30) for record in records) < 0.5
    assert records[-1].status == "ok"


def test_an_error_code_among_the_first_readings_is_soon_forgotten():
    last = track(watched(cart(), "a"), sightings("a", 8, lambda _, time: 65535 * (time == STEP)))[-1]
    assert (last.value[0], last.sd[0]) == pytest.approx((last.time, 0), abs=0.15)


def test_late_readings_and_restarts_change_nothing():
    estimates, readings = {"tag": watched(cart(), "ab")}, sightings("ab", 2)
    manager = BeliefManager(estimates)
    for reading in sorted(readings, key=lambda reading: reading.time + 0.25 * (reading.sensor == "a")):
        manager.observe(reading)
        manager = BeliefManager(estimates, json.loads(json.dumps(manager.save(), allow_nan=False)))
    assert manager.latest("tag").to_json() == track(estimates["tag"], readings)[-1].to_json()


def test_a_model_that_raises_starts_again_and_says_why():
    def fragile(state, seconds):
        return glide(state, seconds + 0 * math.sqrt(5 - state[0]))

    reasons = [record.reason or "" for record in track(watched(cart(move=fragile), "a"), sightings("a", 7))]
    assert any("started again because `move` raised ValueError" in reason for reason in reasons)


def test_a_vector_of_the_wrong_length_is_skipped():
    outputs = BeliefManager({"cart": watched(cart(), "a")}).observe(Observation("a", (1, 2), 0))
    assert [output.cause for output in outputs if isinstance(output, Skipped)] == ["wrong length"]


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (cart(move=lambda state, seconds: [1, 2, 3]), "`move` must give 2 numbers, not 3"),
        (cart(covariance=[[1, 2], [2, 1]]), "positive semi-definite"),
        (cart(process_noise=np.eye(3)), "must give 2×2 numbers"),
        (cart(readouts={"x": lambda state: state[5]}), "the readout 'x' raised IndexError"),
        (cart(readouts={"x": slant, "y": slant}), "set `measures` to one of x, y"),
        (FilterPyModel(KalmanFilter(2, 1)), "give its length as `step`"),
        (FilterPyModel(ExtendedKalmanFilter(2, 1), STEP), "no H or hx"),
        (FilterPyModel("text"), "neither a `Model` nor"),
    ],
)
def test_a_faulty_model_is_refused_before_any_reading(model, advice):
    with pytest.raises(ValueError, match=advice):
        BeliefManager({"cart": watched(model, "a")})
