"""Spikes, real steps, and sensors that jump where the world did not."""

import numpy as np
import pytest

from fusion import Sensor
from level_support import fuse, readings_of

STEP = np.repeat([20.0, 28.0], 100)
FLAT = np.full(200, 20.0)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_it_recovers_within_five_readings_when_the_first_was_a_spike(count):
    readings = readings_of(FLAT[:60], [0.1] * count)
    readings[0, 0] = 900
    run = fuse(readings)
    assert np.abs(run.value[4:] - 20).max() < 0.4
    assert run.changes == []


@pytest.mark.parametrize(("count", "delay"), [(1, 4), (2, 0), (3, 0), (50, 0)])
def test_a_step_is_followed_and_a_spike_is_not(count, delay):
    readings = readings_of(STEP, [0.1] * count)
    readings[50, 0] += 8
    run = fuse(readings)
    errors = np.delete(run.value - STEP, range(100, 100 + delay))
    assert np.abs(errors[10:]).max() < 0.4
    assert run.changes == []


@pytest.mark.parametrize("count", [1, 3])
def test_a_signal_with_no_noise_at_all_is_followed(count):
    truth = np.tile(np.repeat([20.0, 24.0], 50), 4)
    run = fuse(readings_of(truth, [0] * count))
    assert np.abs(run.value - truth)[np.arange(400) % 50 > 4].max() < 0.1
    assert run.changes == []


@pytest.mark.parametrize(("count", "liars"), [(2, 1), (3, 1), (5, 2), (5, 3), (50, 24)])
def test_sensors_that_jump_while_others_see_nothing_are_set_aside(count, liars):
    readings = readings_of(FLAT[:130], [0.1] * count)
    readings[100:, :liars] += 8
    run = fuse(readings)
    assert np.abs(run.value[10:] - 20).max() < 0.3
    assert set(run.changes) == {(f"s{index}", "offset") for index in range(liars)}


def test_a_sensor_that_was_set_aside_can_still_deny_a_step():
    readings = readings_of(np.full(300, 20.0), [0.1, 0.1])
    readings[100:, 0] += 1
    readings[200:, 1] += 30
    run = fuse(readings)
    assert np.abs(run.value[10:] - 20).max() < 1.3
    assert run.records[-1].sensors["s1"].status == "offset"


def test_no_majority_outvotes_the_reference():
    readings = readings_of(FLAT, [0.1] * 5)
    readings[100:, 1:] += 8
    assert np.abs(fuse(readings, declared={"s0": Sensor(reference=True)}).value[10:] - 20).max() < 0.5


def test_after_an_outage_the_sensors_outweigh_the_trend_that_was_carried_through_it():
    truth = np.concatenate([20 + np.arange(200) / 20, np.full(5000, np.nan), np.full(30, 30.0)])
    run = fuse(readings_of(truth, [0.1] * 3))
    assert np.abs(run.value[-30:] - 30).max() < 0.3
    assert {status for _, status in run.changes} == {"stale", "ok"}


def test_a_newcomer_that_is_far_off_never_moves_the_estimate():
    readings = readings_of(FLAT, [0.1] * 3) + np.array([3, 0, 0])
    readings[:150, 0] = np.nan
    run = fuse(readings)
    assert np.abs(run.value[10:] - 20).max() < 0.3
    assert run.changes[-1] == ("s0", "offset")


def test_a_change_that_is_reported_only_once_is_followed():
    readings = np.full((200, 1), np.nan)
    readings[::20, 0] = STEP[::20]
    run = fuse(readings, declared={"s0": Sensor(deadband=0.3, heartbeat=20)})
    assert np.abs(run.value - STEP).max() < 0.05
    assert run.changes == []


def test_a_second_sensor_that_joins_with_an_offset_is_no_conflict():
    readings = readings_of(FLAT, [0.1] * 2) + np.array([3, 0])
    readings[:100, 0] = np.nan
    assert fuse(readings).records[-1].status == "ok"
