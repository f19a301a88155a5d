"""Which sensor is blamed, and which sound ones are left alone."""

import numpy as np
import pytest

from fusion import Angle, Sensor
from level_support import cycle, fuse, readings_of, rms

NOISES = [0.15, 0.25, 0.4]


def test_coarse_sensors_are_not_stuck_and_do_not_drift():
    truth = cycle(1200)
    run = fuse(np.round(2 * (readings_of(truth, [0.02] * 3) + np.array([0.2, -0.1, -0.1]))) / 2)
    assert run.changes == []
    assert rms(run.value - truth) < 0.5 / np.sqrt(12)


@pytest.mark.parametrize("count", [1, 3])
def test_values_that_are_sent_again_are_no_new_evidence(count):
    truth = cycle(1500)
    readings = readings_of(truth, [0.2] * count)
    for sensor in range(count):
        readings[:, sensor] = readings[np.maximum(0, (np.arange(1500) + 3 * sensor) // 10 * 10 - 3 * sensor), sensor]
    run = fuse(readings)
    assert run.changes == []
    assert np.mean((np.abs(run.value - truth) < 1.96 * run.sd)[200:]) > 0.88


@pytest.mark.parametrize("constant", [20.0314, 0])
def test_a_sensor_that_never_worked_is_the_one_that_is_blamed(constant):
    truth = cycle(400)
    readings = readings_of(truth, [0.15, 0.3])
    readings[:, 0] = constant
    run = fuse(readings)
    assert run.changes == [("s0", "stuck")]
    assert abs(run.value[-1] - truth[-1]) < 0.5


def test_a_few_usual_repeats_do_not_make_it_stuck_when_its_only_peer_runs_away():
    readings = np.round(readings_of(np.full(700, 45.0), [0.04, 0.04]), 1)
    readings[600:, 0] += np.geomspace(0.05, 40, 100)
    run = fuse(readings)
    assert "s1" not in {sensor for sensor, _ in run.changes}
    assert run.records[-1].status == "conflict"
    assert (np.abs(run.value - 45) < 3 * run.sd)[20:].all()


def test_a_fault_that_comes_and_goes_does_not_flap():
    readings = readings_of(cycle(1500), NOISES)
    readings[:, 0] += 2 * (np.arange(1500) // 40 % 3 == 2)  # twelve spells
    run = fuse(readings)
    assert 1 <= len(run.changes) <= 5
    assert {sensor for sensor, _ in run.changes} == {"s0"}


def test_coming_closer_to_the_others_is_no_fault():
    readings = readings_of(cycle(1200), [0.05, 0.05])
    readings[:, 0] += np.interp(np.arange(1200), [600, 900], [2, 0])
    run = fuse(readings)
    assert run.changes == []
    assert run.records[-1].status == "ok"


def test_one_of_two_in_the_wrong_unit_is_named():
    readings = readings_of(cycle(60), [0.1, 0.1])
    readings[:, 1] = 1.8 * readings[:, 1] + 32
    run = fuse(readings, unit="°C")
    assert run.changes == [("s1", "offset")]
    assert 'unit = "°F"' in run.events[0].reason
    assert run.value[-1] == pytest.approx(cycle(60)[-1], abs=0.3)


def test_sensors_that_differ_by_more_than_their_accuracy_are_a_conflict():
    readings = readings_of(np.full(60, 20.0), [0.05, 0.05]) + np.array([0, 3])
    assert fuse(readings).records[-1].status == "ok"
    last = fuse(readings, declared=dict.fromkeys(["s0", "s1"], Sensor(accuracy=0.1))).records[-1]
    assert last.status == "conflict"
    assert 2 * last.sd > 1.5


def test_opposite_headings_are_a_conflict():
    last = fuse((readings_of(np.zeros(60), [1, 1]) + np.array([0, 180])) % 360, kind=Angle()).records[-1]
    assert last.status == "conflict"
    assert last.sd > 45


def test_an_offset_is_learned_across_north():
    truth = np.arange(300) * 3.0
    run = fuse((readings_of(truth, [1, 1, 1]) + np.array([-10, 0, 10])) % 360, kind=Angle())
    assert np.abs((run.value - truth + 180) % 360 - 180)[20:].max() < 3
    assert [report.bias for report in run.records[-1].sensors.values()] == pytest.approx([-10, 0, 10], abs=0.7)
    assert 0 <= run.value.min() <= run.value.max() < 360
