"""A reset, and a restore under other declarations."""

import json

import pytest

from fusion import BeliefManager, Estimate, Level, Observation, Record, Sensor, Skipped

SENSOR = Sensor(noise=1, timeout=100)


def manager(saved=None, a=SENSOR, b=SENSOR, process_noise=0.5, **options):
    sensors = {name: sensor for name, sensor in {"a": a, "b": b}.items() if sensor}
    spec = Estimate(sensors=sensors, learn=False, kind=Level(process_noise=process_noise), **options)
    return BeliefManager({"x": spec}, saved and json.loads(json.dumps(saved.save(), allow_nan=False)))


def running(**options):
    fused = manager(**options)
    fused.observe(*(Observation(name, 20.0, time) for time in range(10) for name in "ab"))
    return fused


def test_a_belief_in_another_unit_is_not_restored():
    restored = manager(running(unit="°C"), unit="°F")
    assert restored.latest("x") is None
    restored.observe(Observation("a", 68.0, 10))
    assert restored.latest("x").value == 68


@pytest.mark.parametrize("change", [{"process_noise": 0.1}, {"window": 60}, {"b": None}, {"lateness": 1}], ids=str)
def test_a_belief_outlasts_a_change_that_leaves_its_meaning(change):
    restored = manager(running(), **change)
    assert restored.latest("x").value == 20
    assert not [output for output in restored.observe(Observation("a", 30.0, 10)) if isinstance(output, Skipped)]
    assert 20 < restored.latest("x").value < 30


def test_readings_screened_under_other_declarations_are_not_applied_again():
    restored = manager(running(), a=Sensor(timeout=100))
    assert [output.cause for output in restored.observe(Observation("b", 21.0, 7.5))] == ["too late"]


def test_a_recalibrated_sensor_alone_starts_afresh():
    restored = manager(running(), a=Sensor(noise=1, timeout=100, bias=2))
    assert list(restored.latest("x").sensors) == ["b"]


def test_a_shortened_timeout_that_has_passed_is_announced():
    fused = running(b=Sensor(noise=1, timeout=50))
    fused.advance(70)
    restored = manager(fused, a=Sensor(noise=1, timeout=5), b=Sensor(noise=1, timeout=5))
    assert [output.status for output in restored.advance(71) if isinstance(output, Record)] == ["stale"]


def test_a_reset_is_published_and_leaves_the_rest_of_its_window_open():
    fused = running(window=3600)
    assert [list(output.sensors) for output in fused.reset("x", "a") if isinstance(output, Record)] == [["b"]]
    assert manager(fused, window=3600).latest("x") == fused.latest("x")
    fused.observe(Observation("a", 30.0, 10))
    assert fused.latest("x").value > 20
    assert [output.cause for output in fused.observe(Observation("a", 30.0, 8.5))] == ["too late"]


def test_a_repeat_is_put_down_to_the_sensor_that_sent_it():
    outputs = running().observe(Observation("a", 20, 9), Observation("b", 21.0, 9))
    assert [(output.sensor, output.cause) for output in outputs if isinstance(output, Skipped)] == [("a", "repeat")]


def test_revised_instants_do_not_pile_up_their_checkpoints():
    fused = manager(lateness=2)
    for time in range(60):
        fused.observe(Observation("a", 20.0, time))
        fused.observe(Observation("b", 20.0, time))
    assert sum(instant.before is not None for instant in fused._roster.channel("x").timeline.instants) <= 3


def test_replay_gives_an_estimate_the_same_records_whatever_runs_beside_it():
    quick = Estimate(sensors={"a": Sensor(noise=1, timeout=3)})
    slow = Estimate(sensors={"b": Sensor(noise=1)}, window=1000)
    log = [Observation("b", 1.0, 0), Observation("a", 1.0, 1), Observation("b", 1.0, 20)]
    outputs = BeliefManager({"quick": quick, "slow": slow}).replay(log)
    records = [output for output in outputs if isinstance(output, Record)]
    assert [(record.estimate, record.time) for record in records] == [("quick", 1), ("quick", 4), ("slow", 20)]
