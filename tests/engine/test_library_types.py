"""What a program passes and gets, in either build. NumPy's values and whole numbers mean what floats do."""

import json
import pickle
from copy import copy

import numpy as np
import pytest

from fusion import (
    Angle,
    BeliefManager,
    Estimate,
    Event,
    Fleet,
    Labels,
    Level,
    Measures,
    Model,
    Observation,
    Position,
    Readout,
    Record,
    Sensor,
    SensorReport,
    SensorStatus,
    Skipped,
    State,
    Status,
    Switch,
)


class Python:
    number = float
    count = int
    flag = bool
    text = str
    row = tuple


class Whole(Python):
    @staticmethod
    def number(value):
        return int(value) if value == int(value) else value

    flag = int
    row = list


class NumPy:
    number = np.float32  # every number below is exact in it
    count = np.int64
    flag = np.bool_
    text = np.str_
    row = np.array


class NumPyWhole(NumPy):
    @staticmethod
    def number(value):
        return np.int64(value) if value == int(value) else np.float64(value)


def sensors(t):
    n = t.number
    return {
        t.text("a"): Sensor(trust=n(1), noise=n(2), accuracy=n(1), resolution=n(1), bias=n(3), gain=n(2)),
        t.text("b"): Sensor(noise=n(1), reference=t.flag(True), timeout=n(9), deadband=n(1), heartbeat=n(4)),
    }


def level(t, learn=True):
    n = t.number
    keys = {"range": t.row([n(0), n(99)]), "window": n(1), "lateness": n(3), "unit": t.text("m")}
    return Estimate(sensors=sensors(t), kind=Level(process_noise=n(3)), learn=t.flag(learn), **keys), n


def textbook(t):
    return level(t, learn=False)


def angle(t):
    return Estimate(sensors=sensors(t), kind=Angle(process_noise=t.number(3), circle=t.number(24))), t.number


def fleet(t):
    members = Fleet(limit=t.count(2), idle=t.number(50), shard=t.row([t.count(0), t.count(1)]))
    return Estimate(sensors=sensors(t), fleet=members), t.number


def position(t):
    n = t.number
    beacon = Measures(t.text("bearing"), t.row([n(0), n(1)]), t.flag(True))
    bounds = t.row([t.row([n(0), n(99)])] * 2)
    kind = Position(dimensions=t.count(2), process_noise=n(3), origin=t.row([n(48), n(4)]), bounds=bounds)
    declared = {"a": Sensor(), "b": Sensor(), "c": Sensor(measures=beacon)}
    return Estimate(sensors=declared, kind=kind), lambda value: t.row([n(value), n(7)])


def state(t):
    n, names = t.number, t.row([t.text("on"), t.text("off")])
    kind = State(states=names, prior=t.row([n(0.25), n(0.75)]), dwell=t.row([n(30), n(70)]), doubt=n(0.125))
    declared = {"a": Sensor(measures=Labels(n(0.125))), "b": Sensor(measures=Switch(names[:1], n(0.75), n(0.125)))}
    return Estimate(sensors=declared, kind=kind), lambda value: t.text("on" if value % 3 else "off")


def model(t):
    n = t.number
    readouts = {"x": Readout(lambda x: x[0])}
    kind = Model(initial=t.row([n(20)]), covariance=n(9), move=lambda x, _: x, process_noise=n(1), readouts=readouts)
    return Estimate(sensors={name: Sensor(noise=n(1), measures=t.text("x")) for name in "ab"}, kind=kind), n


def run(declare, t):
    """All that the engine gives: its outputs as text, and what it has learned."""
    n, (estimate, reading) = t.number, declare(t)
    name = t.text("e/1" if estimate.fleet else "e")
    manager, outputs = BeliefManager({t.text("e"): estimate}), []
    for time in range(12):
        for sensor in map(t.text, "ab"):
            gone = time == 7 and sensor == "a"
            value = None if gone else reading(20 + time % 4)
            outputs += manager.observe(Observation(sensor, value, n(time), n(1), n(1), name, offline=t.flag(gone)))
    outputs += [*manager.reset(name, t.text("a")), manager.latest(name), *manager.advance(n(40))]
    assert not any(isinstance(output, Skipped) for output in outputs)
    saved = json.dumps(manager.save(), allow_nan=False)
    return [output.to_json() for output in outputs], json.loads(saved)["estimates"]


@pytest.mark.parametrize("types", [Whole, NumPy, NumPyWhole])
@pytest.mark.parametrize("declare", [level, textbook, angle, fleet, position, state, model])
def test_declarations_and_readings(declare, types):
    assert run(declare, types) == run(declare, Python)


@pytest.mark.parametrize("types", [Whole, NumPy, NumPyWhole])
def test_outputs_that_a_program_makes(types):
    def made(t):
        n, text = t.number, t.text
        reports = {"a": SensorReport(SensorStatus.OK, n(1), n(2), n(3), text("why"), n(4))}
        record = Record(text("e"), n(1), n(2), n(3), text("m"), text("level"), Status.OK, n(9), reports)
        vector = Record("e", n(1), t.row([n(2), n(3)]), t.row([n(1), n(1)]), None, "model", Status.OK, None, {})
        return record.to_json(), vector.to_json(), Event(n(1), text("e"), None, text("ok"), None, text("")).to_json()

    assert made(types) == made(Python)


def test_what_version_1_learned_under_a_numpy_setting_is_kept():
    estimates = {"e": Estimate(sensors={"a": Sensor()}, kind=Level(process_noise=np.float32(3)))}
    manager = BeliefManager(estimates)
    manager.observe(Observation("a", 20, 0))
    saved = manager.save()
    saved["declared"]["e"]["shape"][3]["process_noise"] = "float32"
    assert BeliefManager(estimates, saved).latest("e").value == 20


@pytest.mark.parametrize("declare", [level, angle, position, state, model])
def test_each_key_of_the_json_is_an_attribute_of_the_record(declare):
    estimate, reading = declare(Python)
    manager = BeliefManager({"e": estimate})
    for time in range(9):
        manager.observe(Observation("a", reading(20), time, sd=1))
    for record in [manager.latest("e"), pickle.loads(pickle.dumps(manager.latest("e"))), copy(manager.latest("e"))]:
        document = record.to_dict()
        assert record.value is not None
        for key in document.keys() - {"time", "expires", "sensors"}:
            assert getattr(record, key) == document[key]
        with pytest.raises(AttributeError, match="velocty"):
            _ = record.velocty
