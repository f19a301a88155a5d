"""What cannot fix a position says so, and never gives a confident wrong answer."""

import math

import numpy as np
import pytest

from fusion import BeliefManager, Estimate, Measures, Observation, Position, Sensor, Skipped
from position_support import HALL, between, distance, misses, nees, ranges, rms, stroll, tag, track

LINE = {name: (10 * index, 0, 3) for index, name in enumerate("abcd")}


def under_the_ceiling(time):
    return np.array([*stroll(time), 1.0])


@pytest.mark.parametrize(
    ("anchors", "path", "why"),
    [
        ({"a": HALL["a"]}, stroll, "free to move"),
        (dict.fromkeys("abc", HALL["a"]), stroll, "free to move"),
        ({"a": HALL["a"], "b": HALL["b"]}, stroll, "one line"),
        (LINE, stroll, "one line"),
        (LINE | {"b": (10, 0.02, 3)}, stroll, "one line"),
        (HALL, under_the_ceiling, "one plane"),
    ],
)
def test_anchors_that_cannot_fix_a_position(anchors, path, why):
    records = track(tag(anchors, dimensions=len(path(0))), ranges(path, 4, anchors))
    assert {record.status for record in records} == {"starting"}
    assert "cannot fix a position" in records[-1].reason
    assert why in records[-1].reason
    assert np.all(misses(records, path) < [3 * math.hypot(*record.sd) for record in records])


@pytest.mark.parametrize("side", [1, -1])
def test_bounds_choose_the_side_of_a_line(side):
    def path(time):
        return stroll(time) * [1, side]

    bounds = ((0, 30), tuple(sorted([0, 20 * side])))
    records = between(track(tag(LINE, bounds=bounds), ranges(path, 12, LINE)), 5)
    assert {record.status for record in records} == {"ok"}
    assert rms(misses(records, path)) < 0.1


def test_bounds_keep_a_tag_below_anchors_on_a_ceiling():
    estimate = tag(dimensions=3, bounds=((0, 30), (0, 20), (0, 3.2)))
    records = between(track(estimate, ranges(under_the_ceiling)), 5)
    assert {record.status for record in records} == {"ok"}
    assert rms(misses(records, under_the_ceiling)) < 0.8
    assert misses(records[-1:], under_the_ceiling)[0] < 0.5


def test_a_tag_that_crosses_the_line_of_its_last_two_anchors_is_in_doubt():
    records = between(track(tag(), [r for r in ranges() if r.time < 15 or r.sensor in "ac"]), 15)
    assert "cannot fix a position" in records[-1].reason
    assert nees(records).max() < 30


@pytest.mark.parametrize(
    ("declared", "error"),
    [
        (HALL | {"a": HALL["b"], "b": HALL["a"]}, None),
        (HALL, lambda anchor, time: 2.28 * distance(stroll(time), HALL[anchor])),
    ],
    ids=["swapped anchors", "feet for metres"],
)
def test_ranges_that_fit_no_place_are_not_vouched_for(declared, error):
    records = between(track(tag(declared), ranges(seconds=20, error=error)), 10)
    assert {record.status for record in records} <= {"conflict", "starting"}


def test_millimetres_for_metres_are_explained():
    readings = ranges(seconds=1, error=lambda anchor, time: 999 * distance(stroll(time), HALL[anchor]))
    record = track(tag(), readings)[-1]
    assert record.status == "starting"
    assert "check each `anchor` and `unit`" in record.reason


def test_one_anchor_in_centimetres_is_named_and_the_others_carry_the_value():
    readings = ranges(
        seconds=12, error=lambda anchor, time: 99 * distance(stroll(time), HALL[anchor]) * (anchor == "b")
    )
    records = between(track(tag(), readings), 10)
    assert misses(records).max() < 0.4
    assert {record.status for record in records} == {"degraded"}
    assert "check its `unit`" in records[-1].sensors["b"].reason


@pytest.mark.parametrize("sequence", [list, np.array])
def test_an_anchor_may_be_any_sequence(sequence):
    readings = ranges(seconds=1)
    assert track(tag({name: sequence(at) for name, at in HALL.items()}), readings) == track(tag(), readings)


def test_one_bearing_fixes_nothing_and_two_do():
    stations = {"west": (0, -10), "east": (30, -10)}
    sensors = {name: Sensor(measures=Measures("bearing", at, compass=True)) for name, at in stations.items()}
    rng = np.random.default_rng(0)
    readings = [
        Observation(name, math.atan2(*(stroll(time) - at)) % math.tau + rng.normal(0, 0.005), time)
        for time in np.arange(0, 25, 0.2)
        for name, at in stations.items()
        if name == "west" or time > 3
    ]
    records = track(Estimate(sensors=sensors, kind=Position()), readings)
    assert all("cannot fix a position" in record.reason for record in between(records, 0, 3))
    assert {record.sd for record in between(records, 0, 3)} == {None}
    assert rms(misses(between(records, 10))) < 0.25


@pytest.mark.parametrize(
    ("sensor", "value", "covariance", "cause"),
    [
        ("camera", (1, 2, 3), None, "wrong length"),
        ("camera", 1, None, "wrong length"),
        ("camera", (), None, "wrong length"),
        ("anchor", (1, 2), None, "wrong length"),
        ("camera", "north", None, "not a number"),
        ("camera", (1, math.nan), None, "not finite"),
        ("camera", (1, 2), [[1]], "bad covariance"),
        ("camera", (1, 2), [[1, 2], [2, 1]], "bad covariance"),
        ("camera", (1, 2), [[1, 0.5], [0, 1]], "bad covariance"),
        ("gnss", (91, 10), None, "out of range"),
        ("anchor", 200, None, "out of range"),
    ],
)
def test_an_unusable_reading_is_skipped_with_its_cause(sensor, value, covariance, cause):
    measures = {"camera": Measures(), "anchor": Measures("range", (0, 0)), "gnss": Measures("gnss")}
    sensors = {name: Sensor(measures=measure) for name, measure in measures.items()}
    manager = BeliefManager({"tag": Estimate(sensors=sensors, kind=Position(origin=(50, 10)), range=(0, 100))})
    outputs = manager.observe(*[Observation(sensor, value, time, covariance=covariance) for time in range(3)])
    assert [output.cause for output in outputs if isinstance(output, Skipped)] == [cause] * 3
    assert manager.latest("tag").value is None
    assert manager.latest("tag").sensors[sensor].status == "invalid"


@pytest.mark.parametrize(
    ("measures", "position", "advice"),
    [
        ([("range",)], {}, "add `anchor"),
        ([("position", (0, 0))], {}, "has no anchor"),
        ([("range", (0, 0, 0, 0))], {}, r"an anchor is \[x, y\]"),
        ([("range", (0, 0))], {"dimensions": 3}, "in three dimensions"),
        ([("velocity",)], {}, "speeds alone"),
        ([("gnss",), ("position",)], {}, "add `origin"),
        ([("position",)], {"dimensions": 4}, "2 or 3"),
        ([("position",)], {"bounds": ((0, 1),)}, "each of the 2 axes"),
        ([("position",)], {"bounds": (0, 1)}, "each of the 2 axes"),
    ],
)
def test_declarations_that_cannot_work_are_refused(measures, position, advice):
    def declare():
        sensors = {f"s{index}": Sensor(measures=Measures(*each)) for index, each in enumerate(measures)}
        BeliefManager({"tag": Estimate(sensors=sensors, kind=Position(**position))})

    with pytest.raises(ValueError, match=advice):
        declare()
