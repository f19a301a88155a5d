"""Signals as they come in the field: intermittent, bounded, seen with a gain or a lag, and with unruly noise."""

import numpy as np
import pytest

from fusion import BeliefManager, Estimate, Observation, Record, Sensor
from level_support import cycle, fuse, lagged, readings_of, rms, statuses


def showers(rows, seed):
    rng = np.random.default_rng(seed)
    return np.convolve(rng.random(rows) < 0.02, [1, 1, 1], "same").clip(0, 1) * rng.gamma(2, 2, rows)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_rain_is_followed_at_once_and_is_never_negative(count):
    truth = showers(900, 4)
    readings = np.round(truth[:, None] * readings_of(np.ones(900), [0.06] * count) * 5) / 5
    run = fuse(readings)
    assert run.value.min() >= 0
    assert run.value[truth == 0].max() < 0.3
    assert rms((run.value - truth)[100:]) < 1.25 * rms((np.median(readings, axis=1) - truth)[100:])
    assert run.changes == []


def test_a_peak_that_two_gauges_of_three_catch_is_no_spike():
    truth = showers(900, 5)
    readings = np.round(truth[:, None] * readings_of(np.ones(900), [0.06] * 3) * 5) / 5
    readings[895] = [0, 2.2, 2.4]
    assert fuse(readings).value[895] > 1.5


def test_sunlight_is_0_at_night_and_a_gain_of_2_percent_is_no_fault():
    clouds = 1 - 0.6 * np.random.default_rng(2).random(1200) * (np.arange(1200) // 50 % 2)
    truth = np.maximum(0, 900 * np.sin(np.arange(1200) / 50)) * clouds
    run = fuse(np.round(truth[:, None] * readings_of(np.ones(1200), [0.002] * 3) * [0.98, 1, 1.02]))
    assert run.changes == []
    assert run.value.min() >= 0
    assert run.value[truth == 0].max() < 3
    assert rms(run.value - truth) < 3


def test_a_relative_gain_is_learned_with_no_reference_and_reported():
    truth = 50 + 30 * np.sin(np.arange(900) / 25)
    readings = readings_of(truth, [0.2] * 3) * [0.85, 1, 1.2]
    readings[700:, 1] = np.nan
    run = fuse(readings)
    gains = [report.gain or 1 for report in run.records[690].sensors.values()]
    assert gains == pytest.approx([0.85, 1, 1.2], abs=0.02)
    assert run.changes == [("s1", "stale")]
    assert rms((run.value - truth)[720:]) < 0.5  # the mean of the other two is 1.4 off


def test_a_drift_while_the_signal_rises_is_not_taken_for_a_gain():
    truth = 20 + np.arange(900) / 100
    readings = readings_of(truth, [0.05] * 3)
    readings[:, 0] += np.maximum(0, np.arange(900) - 200) / 300
    run = fuse(readings)
    assert run.changes == [("s0", "drifting")]
    assert run.records[-1].sensors["s0"].gain in (None, pytest.approx(1, abs=0.05))


def test_a_slow_probe_is_not_accused_and_does_not_lead():
    truth = lagged(np.repeat([20.0, 45, 30, 60, 25, 50], 150), 4)
    readings = readings_of(truth, [0.1, 0.1, 0])
    readings[:, 2] = lagged(truth, 5) + np.random.default_rng(3).normal(0, 0.01, 900)
    run = fuse(readings)
    assert run.changes == []
    assert rms(run.value - truth) < 0.15 * rms(readings[:, 2] - truth)


def test_a_slow_drift_never_becomes_normal_and_is_told_at_its_true_size():
    readings = readings_of(cycle(2400), [0.1] * 3)
    readings[:, 2] += np.interp(np.arange(2400), [200, 2400], [0, 12])
    run = fuse(readings, unit="°C")
    assert run.changes == [("s2", "drifting")]
    assert run.events[0].time < 550
    assert run.records[-1].sensors["s2"].reason.startswith("has drifted 12 °C above the others")
    assert np.abs(run.value - cycle(2400))[50:].max() < 0.25


def test_three_of_five_that_jump_are_not_followed_but_the_sd_allows_for_them():
    readings = readings_of(cycle(500), [0.1] * 5)
    readings[200:, :3] += 50
    run = fuse(readings)
    assert np.abs(run.value - cycle(500))[20:].max() < 0.4
    assert run.sd[-1] == pytest.approx(25, rel=0.05)


def test_sensors_in_different_places_may_differ_as_much_as_most_of_them_do():
    rows = np.arange(1200)
    sun = np.maximum(0, np.sin((rows - 500) / 100)) * (rows > 500)
    readings = readings_of(np.full(1200, 20.0), [0.03] * 5) + sun[:, None] * [-1.3, -1, 0, 1, 1.3]
    assert fuse(readings).changes == []


def test_noise_may_grow_with_the_value():
    truth = np.exp(4 + 2.5 * np.sin(np.arange(1500) / 80))
    run = fuse(truth[:, None] * readings_of(np.ones(1500), [0.03] * 3))
    assert run.changes == []
    assert rms((run.value / truth - 1)[50:]) < 0.02
    assert np.mean(np.abs(run.value - truth) < 2 * run.sd) > 0.85


def test_a_lone_sensor_is_not_followed_into_its_skewed_tail():
    readings = np.random.default_rng(5).lognormal(0, 0.7, (1500, 1)) * 10
    assert np.abs(fuse(readings).value[150:] - 11).max() < 4.5  # its readings reach 100


@pytest.mark.parametrize("count", [1, 2, 3])
def test_one_reading_in_five_may_be_wild(count):
    rng, truth = np.random.default_rng(count), cycle(900)
    readings = np.where(
        rng.random((900, count)) < 0.2, rng.uniform(0, 200, (900, count)), readings_of(truth, [0.1] * count)
    )
    run = fuse(readings)
    assert np.mean(np.abs(run.value - truth)[60:] < 0.4) > 0.98
    assert run.records[-1].sensors["s0"].trust == pytest.approx(0.8, abs=0.06)


def test_the_better_of_two_that_turns_noisy_is_the_one_that_is_named():
    readings = readings_of(cycle(500), [0.1, 0.2])
    readings[300:, 0] += np.random.default_rng(0).normal(0, 2, 200)
    run = fuse(readings)
    assert run.changes == [("s0", "noisy")]
    assert rms((run.value - cycle(500))[320:]) < 0.12


def test_a_burst_of_smoke_that_a_dead_channel_misses_does_not_make_the_live_one_noisy():
    readings = np.abs(readings_of(np.full(400, 3.0), [0.3, 0.3]))
    readings[300:, 0] += np.minimum(np.arange(100), 20) * np.random.default_rng(1).uniform(3, 6, 100)
    assert ("s0", "noisy") not in fuse(readings).changes[:1]


def test_a_fast_sensor_has_one_voice_from_the_start():
    readings = readings_of(np.full(600, 20.0), [0.05] * 3) + np.array([2, 0, 0])
    readings[np.arange(600) % 60 > 0, 1:] = np.nan
    assert np.abs(fuse(readings).value - 20).max() < 0.7


def test_sensors_that_report_on_change_have_like_trust_and_an_honest_sd():
    readings = readings_of(cycle(1500), [0.02] * 3) + np.array([-0.2, 0, 0.2])
    for column in readings.T:
        sent = -np.inf
        for row, value in enumerate(column):
            if abs(value - sent) >= 0.5 or row % 200 == 0:
                sent = value
            else:
                column[row] = np.nan
    run = fuse(readings, declared=dict.fromkeys(["s0", "s1", "s2"], Sensor(deadband=0.5, heartbeat=200)))
    assert min(report.trust for report in run.records[-1].sensors.values()) > 0.9
    assert run.changes == []
    assert np.mean(np.abs(run.value - cycle(1500)) < 2 * run.sd) > 0.85


@pytest.mark.parametrize("declared", [Sensor(), Sensor(noise=0.1)])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_spike_among_the_first_readings_is_never_vouched_for_and_leaves_no_trace(count, declared):
    for row in range(11):
        readings = readings_of(cycle(50), [0.1] * count, seed=row)
        readings[row, 0] += 50
        run = fuse(readings, declared={f"s{index}": declared for index in range(count)})
        assert np.abs(run.value - cycle(50))[statuses(run) == "ok"].max() < 0.4
        assert (run.records[-1].status, run.sd[-1] < 0.15) == ("ok", True)


def test_halfway_between_a_probe_and_a_power_on_value_is_a_conflict():
    readings = np.round(readings_of(np.full(40, 4.0), [0.05, 0.05]), 1)
    readings[:, 0] = 85
    run = fuse(readings)
    assert np.abs(run.value - 4)[np.isin(statuses(run), ["ok", "degraded"])].max(initial=0) < 0.3


def test_several_values_at_one_time_are_one_voice():
    readings = [Observation("a", value + time / 100, time) for time in range(30) for value in (4.9, 5, 5.1, 90)]
    outputs = BeliefManager({"x": Estimate(sensors={"a": Sensor()})}).replay(readings)
    assert [output for output in outputs if isinstance(output, Record)][-1].value == pytest.approx(5.35, abs=0.1)


@pytest.mark.parametrize("sd", [0, 1e-160])
def test_a_reading_that_claims_to_be_exact_freezes_nothing(sd):
    manager = BeliefManager({"x": Estimate(sensors={"a": Sensor()})})
    for time, (value,) in enumerate(readings_of(cycle(200), [0.1]).tolist()):
        manager.observe(Observation("a", value, time, sd if time == 50 else 0.1))
    assert manager.latest("x").value == pytest.approx(cycle(200)[-1], abs=0.2)


def test_an_opening_burst_is_not_taken_for_the_period():
    readings = readings_of(np.full(6000, 20.0), [0.1])
    readings[(np.arange(6000) > 20) & (np.arange(6000) % 600 > 0)] = np.nan
    assert fuse(readings[:5401]).changes.count(("s0", "stale")) <= 2
