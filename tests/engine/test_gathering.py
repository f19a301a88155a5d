"""Live, readings that join an instant cost about what others do, and change no instant's final record."""

import json
import random

import pytest

from fusion import BeliefManager, Estimate, Observation, Record, Sensor
from fusion.engine.timeline import cell_of
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, LinkChange
from fusion.runtime.live.daemon import TICK
from fusion.runtime.tally import Tally

PROMPT = 0.25  # seconds, and a millisecond for each reading of the instant


def declared(window=0.0):
    return {"x": Estimate(sensors={name: Sensor() for name in "abc"}, window=window)}


def stream(count, per_stamp, lost=0.0):
    """A hundred readings a second, as (arrival, reading)."""
    chance = random.Random(3)
    for number in range(count):
        reading = Observation("abc"[number % 3], chance.gauss(20, 0.1), number // per_stamp * per_stamp / 100)
        if chance.random() >= lost:
            yield number / 100, reading


def run(manager, arrivals, window=0.0, reopens=False):
    """Each record with when it was given, ticking as the daemon does."""
    given, tick = [], 0.0
    for arrival, reading in arrivals:
        while tick < arrival:
            given += [(tick, output) for output in manager.advance(tick)]
            tick += TICK
        given += [(arrival, output) for output in manager.observe(reading)]
        if reopens and round(arrival * 100) % 23 == 0:
            manager = BeliefManager(declared(window), json.loads(json.dumps(manager.save())), live=True)
    given += [(tick, output) for output in manager.revise()]
    return [(time, output) for time, output in given if isinstance(output, Record)]


def test_sensors_that_share_their_stamps_are_applied_once_as_soon_as_the_last_has_come(calls):
    records = run(BeliefManager(declared(), live=True), stream(300, 3))
    assert calls is None or calls == {"update": 102, "rollback": 2, "checkpoint": 5}
    assert all(time - record.time == pytest.approx(0.02) for time, record in records[3:])


def test_a_fast_window_is_applied_a_few_times_a_second(calls):
    run(BeliefManager(declared(1.0), live=True), stream(500, 1), 1.0)
    assert calls is None or (calls["rollback"] < 35 and calls["checkpoint"] == 5)


@pytest.mark.parametrize(("window", "per_stamp"), [(0.0, 3), (0.0, 30), (1.0, 1)])
def test_records_are_prompt_and_each_instant_ends_as_in_a_replay_even_across_restarts(window, per_stamp):
    arrivals = list(stream(250, per_stamp, lost=0.1))
    records = run(BeliefManager(declared(window), live=True), arrivals, window)
    replayed = BeliefManager(declared(window), live=True).replay(reading for _, reading in arrivals)
    finals = {cell_of(record.time, window): record for _, record in records}
    assert list(finals.values()) == [output for output in replayed if isinstance(output, Record)]
    for arrival, reading in arrivals:
        first = min(time for time, record in records if time >= arrival and record.time >= reading.time)
        assert first - arrival < PROMPT + 0.001 * (100 if window else per_stamp)
    assert run(BeliefManager(declared(window), live=True), arrivals, window, reopens=True) == records


@pytest.mark.parametrize("window", [0.0, 0.2])
def test_disorder_among_readings_that_join_changes_no_result(window):
    chance, readings = random.Random(4), [reading for _, reading in stream(300, 3)]
    arrivals = [(reading.time + chance.choice([0, 0, 0, 0.04, 0.9]), reading) for reading in readings]
    records = run(BeliefManager(declared(window), live=True), sorted(arrivals, key=lambda pair: pair[0]), window)
    *_, final = (output for output in BeliefManager(declared(window)).replay(readings) if isinstance(output, Record))
    assert (records[-1][1].value, records[-1][1].sd) == (final.value, final.sd)


def test_without_live_each_reading_that_joins_gives_its_record_at_once():
    arrivals = list(stream(30, 3))
    assert [time for time, _ in run(BeliefManager(declared()), arrivals)] == [time for time, _ in arrivals]


def test_readings_that_lie_far_apart_in_a_window_do_not_wait():
    arrivals = [(number * 0.5, Observation("abc"[number % 3], 20.0, number * 0.5)) for number in range(12)]
    records = run(BeliefManager(declared(1.5), live=True), arrivals, 1.5)
    assert [time for time, _ in records] == [time for time, _ in arrivals]


def test_the_wait_is_the_same_by_a_clock_that_is_seconds_behind_the_readings():
    manager = BeliefManager(declared(), live=True)
    for _, reading in stream(4, 3):
        manager.observe(reading)
    assert manager.due() < -4 and manager.advance(-4.0) == []
    assert [record.time for record in manager.advance(-4.0 + TICK)] == [0.03] and manager.due() > 0


def test_a_stop_publishes_what_is_gathered():
    sensors = {name: {"topic": name} for name in "ab"}
    core = Core(Config.model_validate({"estimates": {"x": {"sensors": sensors}}}), Tally())
    for topic, time in (("a", 1.0), ("b", 1.0), ("a", 2.0)):
        outputs = core.apply(Batch("mqtt", [Message(topic, b"20", time)]))
    assert outputs == [] and core.apply(LinkChange("mqtt", "stopped", 2.0))[0].time == 2.0


@pytest.mark.parametrize(("period", "late", "most"), [(60.0, 0.0, 1), (0.02, 0.03, 8)])
def test_few_checkpoints_are_held(period, late, most):
    manager = BeliefManager(declared())
    for number in range(200):
        manager.observe(Observation("abc"[number % 3], 20.0, number * period - late * (number % 3 == 2)))
        assert sum(instant.before is not None for instant in manager._roster.channel("x").timeline.instants) <= most
