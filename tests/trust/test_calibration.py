"""Calibration to a reference, with covariates, and after the reference has left."""

import json

import numpy as np
import pytest

from fusion import BeliefManager, Covariate, Estimate, Level, Observation, Sensor
from level_support import fuse, readings_of, rms

ROWS = np.arange(900)
TRUTH = 40 + 15 * np.sin(ROWS / 23) + 8 * np.sin(ROWS / 7)
HUMIDITY = 60 + 25 * np.sin(ROWS / 37)
REFERENCE = {"s0": Sensor(reference=True)}
WITH_HUMIDITY = REFERENCE | {"s2": Sensor(measures=Covariate())}
LEAVES = 500


def borrowed(*columns):
    reference = np.where(ROWS < LEAVES, readings_of(TRUTH, [0.1], seed=9)[:, 0], np.nan)
    return np.column_stack([reference, *columns])


def least_squares(*columns):
    design = np.column_stack([np.ones(len(ROWS)), *columns])
    return design @ np.linalg.lstsq(design[:LEAVES], TRUTH[:LEAVES])[0]


def error(values, start=LEAVES + 10):
    return rms((values - TRUTH)[start:])


def damp():
    return readings_of(1.3 * TRUTH + 0.2 * HUMIDITY, [0.3])[:, 0]


@pytest.mark.parametrize(("gain", "offset"), [(1.2, -4), (250, 9000), (-0.01, 3)])
def test_any_line_is_learned_as_well_as_by_least_squares(gain, offset):
    raw = gain * readings_of(TRUTH, [1])[:, 0] + offset
    run = fuse(borrowed(raw), declared=REFERENCE)
    assert error(run.value) < 1.05 * error(least_squares(raw))
    assert error(run.value) < np.median(run.sd[LEAVES + 10 :]) < 2.5 * error(run.value)
    assert run.records[-1].sensors["s1"].gain == pytest.approx(gain, rel=0.02)


def test_sensors_weigh_as_well_as_they_predicted_the_reference():
    good, poor = readings_of(TRUTH, [0.3])[:, 0], TRUTH + 4 * np.sin(ROWS / 11)
    assert error(fuse(borrowed(good + 3, poor), declared=REFERENCE).value) < 0.35


def test_white_noise_is_still_smoothed_once_the_reference_has_left():
    truth = 40 + 10 * np.sin(ROWS / 100)
    readings = readings_of(truth, [0.05, 1]) + np.array([0, 5])
    readings[LEAVES:, 0] = np.nan
    assert rms((fuse(readings, declared=REFERENCE).value - truth)[LEAVES:]) < 0.5


def test_a_declared_process_noise_smooths_a_calibrated_level_too():
    raw = readings_of(TRUTH, [0.3])[:, 0]
    run = fuse(borrowed(raw), declared=REFERENCE, kind=Level(process_noise=0.2))
    assert rms(np.diff(run.value[LEAVES + 10 :], 2)) < 0.8 * rms(np.diff(raw, 2))


def test_a_declared_bias_wins_over_the_line():
    run = fuse(borrowed(readings_of(TRUTH + 3, [0.1])[:, 0]), declared=REFERENCE | {"s1": Sensor(bias=2)})
    assert np.mean((run.value - TRUTH)[-100:]) == pytest.approx(1, abs=0.1)


def test_a_covariate_is_learned_as_well_as_by_least_squares_and_is_no_sensor():
    run = fuse(borrowed(damp(), 10 * HUMIDITY), declared=WITH_HUMIDITY, range=(0, 200))
    assert error(run.value) < 1.1 * error(least_squares(damp(), HUMIDITY)) < 0.2 * error(least_squares(damp()))
    assert list(run.records[-1].sensors) == ["s0", "s1"]
    assert run.changes == [("s0", "stale")]


def test_a_silent_covariate_counts_as_its_usual_value_and_widens_the_sd():
    run = fuse(borrowed(damp(), np.where(ROWS < 700, HUMIDITY, np.nan)), declared=WITH_HUMIDITY)
    usual = (damp() - 0.2 * HUMIDITY[:LEAVES].mean()) / 1.3
    assert rms((run.value - usual)[720:]) < 0.3
    assert run.sd[-1] > 5 * run.sd[690]


def test_a_wild_covariate_moves_the_estimate_only_so_far():
    humidity = np.where(ROWS == 800, 65535, HUMIDITY)
    assert abs(fuse(borrowed(damp(), humidity), declared=WITH_HUMIDITY).value[800] - TRUTH[800]) < 15


def test_a_covariate_alone_keeps_no_estimate_fresh():
    run = fuse(borrowed(np.where(ROWS < 700, damp(), np.nan), HUMIDITY), declared=WITH_HUMIDITY)
    assert run.records[-1].status == "stale"


@pytest.mark.parametrize("column", [0, 1])
def test_a_wild_reading_spoils_no_line(column):
    readings = borrowed(readings_of(1.2 * TRUTH, [0.3])[:, 0])
    readings[300, column] = 1e5
    run = fuse(readings, declared=REFERENCE)
    assert abs(run.value[300] - TRUTH[300]) < 3
    assert error(run.value) < 0.35


def test_a_peak_of_the_reference_is_believed_where_the_sensors_saw_it_too():
    truth = np.where(ROWS % 97 == 50, 9.0, 0)
    readings = np.round(truth[:, None] * [1, 0.6, 0.62] + np.abs(readings_of(0 * truth, [0.02] * 3)), 2)
    readings[LEAVES:, 0] = np.nan
    assert fuse(readings, declared=REFERENCE).value[truth > 0][-1] == pytest.approx(9, abs=0.5)


def test_a_reference_that_sticks_is_named_and_not_followed():
    readings = readings_of(TRUTH, [0.1, 0.3, 0.3]) + np.array([0, 2, 3])
    readings[600:, 0] = readings[600, 0]
    run = fuse(readings, declared=REFERENCE)
    assert run.changes == [("s0", "stuck")]
    assert error(run.value, 630) < 0.6


def test_a_majority_that_drifts_from_the_reference_is_named_with_the_size():
    readings = readings_of(np.full(900, 900.0), [3, 3, 3, 3])
    readings[:, 1:3] -= ROWS[:, None] * 400 / 900
    run = fuse(readings, declared=REFERENCE)
    reports = run.records[-1].sensors
    assert [report.status for report in reports.values()] == ["ok", "drifting", "drifting", "ok"]
    assert reports["s1"].reason.startswith("has drifted 400 below the reference")
    assert rms(run.value[50:] - 900) < 4


def test_a_slow_reference_corrects_what_the_sensors_miss_between_its_readings():
    readings = readings_of(TRUTH, [0.05, 0.1]) + np.outer(2 * np.sin(ROWS / 60), [0, 1])
    readings[ROWS % 5 > 0, 0] = np.nan
    assert error(fuse(readings, declared=REFERENCE).value, 200) < 0.4  # the line alone leaves 1.4


def test_the_sd_grows_outside_the_range_that_was_compared():
    truth = np.where(ROWS < 600, 20 + 0.3 * np.sin(ROWS / 20), 20 + (ROWS - 600) / 10)
    readings = readings_of(truth, [0.1, 0.1]) * [1, 1.1]
    readings[LEAVES:, 0] = np.nan
    run = fuse(readings, declared=REFERENCE)
    assert abs(run.value[-1] - truth[-1]) < 2 * run.sd[-1]


def feed(manager, rows, readings):
    for row in rows:
        named = zip(("lab", "a", "rh"), readings[row].tolist(), strict=True)
        manager.observe(*[Observation(name, value, row) for name, value in named if value == value])
    return manager.latest("x").value


def estimates(*names):
    sensors = {"lab": Sensor(reference=True), "a": Sensor(), "rh": Sensor(measures=Covariate())}
    return {"x": Estimate(sensors={name: sensors[name] for name in names})}


def test_a_covariates_effect_outlives_the_method_and_the_reference():
    readings, manager = borrowed(damp(), HUMIDITY), BeliefManager(estimates("lab", "a", "rh"))
    feed(manager, range(700), readings)
    saved = json.loads(json.dumps(manager.save(), allow_nan=False))
    known = saved["estimates"]["x"]["sensors"]["a"]
    assert (known["gain"], known["covariates"]["rh"]["effect"]) == pytest.approx((1.3, 0.2), rel=0.02)
    saved["estimates"]["x"]["method"] = None
    assert feed(BeliefManager(estimates("a", "rh"), saved), range(700, 760), readings) == pytest.approx(
        TRUTH[759], abs=0.7
    )


def test_a_covariate_may_come_and_go_without_loss_of_the_calibration():
    readings, manager = borrowed(damp(), HUMIDITY), BeliefManager(estimates("lab", "a"))
    feed(manager, range(60), readings)
    manager = BeliefManager(estimates("lab", "a", "rh"), manager.save())
    assert feed(manager, range(60, 760), readings) == pytest.approx(TRUTH[759], abs=1)
    manager = BeliefManager(estimates("a"), manager.save())
    assert feed(manager, range(760, 820), readings) == pytest.approx(TRUTH[819], abs=5)  # uncalibrated, it is 25 off


def test_resetting_the_reference_drops_what_was_learned_from_it():
    readings, manager = borrowed(TRUTH + 5, HUMIDITY), BeliefManager(estimates("lab", "a"))
    feed(manager, range(600), readings)
    manager.reset("x", "lab")
    assert feed(manager, range(600, 620), readings) == pytest.approx(TRUTH[619] + 5, abs=0.5)


def is_honest(run, start):
    return (np.abs(run.value - TRUTH) < 5 * run.sd)[start:].all()


def test_a_calibrated_sensor_that_jumps_is_not_followed_for_being_the_only_one():
    sensors = readings_of(TRUTH, [0.1] * 3) + np.array([2, 1, 3])
    sensors[:550, 1:] = np.nan
    sensors[700:, 0] += 30
    run = fuse(borrowed(*sensors.T), declared=REFERENCE)
    assert run.records[-1].sensors["s1"].status == "offset"
    assert error(run.value, 700) < 1
    assert is_honest(run, 20)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(200, 350)])
def test_a_fault_that_has_passed_leaves_no_trace_in_the_line(rows):
    raw = readings_of(TRUTH + 2, [0.1])[:, 0]
    raw[rows] += 25
    assert error(fuse(borrowed(raw), declared=REFERENCE).value) < 0.15


def test_a_fault_that_outlasts_the_reference_stays_corrected_and_widens_the_sd():
    raw = readings_of(TRUTH + 25 * (ROWS > 400), [0.1])[:, 0]
    run = fuse(borrowed(raw), declared=REFERENCE)
    assert error(run.value) < 0.2
    assert run.sd[-1] > 10


def test_two_references_that_differ_and_take_turns_do_not_shake_the_value():
    readings = readings_of(TRUTH, [0.02, 0.02, 0.05]) + np.array([0.3, -0.3, 2])
    readings[::2, 0] = readings[1::2, 1] = np.nan
    run = fuse(readings, declared=dict.fromkeys(["s0", "s1"], Sensor(reference=True)))
    assert error(run.value, 100) < 0.15


def test_a_late_references_wild_first_reading_is_neither_vouched_for_nor_kept():
    readings = borrowed(readings_of(TRUTH + 2, [0.1])[:, 0])
    readings[:200, 0], readings[200, 0] = np.nan, 85
    run = fuse(readings, declared=REFERENCE)
    assert is_honest(run, 200)
    assert error(run.value) < 0.15


def test_a_covariate_far_outside_what_was_compared_widens_the_sd():
    humidity = np.where(ROWS < 600, 50 + 2 * np.sin(ROWS / 9), 90)
    assert is_honest(fuse(borrowed(TRUTH + 0.2 * humidity, humidity), declared=WITH_HUMIDITY), 600)


def test_a_covariates_spike_does_not_erase_its_effect():
    assert error(fuse(borrowed(damp(), np.where(ROWS == 300, 6553.5, HUMIDITY)), declared=WITH_HUMIDITY).value) < 0.3


def test_a_lone_sensor_that_freezes_beside_the_reference_is_stuck():
    raw = readings_of(TRUTH, [0.1])[:, 0]
    run = fuse(borrowed(np.where(ROWS < 300, raw, raw[300])), declared=REFERENCE)
    assert run.changes == [("s1", "stuck"), ("s0", "stale")]
    assert run.records[-1].status == "stale"


def test_a_gain_that_was_calibrated_is_no_fault_once_the_reference_has_left():
    sensors = readings_of(TRUTH, [0.1] * 3) * [-1, 1, 1]
    assert fuse(borrowed(*sensors.T), declared=REFERENCE).records[-1].sensors["s1"].status == "ok"
