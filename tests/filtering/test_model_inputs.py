"""An own model's control inputs and named components, and the steps that the shipped kinds emit."""

import json
from itertools import pairwise

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter

from fusion import BeliefManager, Estimate, FilterPyModel, Model, Observation, Position, Readout, Sensor

WALK = np.diag([0.001, 0.01])


def pushed(state, seconds, inputs):
    return state[0] + seconds * state[1] + inputs["push"] * seconds**2 / 2, state[1] + inputs["push"] * seconds


def cart(sensors=None, learn=False, **changes):
    given = {"initial": [0, 1], "covariance": 1, "move": pushed, "process_noise": WALK, "inputs": {"push": 0.5}}
    model = Model(**given | {"readouts": {"place": Readout(lambda state: state[0], noise=0.04)}} | changes)
    sensors = sensors or {"tape": Sensor(), "motor": Sensor(measures="push", gain=2, timeout=10)}
    return {"cart": Estimate(sensors=sensors, kind=model, learn=learn, lateness=5)}


def drive():
    """The motor reports with every fourth place, and between places too."""
    rng = np.random.default_rng(0)
    for tick in range(60):
        readings = [Observation("tape", rng.normal(tick / 2, 0.2), tick / 2)] if tick % 3 != 1 else []
        readings += [Observation("motor", rng.normal(), tick / 2)] if tick % 4 == 3 or not readings else []
        yield tick / 2, readings


def test_an_input_is_filterpys_control_and_holds_from_its_reading_on():
    kalman, manager, push = KalmanFilter(2, 1), BeliefManager(cart()), 0.5
    kalman.x, kalman.H, kalman.R = np.array([0.0, 1]), np.array([[1.0, 0]]), 0.04
    for time, readings in drive():
        manager.observe(*readings)
        if time:
            kalman.predict(np.array([push]), np.array([[0.125], [0.5]]), np.array([[1, 0.5], [0, 1]]), WALK / 2)
        for reading in readings:
            if reading.sensor == "tape":
                kalman.update(reading.value)
            else:
                push = reading.value / 2
        assert manager.latest("cart").value == pytest.approx(kalman.x, abs=1e-7)
        assert manager.latest("cart").details["covariance"] == pytest.approx(kalman.P, abs=1e-7)


def test_a_late_input_and_a_restart_change_nothing():
    steady, troubled, late = BeliefManager(cart(learn=True)), BeliefManager(cart(learn=True)), []
    for time, readings in drive():
        steady.observe(*readings)
        troubled.observe(*[reading for reading in readings if reading.sensor == "tape"])
        troubled.observe(*late)
        late = [reading for reading in readings if reading.sensor == "motor"]
        if time == 20:
            troubled = BeliefManager(cart(learn=True), json.loads(json.dumps(troubled.save())))
    troubled.observe(*late)
    assert troubled.latest("cart").value == steady.latest("cart").value


def test_components_name_the_fields_and_give_their_units():
    fields = cart(components={"place": "m", "speed": "m/s"})["cart"].fields()
    assert [(field.name, field.unit, field.path) for field in fields] == [
        ("place", "m", ("value", 0)),
        ("speed", "m/s", ("value", 1)),
        ("sd_place", "m", ("sd", 0)),
        ("sd_speed", "m/s", ("sd", 1)),
    ]
    taken_over = FilterPyModel(KalmanFilter(2, 1), 0.1, components=["x", "y"])
    fields = Estimate(sensors={"a": Sensor()}, kind=taken_over, unit="m").fields()
    assert [(field.name, field.unit) for field in fields[:2]] == [("x", "m"), ("y", "m")]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"inputs": ["push"]}, "must map each name"),
        ({"inputs": {"place": 0}}, "both an input and a readout"),
        ({"inputs": {"push": "off"}}, "the input 'push' must give numbers"),
        ({"sensors": {"tape": Sensor()}}, "'push' has 0 sensors"),
        ({"move": lambda state, seconds: state}, "`move` raised TypeError"),
        ({"components": ["place"]}, "must be 2 names"),
        ({"components": ["place", "place"]}, "two outputs are named"),
        ({"components": ["place", "time"]}, "its own 'time'"),
        ({"components": {"place": "m", "speed": 1}}, "unit must be text"),
    ],
)
def test_a_mistake_is_refused_before_any_reading(changes, advice):
    with pytest.raises(ValueError, match=advice):
        BeliefManager(cart(**changes))


def glide(state, seconds):
    return state[:2] + seconds * state[2:], state[2:]


GLIDER = Model(
    initial=[0, 0, 0, 0],
    covariance=4,
    move=lambda state, seconds: np.concatenate(glide(state, seconds)),
    process_noise=0.01,
    readouts={"place": lambda state: state[:2]},
)


@pytest.mark.parametrize("kind", [GLIDER, Position(dimensions=2)], ids=["model", "position"])
def test_a_kind_that_learns_emits_steps_that_link_each_prior_to_the_posterior_before(kind):
    estimator = kind.estimator("x", Estimate(sensors={"a": Sensor()}, kind=kind))
    estimator.loop.emits_steps, rng = True, np.random.default_rng(0)
    for time in map(float, range(40)):
        estimator.presence["a"].usable = time
        estimator.update(time, [Observation("a", tuple(rng.normal([time, 2 * time], 0.1).tolist()), time)])
    steps = estimator.loop.steps()[-30:]
    assert [step.time for step in steps] == list(range(10, 40))
    assert steps[-1].posterior.mean[:2] == list(estimator.summarise(39.0).value)[:2]
    for before, step in pairwise(steps):
        assert step.prior.mean == pytest.approx(step.transition @ np.array(before.posterior.mean))
