import json
import random

import pytest

from fusion import BeliefManager, Estimate, Event, Fleet, Level, Observation, Record, Sensor, Skipped


def spec(fleet=None, **options):
    sensors = dict.fromkeys("ab", Sensor(noise=1, timeout=10))
    return Estimate(**{"sensors": sensors, "learn": False, "kind": Level(process_noise=0.5), **options}, fleet=fleet)


def fleet(saved=None, window=0, **limits):
    return BeliefManager({"tags": spec(Fleet(**limits), window=window)}, saved)


def reading(key, time, value=20.0, sensor="a"):
    return Observation(sensor, value, time, estimate=f"tags/{key}")


def only(kind, outputs):
    return [output for output in outputs if isinstance(output, kind)]


def members(manager):
    return [record.estimate for record in manager.records()]


def forgotten(outputs):
    return [(event.estimate, event.time) for event in only(Event, outputs) if event.status == "forgotten"]


def comings_and_goings(rng):
    times = sorted(rng.randrange(600) for _ in range(400))
    return [reading(rng.randrange(t // 50, t // 50 + 8), t, rng.gauss(20, 1), rng.choice("ab")) for t in times]


def test_a_member_is_the_same_as_an_estimate_declared_by_hand():
    readings = comings_and_goings(random.Random(0))
    by_hand = BeliefManager({seen.estimate: spec() for seen in readings})
    assert list(fleet().replay(readings)) == list(by_hand.replay(readings))


def test_a_full_fleet_turns_newcomers_away_until_a_member_is_forgotten():
    fused = fleet(limit=2, idle=60)
    outputs = fused.observe(reading("c", 0), reading("b", 0), reading("a", 0))
    assert [(s.estimate, s.cause) for s in only(Skipped, outputs)] == [("tags/c", "fleet is full")]
    fused.observe(reading("b", 30))
    assert forgotten(fused.advance(61)) == [("tags/a", 60)]
    assert fused.latest("tags/a") is None
    fused.observe(reading("c", 62))
    assert members(fused) == ["tags/b", "tags/c"]
    assert list(fused.save()["estimates"]) == ["tags/b", "tags/c"]


def test_a_member_that_returns_after_its_idle_time_starts_afresh_with_or_without_a_tick():
    ticked, unticked = fleet(idle=60), fleet(idle=60)
    with_tick = ticked.observe(reading("a", 0, 5)) + ticked.advance(99) + ticked.observe(reading("a", 100, 30))
    assert with_tick == unticked.observe(reading("a", 0, 5), reading("a", 100, 30))
    assert (ticked.latest("tags/a").value, ticked.latest("tags/a").sd) == (30, 1)


@pytest.mark.parametrize("key", ["", "..", "a/../b", "+", "#", "a\\b", "\x1b[2J", "a\nb", "\u202e", "\ud800", "x" * 65])
def test_an_unsafe_key_makes_no_member(key):
    fused = fleet()
    assert [skipped.cause for skipped in fused.observe(reading(key, 0))] == ["bad key"]
    assert members(fused) == []


def test_junk_takes_no_place():
    fused = fleet(limit=1)
    fused.observe(reading("junk", 0, None))
    fused.observe(reading("junk", 1, "text"))
    fused.observe(reading("real", 2))
    assert members(fused) == ["tags/real"]


@pytest.mark.parametrize("window", [0, 4])
@pytest.mark.parametrize("seed", range(3))
def test_replay_does_not_depend_on_the_order_of_simultaneous_rows(seed, window):
    rng = random.Random(seed)
    readings = comings_and_goings(rng)
    shuffled = sorted(readings, key=lambda seen: (seen.time, rng.random()))
    first, second = (list(fleet(limit=5, idle=25, window=window).replay(log)) for log in (readings, shuffled))
    assert forgotten(first) and only(Skipped, first)
    assert only(Record | Event, first) == only(Record | Event, second)
    order = [(output.time, output.estimate) for output in only(Record | Event, first)]
    assert order == sorted(order)


@pytest.mark.parametrize("seed", range(3))
def test_restoring_a_fleet_changes_nothing(seed):
    rng = random.Random(seed)
    steady, restarted = fleet(limit=5, idle=25), fleet(limit=5, idle=25)
    for seen in sorted(comings_and_goings(rng), key=lambda seen: seen.time + rng.uniform(0, 7)):
        if rng.random() < 0.1:
            restarted = fleet(json.loads(json.dumps(restarted.save(), allow_nan=False)), limit=5, idle=25)
        assert restarted.observe(seen) == steady.observe(seen)
        assert restarted.advance(seen.time) == steady.advance(seen.time)


def test_members_with_no_place_after_a_change_are_forgotten_aloud():
    fused = fleet()
    fused.observe(reading("old", 0), reading("new", 1))
    smaller = fleet(fleet(fused.save(), limit=1).save(), limit=1)
    assert (forgotten(smaller.advance(2)), members(smaller)) == ([("tags/old", 0)], ["tags/new"])
    assert smaller.advance(3) == []
    assert len(forgotten(BeliefManager({"other": spec()}, fused.save()).advance(2))) == 2


def test_a_shard_drops_the_members_of_others_without_clearing_their_records():
    fused = fleet()
    fused.observe(*(reading(key, 0) for key in range(20)))
    shards = [fleet(fused.save(), shard=(index, 2)) for index in range(2)]
    assert sorted(members(shards[0]) + members(shards[1])) == members(fused)
    assert all(members(shard) and not forgotten(shard.advance(1)) for shard in shards)


def test_resetting_a_fleet_resets_each_member():
    fused = fleet()
    fused.observe(*(reading(key, 0, sensor=sensor) for key in "xy" for sensor in "ab"))
    records = only(Record, fused.reset("tags", "a"))
    assert [(record.estimate, list(record.sensors)) for record in records] == [("tags/x", ["b"]), ("tags/y", ["b"])]


def test_ten_thousand_members_come_and_go():
    fused = fleet(limit=10_000, idle=60, window=100)
    outputs = list(fused.replay(reading(key, key / 1000) for key in range(10_001)))
    assert (len(only(Record, outputs)), fused.skipped) == (10_000, {"fleet is full": 1})
    assert len(forgotten(fused.advance(100))) == 10_000
    assert fused.save()["estimates"] == {}
