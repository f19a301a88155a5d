"""Many sensors that take turns, of which a level reviews the whole only a few times in each round."""

import json
import math
import random
import statistics
from dataclasses import replace

import pytest

from fusion import BeliefManager, Estimate, Event, Observation, Record, Sensor
from fusion.kinds.level.ballot import Ballot
from fusion.runtime.offline.hindsight import smoothed
from fusion.runtime.offline.making import briefly

COUNT, ROUNDS, FAULTS_BEGIN, STEP_AT = 32, 56, 28, 48
NOISE = 0.1
NAMES = [f"s{index:02}" for index in range(COUNT)]
ESTIMATES = {"air": Estimate(sensors={name: Sensor() for name in [*NAMES[::-1], "absent"]})}


def truth(time):
    return 20 + math.sin(time / 10) + 4 * (time >= STEP_AT)


def readings():
    """A round a second. One sensor jumps, one falls silent, one sends no values and one says that it is offline."""
    chance, found = random.Random(1), []
    biases = [(index - COUNT / 2 + 0.5) / 50 for index in range(COUNT)]
    for turn in range(COUNT * ROUNDS):
        time, name = turn / COUNT, NAMES[turn % COUNT]
        reading = Observation(name, truth(time) + biases[turn % COUNT] + chance.gauss(0, NOISE), time)
        faults = {
            "s03": replace(reading, value=reading.value + 3),
            "s10": None,
            "s17": replace(reading, value=None),
            "s24": replace(reading, value=None, offline=True),
        }
        found.append(faults.get(name, reading) if time >= FAULTS_BEGIN else reading)
    return [reading for reading in found if reading]


READINGS = readings()


@pytest.fixture(scope="module")
def outputs():
    return list(BeliefManager(ESTIMATES).replay(READINGS))


def records_of(outputs):
    return [output for output in outputs if isinstance(output, Record)]


def test_each_fault_is_named_and_no_other_sensor_is(outputs):
    told = {(e.sensor, e.status) for e in outputs if isinstance(e, Event) and e.sensor}
    assert told == {("s03", "offset"), ("s10", "stale"), ("s17", "invalid"), ("s24", "stale")}


def errors(signal, always_reviews):
    chance, spec = random.Random(2), ESTIMATES["air"]
    level, biases, found = spec.resolved_kind().estimator("air", spec), [chance.gauss(0, 0.2) for _ in NAMES], []
    for turn in range(COUNT * 20):
        time = turn / COUNT
        if always_reviews:
            level.sensors.review.time = -math.inf
        value = signal(time) + biases[turn % COUNT] + chance.gauss(0, NOISE)
        level.update(time, [Observation(NAMES[turn % COUNT], value, time)])
        found.append(abs(level.summarise(time).value - signal(time) - statistics.median(biases)))
    return found[COUNT * 10 :]


@pytest.mark.parametrize(
    "signal", [lambda time: math.sin(time / 2), lambda time: 4.0 * (time // 3 % 2)], ids=["quick", "steps"]
)
def test_it_is_about_as_accurate_as_with_a_review_at_every_reading(signal):
    ours, thorough = errors(signal, False), errors(signal, True)
    assert ours != thorough
    assert statistics.fmean(ours) < 1.01 * statistics.fmean(thorough)


def beliefs(sensor, readings, always_reviews):
    spec = Estimate(sensors=dict.fromkeys(NAMES, sensor))
    level = spec.resolved_kind().estimator("air", spec)
    for reading in readings:
        if always_reviews:
            level.sensors.review.time = -math.inf
        level.update(reading.time, [reading])
        yield level.summarise(reading.time).value, level.sensors.is_reviewed()


def test_sensors_that_report_only_changes_are_reviewed_at_each():
    """Their silence is a reading too, which only a review takes."""
    sensor, few = Sensor(deadband=0.5), READINGS[: COUNT * 6]
    assert list(beliefs(sensor, few, False)) == list(beliefs(sensor, few, True))


def test_the_first_round_after_a_silence_is_reviewed_throughout():
    gapped = [reading for reading in READINGS[: COUNT * 22] if not 8 <= reading.time < 20]
    reviewed = [is_reviewed for _, is_reviewed in beliefs(Sensor(), gapped, False)]
    assert all(reviewed[COUNT * 8 : COUNT * 9]) and not all(reviewed[COUNT * 9 :])


def test_a_step_is_followed_as_soon_as_two_thirds_have_seen_it(outputs):
    behind = [record.time for record in records_of(outputs) if abs(record.value - truth(record.time)) > 2]
    assert 0.5 < max(behind) - STEP_AT < 0.75


def test_a_record_renews_only_a_few_of_the_reports(outputs):
    records = [record for record in records_of(outputs) if 10 < record.time < FAULTS_BEGIN]
    made = {id(report) for record in records for report in record.sensors.values()}
    assert len(made) < len(records) * COUNT / 3


def test_a_restart_between_reviews_changes_no_bit_of_any_report():
    """A restarted estimate makes every report anew, so this also checks those that the other one keeps."""
    steady, start = BeliefManager(ESTIMATES), FAULTS_BEGIN + 5
    steady.observe(*[reading for reading in READINGS if reading.time < start])
    for reading in [reading for reading in READINGS if reading.time >= start][:9]:
        restarted = BeliefManager(ESTIMATES, json.loads(json.dumps(steady.save())))
        given, kept = restarted.observe(reading), steady.observe(reading)
        assert [output.to_json() for output in records_of(given)] == [output.to_json() for output in records_of(kept)]
        assert given == kept


def rows_and_events(outputs):
    return [replace(output, sensors={}) if isinstance(output, Record) else output for output in outputs]


def test_brief_records_leave_out_reports_and_nothing_else(outputs):
    brief = list(BeliefManager(briefly(ESTIMATES, True)).replay(READINGS))
    assert rows_and_events(brief) == rows_and_events(outputs)
    assert sum(len(record.sensors) for record in records_of(brief)) < 2 * len(READINGS)


def test_brief_records_tell_of_a_return_that_comes_first_after_a_restore():
    """As between two stretches of `--jobs`. The second to time out leaves the estimate as it is, and so no record."""
    specs = briefly({"air": Estimate(sensors={name: Sensor(timeout=5) for name in "abc"})}, True)
    steady = BeliefManager(specs)
    for name, last in zip("abc", (5, 10, 14), strict=True):
        steady.observe(*[Observation(name, 20 + second % 2 / 10, second) for second in range(last + 1)])
    assert [(event.sensor, event.status) for event in steady.advance(16)] == [("b", "stale")]
    for manager in (BeliefManager(specs, steady.save()), steady):
        outputs = manager.observe(Observation("b", 20.0, 16))
        assert [(e.sensor, e.status) for e in outputs if isinstance(e, Event)] == [("b", "ok")]


def test_brief_records_are_smoothed_alike():
    few = {"air": Estimate(sensors={name: Sensor() for name in NAMES[1:5]})}
    own = [reading for reading in READINGS if reading.sensor in NAMES[1:5]]
    whole = list(smoothed(few, own))
    assert any(isinstance(output, Event) and output.status == "offset" for output in whole)
    assert rows_and_events(smoothed(few, own, brief=True)) == rows_and_events(whole)


def test_the_last_sensor_left_is_soon_followed_alone():
    manager = BeliefManager(ESTIMATES)
    manager.observe(*[reading for reading in READINGS if reading.time < 12])
    for second in range(12, 26):
        manager.observe(Observation("s00", truth(second) + 5 * (second >= 20), second))
    assert manager.latest("air").value == pytest.approx(truth(25) + 5, abs=0.5)


@pytest.mark.parametrize("count", [1, 2, 5, 9, 10, 40, 200])
def test_a_ballot_gives_the_mean_of_the_middle_votes_however_often_it_is_used(count):
    chance, ballot = random.Random(count), Ballot()
    for size in (2 * count, count):
        entries = [(float(chance.randrange(size)), 5 * chance.randrange(1, 4)) for _ in range(size)]
        ballot.clear()
        for value, vote in entries:
            ballot.add(value, float(vote))
        spread = sorted(value for value, vote in entries for _ in range(vote))
        assert ballot.median() == pytest.approx(statistics.fmean(spread[len(spread) * 2 // 5 : len(spread) * 3 // 5]))
