"""What an owner declares or annotates wins over what is learned."""

import csv

import numpy as np
import pytest

from fusion import BeliefManager, Estimate, Observation, Sensor
from fusion.runtime.config import Config
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError
from level_support import cycle, fuse, readings_of, rms, statuses
from support import fusion


def parting(count, size):
    readings = readings_of(np.full(400, 20.0), [0.05] * count)
    readings[:, 0] += np.interp(np.arange(400), [200, 300], [0, size])
    return readings


def tolerant(count):
    return {f"s{index}": Sensor(tolerance=3) for index in range(count)}


@pytest.mark.parametrize(("count", "status"), [(2, "conflict"), (3, "degraded")])
def test_a_disagreement_within_the_tolerance_is_neither_a_fault_nor_a_conflict(count, status):
    assert fuse(parting(count, 2.5)).records[-1].status == status
    assert set(statuses(fuse(parting(count, 2.5), declared=tolerant(count)))[10:]) == {"ok"}
    assert fuse(parting(count, 8), declared=tolerant(count)).records[-1].status == status


def test_nor_is_noise_within_it():
    readings = readings_of(cycle(400), [0.02, 0.02])
    readings[200:, 0] += np.random.default_rng(0).normal(0, 0.4, 200)
    assert fuse(readings).changes == [("s0", "noisy")]
    assert fuse(readings, declared=tolerant(2)).changes == []


def test_one_sensors_poor_accuracy_does_not_widen_the_estimate_and_a_good_one_leads():
    readings = readings_of(np.full(200, 20.0), [0.05] * 3) + np.array([0.3, 0, -0.1])
    assert fuse(readings, declared={"s0": Sensor(accuracy=5)}).sd[-1] < 0.3
    assert fuse(readings, declared={"s0": Sensor(accuracy=0.01)}).value[-1] == pytest.approx(20.3, abs=0.05)


def test_a_declared_trust_is_the_sensors_share_of_the_say():
    readings = readings_of(np.full(200, 20.0), [0.05] * 2) + np.array([0.2, 0])
    run = fuse(readings, declared={"s0": Sensor(trust=0.1)})
    assert run.value[-1] < 20.05
    assert run.records[-1].sensors["s0"].trust == pytest.approx(0.1, abs=0.01)


def test_a_stated_sd_weighs_each_reading():
    rng, manager, errors = np.random.default_rng(1), BeliefManager({"x": Estimate(sensors={"a": Sensor()})}), []
    for time, truth in enumerate(cycle(300).tolist()):
        sd = 3.0 if time % 2 else 0.03
        manager.observe(Observation("a", truth + rng.normal(0, sd), time, sd))
        errors.append(manager.latest("x").value - truth)
    assert rms(errors[30:]) < 0.04


def test_a_declared_resolution_is_no_reason_to_be_stuck():
    readings = readings_of(np.linspace(20.05, 21.9, 400), [0.02] * 3)
    readings[:, 0] = 20
    assert fuse(readings).changes == [("s0", "stuck")]
    assert fuse(readings, declared={"s0": Sensor(resolution=4)}).changes == []


def configured(**keys):
    return validate(Config, {"estimates": {"x": {"unit": "°C", "sensors": {"a": {}}, **keys}}}).to_engine()["x"]


def test_an_estimates_tolerance_holds_for_the_sensors_that_have_none_of_their_own():
    sensors = configured(tolerance=2, sensors={"a": {}, "b": {"unit": "°F", "tolerance": 9}}).sensors
    assert [sensor.tolerance for sensor in sensors.values()] == pytest.approx([2, 5])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"covariates": {"a": {}}}, "covariates.a: a sensor has this name too"),
        ({"covariates": {"rh": {"bias": 1}}}, "covariates.rh.bias: a covariate is only read"),
        ({"covariates": {"rh": {}}, "learn": False, "process_noise": 1}, "with `learn` off"),
        ({"tolerance": -1}, "x.tolerance"),
    ],
)
def test_a_mistake_is_refused_with_its_place(keys, words):
    with pytest.raises(InputError, match=words):
        configured(**keys)


def test_a_log_is_replayed_with_a_covariate_in_a_unit_of_its_own(tmp_path):
    rows = np.arange(400)
    truth, humidity = 20 + 9 * np.sin(rows / 9), 60 + 25 * np.sin(rows / 31)
    lines = [
        f"{1.8e9 + 60 * i},{truth[i] + 0.3 * humidity[i]},{truth[i] if i < 300 else ''},{humidity[i]}" for i in rows
    ]
    (tmp_path / "log.csv").write_text("\n".join(["time,a,lab,damp", *lines]), encoding="utf-8")
    (tmp_path / "fusion.toml").write_text(
        '[estimates.dust]\nunit = "µg/m³"\nsensors = { a = {}, lab = { reference = true } }\n'
        'covariates.rh = { column = "damp", unit = "%" }\n',
        encoding="utf-8",
    )
    fusion("replay", tmp_path / "log.csv", "-c", tmp_path / "fusion.toml", "-o", tmp_path / "out.csv")
    *_, last = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines())
    assert float(last["value"]) == pytest.approx(truth[-1], abs=0.2)
