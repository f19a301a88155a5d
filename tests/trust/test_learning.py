"""What is learned of sound sensors, and the properties that hold for any input."""

import json
import math
import random

import numpy as np
import pytest
from filterpy.kalman import predict, update

from fusion import Angle, BeliefManager, Covariate, Estimate, Level, Observation, Record, Sensor
from fusion.confidence import Gain, Kalman
from level_support import cycle, fuse, readings_of, rms

NOISES = [0.15, 0.25, 0.4]


def troubled():
    readings = readings_of(cycle(500), NOISES)
    readings[150:250, 0] += 2
    readings[300:400, 1] = readings[300, 1]
    readings[::37, 2] += 9
    readings[420:460, 0] = np.nan
    return readings


@pytest.mark.parametrize(("scale", "shift", "period"), [(1e-6, 0, 1), (1e6, 0, 1), (1, 0, 1e-3), (-3, 1000, 86400)])
def test_scaling_values_or_times_only_scales_the_answer(scale, shift, period):
    plain, scaled = fuse(troubled()), fuse(troubled() * scale + shift, period)
    np.testing.assert_allclose((scaled.value - shift) / scale, plain.value, rtol=1e-7)
    np.testing.assert_allclose(scaled.sd / abs(scale), plain.sd, rtol=1e-5)
    assert scaled.changes == plain.changes != []


def test_renaming_the_sensors_changes_nothing():
    plain, renamed = fuse(troubled()), fuse(troubled()[:, ::-1])
    np.testing.assert_allclose(renamed.value, plain.value, rtol=1e-7)
    assert sorted((f"s{2 - int(name[1])}", status) for name, status in renamed.changes) == sorted(plain.changes)


@pytest.mark.parametrize("seed", range(12))
def test_the_value_stays_within_what_the_sound_sensors_allow(seed):
    rng, rows = np.random.default_rng(seed), np.arange(300)
    truth = np.cumsum(rng.normal(0, 0.05, 300) + rng.normal(0, 5, 300) * (rng.random(300) < 0.01))
    readings = readings_of(truth, rng.uniform(0.05, 0.2, rng.integers(3, 6)), seed)
    readings += rng.normal(0, 0.3, readings.shape[1])
    faults = [readings[150, 0], readings[:, 0] + 30, readings[:, 0] + (rows - 150) / 10, rng.normal(0, 30, 300)]
    readings[:, 0] = np.where(rows < 150, readings[:, 0], faults[seed % 4])
    value, sound = fuse(readings).value[20:], readings[20:, 1:]
    assert np.maximum(value - sound.max(axis=1), sound.min(axis=1) - value).max() < 0.6  # three of the largest noise


def test_a_restored_state_gives_the_same_records_while_sensors_take_turns():
    readings = np.concatenate([readings_of(cycle(260), NOISES), troubled()[100:320] + 6])
    estimates = {"x": Estimate(sensors=dict.fromkeys("abc", Sensor()), lateness=0)}
    steady, restarted = BeliefManager(estimates), BeliefManager(estimates)
    for tick, value in enumerate(readings.ravel().tolist()):
        if tick > 700 and tick % 4 == 1:
            restarted = BeliefManager(estimates, restarted.save())
        reading = Observation("abc"[tick % 3], value, tick)
        assert restarted.observe(reading) == steady.observe(reading)


def test_it_is_nearly_as_good_as_a_filter_that_is_told_everything():
    truth = np.cumsum(np.random.default_rng(7).normal(0, 0.05, 1500))
    readings = readings_of(truth, NOISES)
    mean, variance, told = 0.0, 1.0, []
    for row in readings:
        mean, variance = predict(mean, variance, Q=0.05**2)
        for value, noise in zip(row, NOISES, strict=True):
            mean, variance = update(mean, variance, value, noise**2)
        told.append(mean)
    run = fuse(readings)
    assert rms((run.value - truth)[200:]) < 1.06 * rms((told - truth)[200:])
    assert 0.92 < np.mean((np.abs(run.value - truth) < 1.96 * run.sd)[200:]) < 0.99
    assert [report.noise for report in run.records[-1].sensors.values()] == pytest.approx(NOISES, rel=0.12)


def test_what_is_declared_wins():
    declared = {"s0": Sensor(noise=1.0, bias=2.0)}
    run = fuse(readings_of(np.full(200, 20.0), NOISES) + np.array([2, 1, 1]), declared=declared)
    report = run.records[-1].sensors["s0"]
    assert (report.noise, report.bias) == (1.0, 2.0)
    assert run.value[-1] == pytest.approx(20, abs=0.15)


def test_offset_and_gain_outlast_the_reference():
    truth = 50 + 20 * np.sin(np.arange(600) / 30)
    readings = readings_of(truth, [0.1, 0.3]) * np.array([1, 1.2]) + np.array([0, -4])
    readings[300:, 0] = np.nan
    run = fuse(readings, declared={"s0": Sensor(reference=True)})
    assert run.records[-1].sensors["s1"].gain == pytest.approx(1.2, abs=0.02)
    assert rms((run.value - truth)[300:]) < 0.45  # with the offset alone it would be 2.8


def test_sd_keeps_steady_disagreement_and_declared_accuracy_however_many_readings_come():
    readings = readings_of(np.full(600, 20.0), [0.05] * 3)
    assert fuse(readings).sd[-1] < 0.02
    assert fuse(readings + np.array([-1, 0, 1])).sd[-1] > 0.55
    assert fuse(readings[:, :1], declared={"s0": Sensor(accuracy=0.5)}).sd[-1] == pytest.approx(0.5, abs=0.01)


def test_sd_grows_in_silence():
    manager = BeliefManager({"x": Estimate(sensors={"a": Sensor(timeout=1000), "b": Sensor(timeout=100)})})
    for time, row in enumerate(readings_of(cycle(100), [0.1, 0.1]).tolist()):
        manager.observe(Observation("a", row[0], time), Observation("b", row[1], time))
    before = manager.latest("x").sd
    manager.advance(500)
    assert manager.latest("x").sd > 3 * before


def test_precise_sensors_that_take_turns_and_move_apart_do_not_shake_the_estimate():
    rows = np.arange(1500)
    readings = readings_of(np.full(1500, 20.0), [0.01] * 5)
    readings += np.interp(rows, [500, 800], [0, 1])[:, None] * np.linspace(-2, 2, 5)
    readings[rows[:, None] % 5 != np.arange(5)] = np.nan
    assert rms(np.diff(fuse(readings).value[500:])) < 0.1  # successive readings come to differ by 1 to 4


def test_the_scalar_update_is_the_oplus_of_the_kalman_learner():
    scalar = fuse(troubled()[:140], kind=Level(process_noise=0.05))
    general = fuse(troubled()[:140], kind=Level(process_noise=0.05, learner=Kalman()))
    np.testing.assert_allclose(general.value, scalar.value, rtol=1e-10)
    np.testing.assert_allclose(general.sd, scalar.sd, rtol=1e-8)


def test_another_learner_gets_the_same_learned_trust():
    run = fuse(troubled()[:300], kind=Level(learner=Gain()))
    assert run.changes == [("s0", "offset"), ("s0", "ok")]
    assert np.abs(run.value - cycle(300))[20:].max() < 0.7


def wild_stream(rng):
    """Sensors that change their manner at random: scale, level, repetition and timing."""
    time, manners = 0.0, {}
    for _ in range(rng.choice([30, 300])):
        time += rng.choice([1, 1, 1, 1, 1e-6, rng.expovariate(0.1), 1e7 * (rng.random() < 0.05) + 1])
        for name in rng.sample("abcd", rng.randint(1, 4)):
            if name not in manners or rng.random() < 0.02:
                manners[name] = (
                    rng.choice([0, 0, 20, 1e-30, 1e30]),
                    rng.choice([0, 0, 1, 1e-9, 1e9]),
                    rng.choice([0, 9]),
                )
            level, noise, decimals = manners[name]
            sd, trust = rng.choice([None] * 20 + [0, 1e-12, 1e12]), rng.choice([1] * 20 + [0, 1e-9, 0.5])
            yield Observation(name, round(rng.gauss(level, noise), decimals) or level * 1.0, time, sd, trust)


@pytest.mark.parametrize("seed", range(40))
def test_any_input_gives_finite_records_and_a_state_that_can_be_saved(seed):
    rng = random.Random(seed)
    manners = [Sensor()] * 6 + [Sensor(reference=True), Sensor(noise=0), Sensor(deadband=1), Sensor(accuracy=0.1)]
    manners += [Sensor(measures=Covariate()), Sensor(tolerance=1), Sensor(bias=1, gain=1e-3)]
    sensors = {name: rng.choice(manners) for name in "bcd"} | {"a": rng.choice(manners[:8])}
    kind = rng.choice([Level(), Level(), Angle(), Level(process_noise=0), Level(process_noise=1)])
    manager = BeliefManager({"x": Estimate(sensors=sensors, kind=kind)})
    for output in manager.replay(wild_stream(rng)):
        if isinstance(output, Record):
            json.dumps(output.to_dict(), allow_nan=False)
            assert output.value is None or math.isfinite(output.value)
            assert output.sd is None or 0 <= output.sd < math.inf
    saved = json.loads(json.dumps(manager.save(), allow_nan=False))
    saved["estimates"]["x"]["method"] = None
    resumed = BeliefManager({"x": Estimate(sensors=sensors, kind=kind)}, saved)
    for output in resumed.replay(Observation(name, 20.0, 1e10 + step) for step in range(3) for name in "abcd"):
        json.dumps(output.to_dict(), allow_nan=False)
