"""Among many live estimates the idle ones are held packed, which changes no output."""

import random
from dataclasses import replace

import pytest

from attitude_support import Body, tumbling
from engine.test_odometry import Drive
from fusion import Estimate, Fleet, Observation, Rate, Sensor, Total
from fusion.engine.manager import DaemonManager
from fusion.engine.packed import Packed
from fusion.engine.roster import AT_HAND
from fusion.runtime.config.loading import load_config
from stored import plant

TRIO = Estimate(sensors=dict.fromkeys("abc", Sensor()), lateness=30)
DECLARED = {"a": Sensor(reference=True), "b": Sensor(deadband=0.5), "c": Sensor(timeout=30)}
# These are never heard, and so cost nothing.
CROWD = dict.fromkeys((f"idle{number}" for number in range(AT_HAND)), Estimate(sensors={"idle": Sensor()}))


def packed(manager):
    return {name for name, entry in manager._roster.entries.items() if isinstance(entry, Packed)}


def repacked(manager, estimates):
    return DaemonManager(estimates | CROWD, manager.snapshot())


def test_no_kind_changes_a_bit_for_being_packed():
    estimates = load_config(plant.CONFIGURATION).to_engine()
    steady, packing = DaemonManager(estimates), DaemonManager(estimates | CROWD)
    for step in range(108, 121):
        if step % 4 == 0:
            packing = repacked(packing, estimates)
            assert packed(packing) == {record.estimate for record in steady.records()}
        readings = plant.readings(step, 0.0) + (plant.readings(step - 1.5, 0.0) if step == 116 else [])
        assert packing.observe(*readings) == steady.observe(*readings)


def turning():
    body = Body(tumbling, 3)
    return body.estimates(lateness=0.1), body.observations()


def driving():
    drive = Drive(12)
    return {"x": replace(drive.estimate(), lateness=0.5)}, drive.readings


@pytest.mark.parametrize("moving", [turning, driving])
def test_nor_does_an_attitude_or_a_vehicle(moving):
    estimates, readings = moving()
    steady, packing = DaemonManager(estimates), DaemonManager(estimates | CROWD)
    for start in range(0, len(readings), 20):
        batch = readings[start : start + 20]
        assert packing.observe(*batch) + packing.revise() == steady.observe(*batch) + steady.revise()
        packing = repacked(packing, estimates)
        assert packed(packing) == estimates.keys()


@pytest.mark.parametrize(
    ("spec", "seed"),
    [
        pytest.param(replace(TRIO, window=15), 6, id="stale after the last record"),
        pytest.param(replace(TRIO, sensors=DECLARED, lateness=0), 15, id="reset while stale"),
        pytest.param(replace(TRIO, kind=Total()), 0, id="total"),
        pytest.param(replace(TRIO, sensors={**TRIO.sensors, "c": Sensor(measures=Rate())}), 0, id="rate"),
    ],
)
def test_nor_do_late_readings_silences_and_commands(spec, seed):
    chance, estimates, now = random.Random(seed), {"x": spec}, 0.0
    steady, packing = DaemonManager(estimates), DaemonManager(estimates | CROWD)
    for _ in range(50):
        now += chance.choice([0, 1, 10, 10, 10, 10, 10, 200])
        sensor, time = chance.choice("abc"), now - chance.choice([0, 0, 0, 4, 25, 40])
        reading = Observation(sensor, chance.gauss(now / 100, 1), time)
        calls = [
            ("observe", reading),
            ("advance", now),
            *((name, "x", sensor) for name in ("pause", "resume", "reset")),
        ]
        name, *arguments = chance.choices(calls, [30, 10, 1, 3, 1])[0]
        assert getattr(packing, name)(*arguments) == getattr(steady, name)(*arguments)
        packing = repacked(packing, estimates)
        assert packing.records() == steady.records()


def hear(manager, times, members):
    for time in times:
        manager.observe(*(Observation("a", 1.0, time, estimate=f"x/{member}") for member in members))


def test_only_those_that_report_seldom_are_packed_and_none_while_a_daemon_catches_up():
    manager = DaemonManager({"x": Estimate(sensors={"a": Sensor()}, fleet=Fleet())} | CROWD)
    hear(manager, [0, 5, 10], ["busy"])
    hear(manager, [0, 60], ["slow"])
    hear(manager, [60], ["later"])
    hear(manager, [60], range(AT_HAND - 1))
    assert packed(manager) == {"x/slow"}
    manager.hurry(True)
    hear(manager, [61], ["slow", "another"])
    assert packed(manager) == set()


def test_what_was_spared_is_packed_after_a_grace_which_doubles_if_that_was_too_soon():
    count = AT_HAND + 20
    manager = DaemonManager({"x": Estimate(sensors={"a": Sensor()}, fleet=Fleet())})
    rounds = iter(range(0, 6000, 60))

    def rounds_to_shrink():
        manager.hurry(True)
        hear(manager, [next(rounds)], range(count))
        manager.hurry(False)
        assert not packed(manager)
        for number in range(1, 10):
            hear(manager, [next(rounds)], range(count))
            if len(packed(manager)) == count - AT_HAND:
                return number
        return None

    hear(manager, [next(rounds)], range(count))
    assert [rounds_to_shrink(), rounds_to_shrink()] == [2, 3]


def test_a_packed_estimate_does_not_grow_though_several_instants_are_always_open():
    manager, sizes = DaemonManager({"x": TRIO} | CROWD), []
    for step in range(40):
        manager.observe(Observation("a", 1.0, 10 * step))
        manager = repacked(manager, {"x": TRIO})
        sizes.append(len(manager._roster.channel("x").timeline.instants))
    assert max(sizes) == 4


def test_a_change_of_declarations_is_as_for_one_that_is_not_packed():
    changed = {"x": replace(TRIO, sensors={"a": Sensor(bias=1), "b": Sensor(), "d": Sensor()})}
    steady, packing = (DaemonManager({"x": TRIO, "gone": TRIO} | more) for more in ({}, CROWD))
    readings = [Observation("abc"[step % 3], step % 5, 10 * step) for step in range(30)]
    assert packing.observe(*readings) == steady.observe(*readings)
    steady, packing = DaemonManager(changed, steady.save()), repacked(packing, changed)
    assert packing.observe(Observation("b", 2, 300)) == steady.observe(Observation("b", 2, 300))
    assert packing.save()["estimates"]["x"] == steady.save()["estimates"]["x"]
