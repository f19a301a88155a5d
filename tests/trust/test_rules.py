"""Situations in which one rule of the method decides the result."""

import numpy as np
import pytest

from fusion import Angle, Covariate, Sensor
from level_support import cycle, fuse, readings_of, rms, statuses

REFERENCE = {"s0": Sensor(reference=True)}


def flat(rows, noises, seed=1):
    return readings_of(np.full(rows, 20.0), noises, seed)


def test_two_young_sensors_that_agree_exactly_on_a_step_need_not_say_it_again():
    truth = np.repeat([200.0, 1700], 120)
    readings = readings_of(truth, [1, 1, 4])
    readings[np.arange(240) % 12 > 0, :2] = np.nan
    readings[120:, 2] -= 1100 * np.exp(-np.arange(120) / 3)
    assert np.abs(fuse(readings).value - truth)[120:].max() < 300


def test_a_sudden_change_that_is_no_fault_does_not_cost_a_sensor_its_voice():
    truth = 500 + 300 * np.sin(np.arange(900) / 60)
    readings = readings_of(truth, [0.02, 0.5, 0.5])
    readings[500:, 0] += 10  # a twentieth of the signal's spread
    run = fuse(readings)
    assert run.changes == []
    assert rms(np.diff((run.value - truth)[600:])) < 0.33
    assert np.median(run.sd[600:]) > 2


def test_a_small_shift_while_a_wide_signal_rests_is_immaterial():
    readings = readings_of(np.clip(600 * np.sin(np.arange(700) / 100), 0, None), [0.1] * 3)
    readings[500:, 0] += 3
    assert fuse(readings[:620]).changes == []


def test_an_absurd_value_that_was_followed_for_a_while_hides_no_later_fault():
    readings = readings_of(cycle(1200), [0.1] * 3)
    readings[200:202] = 65535
    readings[1000:, 0] += 20
    assert ("s0", "offset") in fuse(readings).changes


def test_whole_turns_of_a_heading_excuse_no_fault():
    readings = readings_of(np.arange(1500) * 2.0, [1] * 3)
    readings[1400:, 0] += 55
    assert fuse(readings % 360, kind=Angle()).changes == [("s0", "offset")]


def test_a_sensor_that_crept_too_slowly_to_be_named_is_not_given_all_of_that_as_a_gain():
    truth = 20 + np.arange(1500) / 100 + 0.5 * np.sin(np.arange(1500) / 5)
    readings = readings_of(truth, [0.05] * 3)
    readings[:, 0] += np.arange(1500) / 2500
    assert (fuse(readings).records[-1].sensors["s0"].gain or 1) < 1.03  # its error is 4% of the rise


def test_two_precise_sensors_of_a_wide_signal_may_be_far_apart():
    truth = 1000 + 5 * np.sin(np.arange(300) / 40)
    assert fuse(np.round(readings_of(truth, [0.003] * 2) + np.array([0, 4]), 2)).records[-1].status == "ok"


def test_a_faulty_sensor_that_is_left_alone_is_a_conflict():
    readings = flat(300, [0.1] * 3)
    readings[100:, 0] += 5
    readings[200:, 1:] = np.nan
    assert set(statuses(fuse(readings))[210:]) == {"conflict"}


def test_a_stuck_sensor_that_is_left_alone_keeps_nothing_fresh():
    readings = readings_of(cycle(300), [0.1] * 3)
    readings[100:, 0] = readings[100, 0]
    readings[250:, 1:] = np.nan
    assert fuse(readings).records[-1].status == "stale"


def test_a_sensor_that_was_stuck_for_long_is_caught_as_soon_the_next_time():
    readings = readings_of(20 + np.arange(1200) / 20, [0.1] * 3)
    readings[100:700, 0], readings[900:, 0] = readings[100, 0], readings[900, 0]
    assert fuse(readings).records[-1].sensors["s0"].status == "stuck"


def test_a_coarse_sensor_keeps_its_vote_while_the_signal_stays_within_a_step():
    readings = flat(200, [0, 0.1, 0.1])
    assert fuse(readings, declared={"s0": Sensor(resolution=1)}).records[-1].sensors["s0"].trust > 0.9


def test_a_fast_sensor_is_not_condemned_by_one_reading_of_its_slow_peers():
    readings = flat(3000, [0.05] * 3)
    readings[np.arange(3000) % 20 > 0, 1:] = np.nan
    readings[2001:2019, 0] += 3
    assert [change for change in fuse(readings).changes if change[0] == "s0"] == []


def test_a_conflict_does_not_become_a_habit():
    readings = flat(2500, [0.05] * 2)
    readings[:, 0] += np.interp(np.arange(2500), [200, 260], [0, 1.5])
    assert fuse(readings).records[-1].status == "conflict"


def test_a_small_lasting_shift_of_a_noisy_sensor_is_named():
    readings = flat(700, [0.5, 0.1, 0.1])
    readings[400:, 0] += 1.1
    assert fuse(readings).changes[:1] in ([("s0", "drifting")], [("s0", "offset")])


def test_one_long_episode_is_no_habit_of_spiking():
    readings = flat(400, [0.1] * 3)
    readings[100:300, 0] += 30
    assert fuse(readings).records[-1].sensors["s0"].trust > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_sensors_that_were_only_just_out_are_taken_back_when_the_one_that_was_followed_runs_away(seed):
    readings = readings_of(cycle(700), [0.1] * 3, seed)
    readings[200:, 1] += 1
    readings[300:, 2] += 1.2
    readings[450:, 0] += np.arange(250) / 10
    assert rms((fuse(readings).value - cycle(700))[550:]) < 1.5


def test_precision_decides_where_offsets_cannot_be_told_apart():
    runs = [fuse(readings_of(cycle(200), [0.05, 0.5, 0.5, 0.5], seed)) for seed in range(4)]
    assert np.mean([rms((run.value - cycle(200))[50:]) for run in runs]) < 0.033


def test_one_of_two_that_turns_noisy_loses_its_weight_before_it_is_named():
    errors = []
    for seed in range(4):
        readings = readings_of(cycle(400), [0.1, 0.2], seed)
        readings[300:, 0] += np.random.default_rng(seed).normal(0, 1.5, 100)
        errors.append(rms((fuse(readings).value - cycle(400))[300:]))
    assert np.mean(errors) < 0.225


def test_sensors_with_large_offsets_are_hardly_smoothed():
    truth = np.cumsum(np.random.default_rng(3).normal(0, 0.1, 600))
    readings = readings_of(truth, [0.3, 0.3]) + np.array([-3, 3])
    assert rms((fuse(readings).value - readings.mean(axis=1))[100:]) < 0.1


def test_a_real_burst_that_only_one_of_two_sees_is_not_noise():
    readings = flat(400, [0.1, 0.1])
    readings[300:, 0] += np.minimum(np.arange(100) / 4, 10) * (1 + np.random.default_rng(1).normal(0, 0.3, 100))
    assert "noisy" not in [status for _, status in fuse(readings).changes]


def borrowed(truth, *columns, noise=0.1):
    reference = readings_of(truth, [noise], seed=9)[:, 0]
    return np.column_stack([np.where(np.arange(len(truth)) < 400, reference, np.nan), *columns])


def test_a_small_spike_of_the_reference_is_not_published():
    readings = borrowed(cycle(400), readings_of(cycle(400), [0.1])[:, 0])
    readings[300, 0] += 4
    assert abs(fuse(readings, declared=REFERENCE).value[300] - cycle(400)[300]) < 0.4


def test_a_references_accuracy_is_in_the_sd():
    readings = borrowed(cycle(300), readings_of(cycle(300), [0.1])[:, 0])
    assert fuse(readings, declared={"s0": Sensor(reference=True, accuracy=2)}).sd[-1] == pytest.approx(2, abs=0.05)


def test_calibrated_sensors_that_part_widen_the_sd_and_the_odd_one_is_left_out():
    truth = 50 + 30 * np.sin(np.arange(700) / 20)
    sensors = readings_of(truth, [0.1] * 5)
    sensors[:, 0] += np.interp(np.arange(700), [450, 650], [0, 3])
    run = fuse(borrowed(truth, *sensors.T), declared=REFERENCE)
    assert rms((run.value - truth)[650:]) < 0.15
    assert run.sd[-1] > 0.5


def test_a_sensor_in_raw_counts_that_shows_nothing_is_given_no_slope():
    truth, rows = 50 + 30 * np.sin(np.arange(700) / 20), np.arange(700)
    run = fuse(borrowed(truth, 9000 + 3000 * np.sin(rows / 7.3)), declared=REFERENCE)
    assert rms((run.value - truth)[420:]) < 30


def test_what_a_covariate_explains_is_no_fault():
    rows = np.arange(400)
    humidity = 50 + 40 * np.clip(np.sin(rows / 30), 0, None) * np.where(rows < 200, 0.25, 1)
    readings = borrowed(np.full(400, 20.0), 20 + 0.2 * humidity + flat(400, [0.05])[:, 0] - 20, humidity)
    run = fuse(readings, declared=REFERENCE | {"s2": Sensor(measures=Covariate())})
    assert run.changes == []


def test_covariates_that_are_all_but_the_same_get_no_wild_effects():
    rng, truth = np.random.default_rng(2), 50 + 30 * np.sin(np.arange(500) / 20)
    warmth = np.sin(np.arange(500) / 33)
    twin = warmth + np.where(np.arange(500) < 400, rng.normal(0, 1e-4, 500), 1)
    declared = REFERENCE | dict.fromkeys(["s2", "s3"], Sensor(measures=Covariate()))
    run = fuse(borrowed(truth, readings_of(truth, [1])[:, 0], warmth, twin), declared=declared)
    assert rms((run.value - truth)[420:]) < 1.5
