import json
import math
import random

import pytest
from filterpy.kalman import predict, update

from fusion import BeliefManager, Estimate, Event, Level, Observation, Record, Sensor, Skipped


def manager(saved=None, sensor=None, **options):
    sensors = dict.fromkeys("abc", sensor or Sensor())
    return BeliefManager({"x": Estimate(sensors=sensors, **options)}, saved)


def textbook(**options):
    return manager(learn=False, kind=Level(process_noise=0.5), **options)


def only(kind, outputs):
    return [output for output in outputs if isinstance(output, kind)]


def stream(rng, ticks=150):
    """Three sensors, partly simultaneous, with junk, an outage and a fault."""
    return [
        Observation(name, math.nan if rng.random() < 0.02 else rng.gauss(20, 0.2) + 3 * (name == "a" and t > 90), time)
        for t in range(ticks)
        for name in "abc"
        if not (name == "b" and 40 < t < 60)
        for time in [t + rng.choice([0, 0, 0.25, 0.5])]
    ]


@pytest.mark.parametrize("window", [0, 2])
@pytest.mark.parametrize("seed", range(5))
def test_any_arrival_order_within_lateness_gives_the_same_bits(seed, window):
    rng = random.Random(seed)
    readings = stream(rng)
    ordered, jumbled = manager(window=window), manager(window=window)
    list(ordered.replay(sorted(readings, key=lambda r: r.time)))
    times = []
    for reading in sorted(readings + readings[::7], key=lambda r: r.time + rng.uniform(0, 4.9)):
        times += [record.time for record in only(Record, jumbled.observe(reading))]
    assert jumbled.latest("x").to_json() == ordered.latest("x").to_json()
    assert jumbled.save()["estimates"]["x"]["method"] == ordered.save()["estimates"]["x"]["method"]
    assert times == sorted(times)


@pytest.mark.parametrize("seed", range(5))
def test_restoring_a_saved_state_changes_nothing(seed):
    rng = random.Random(seed)
    steady, restarted = manager(), manager()
    for reading in sorted(stream(rng), key=lambda r: r.time + rng.uniform(0, 7)):
        if rng.random() < 0.1:
            restarted = manager(json.loads(json.dumps(restarted.save(), allow_nan=False)))
        assert repr(restarted.observe(reading)) == repr(steady.observe(reading))
        assert restarted.advance(reading.time + 1) == steady.advance(reading.time + 1)
    assert restarted.skipped == steady.skipped


@pytest.mark.parametrize("seed", range(5))
def test_with_learning_off_it_matches_filterpy(seed):
    rng = random.Random(seed)
    fused = textbook()
    fused.observe(Observation("a", 1.0, 0, sd=2))
    mean, variance, now = 1.0, 4.0, 0.0
    for _ in range(200):
        gap = rng.expovariate(1)
        now += gap
        names = rng.sample("abc", rng.randint(1, 3))
        readings = [Observation(n, rng.gauss(0, 3), now, rng.uniform(0.1, 2), rng.uniform(0.1, 1)) for n in names]
        mean, variance = predict(mean, variance, Q=0.25 * gap)
        for reading in readings:
            mean, variance = update(mean, variance, reading.value, reading.sd**2 / reading.trust)
        fused.observe(*readings)
        assert fused.latest("x").value == pytest.approx(mean, abs=1e-9)
        assert fused.latest("x").sd ** 2 == pytest.approx(variance, abs=1e-9)


def test_a_reading_past_lateness_is_counted_and_reported():
    fused = manager(lateness=2)
    fused.observe(Observation("a", 20, 100))
    before = fused.latest("x")
    (skipped,) = fused.observe(Observation("b", 25, 97))
    assert (skipped.sensor, skipped.cause) == ("b", "too late")
    assert fused.skipped == {"too late": 1}
    assert fused.latest("x") is before


def test_a_window_is_one_instant_stamped_with_its_last_reading():
    readings = [Observation("a", 10, 1, sd=1), Observation("b", 20, 4, sd=1), Observation("a", 15, 5, sd=1)]
    first, second = only(Record, textbook(window=5).replay(readings))
    assert (first.time, first.value, second.time) == (4, 15, 5)


def test_timeouts_fire_with_no_input_and_time_never_goes_back():
    fused = textbook(sensor=Sensor(noise=1, timeout=10))
    fused.observe(*(Observation(name, 20, 0) for name in "abc"))
    assert fused.latest("x").expires == 10
    assert fused.advance(9) == []
    outputs = fused.advance(1000)
    assert [(r.time, r.status, r.value) for r in only(Record, outputs)] == [(10, "stale", None)]
    assert [(e.sensor, e.status) for e in only(Event, outputs)] == [(name, "stale") for name in ("a", "b", "c", None)]
    (record,) = only(Record, fused.observe(Observation("a", 20, 8)))
    assert (record.time, record.status) == (10, "degraded")


@pytest.mark.parametrize("junk", [math.nan, math.inf, 1e200, 99, "warm", None, (1.0, 2.0)])
def test_junk_never_reaches_the_belief_and_is_named_when_it_lasts(junk):
    fused = textbook(sensor=Sensor(noise=1), range=(0, 50))
    for time in range(3):
        outputs = fused.observe(Observation("a", junk, time), Observation("b", 20, time))
        assert len(only(Skipped, outputs)) == 1
    record = json.loads(fused.latest("x").to_json())
    assert (record["value"], record["status"], record["sensors"]["a"]["status"]) == (20, "degraded", "invalid")


def test_exact_readings_that_disagree_are_a_conflict():
    fused = textbook()
    fused.observe(Observation("a", 5, 0, sd=0), Observation("b", 9, 0, sd=1))
    assert (fused.latest("x").value, fused.latest("x").sd) == (5, 0)
    fused.observe(Observation("a", 6, 1, sd=0), Observation("b", 9, 1, sd=0))
    assert (fused.latest("x").value, fused.latest("x").status) == (5, "conflict")


def test_a_reading_goes_to_the_estimate_it_names_or_to_all_that_have_its_sensor():
    fused = BeliefManager(dict.fromkeys("xy", Estimate(sensors={"a": Sensor(noise=1)})))
    assert [r.estimate for r in only(Record, fused.observe(Observation("a", 1, 0)))] == ["x", "y"]
    assert [r.estimate for r in only(Record, fused.observe(Observation("a", 1, 1, estimate="y")))] == ["y"]
    assert [skipped.cause for skipped in fused.observe(Observation("z", 1, 2))] == ["unknown sensor"]


def test_a_state_from_another_version_is_refused():
    with pytest.raises(ValueError, match="version 999"):
        manager({"version": 999})
