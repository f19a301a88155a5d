import asyncio
import json
import time
from dataclasses import replace

import pytest

from fusion import Event, Record
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.config.operation import LimitsConfig
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, Jump, LinkChange, Tick
from fusion.runtime.live.intake import MOST_MESSAGES, Intake
from fusion.runtime.live.outbox import BACKLOG, BoundedOutbox, newest_only
from fusion.runtime.tally import LINES, Tally

NOW = 1.8e9
HOUR = 3600.0


def new_core():
    sensors = {name: {"topic": name, "noise": 1} for name in "ab"}
    estimate = {"learn": False, "process_noise": 0, "sensors": sensors}
    return Core(Config.model_validate({"estimates": {"air": estimate}}), Tally())


def hear(core, sensor, arrival, stamp=None, value=20, **flags):
    payload = json.dumps({"value": value, "time": stamp}).encode()
    return core.apply(Tick(arrival)) + core.apply(Batch("mqtt", [Message(sensor, payload, arrival, **flags)]))


def counted(core):
    return round(core.records()[0].sd ** -2)


@pytest.mark.parametrize("error", [-NOW, -3 * HOUR, 30, 2 * HOUR, 3e8])
def test_a_wrong_device_clock_gives_way_to_arrival_with_one_warning(error, caplog):
    core = new_core()
    for second in range(30):
        hear(core, "a", NOW + second, NOW + second + error)
        hear(core, "b", NOW + second + 0.5, NOW + second + 0.25)
    assert (counted(core), core.records()[0].time) == (60, NOW + 29.25)
    assert [line.split(":")[0] for line in caplog.messages] == ["air.a"]

    hear(core, "a", NOW + 31, NOW + 30.5)
    assert core.records()[0].time == NOW + 30.5


def test_a_clock_a_minute_slow_is_found_out_since_it_never_catches_up():
    core = new_core()
    for second in range(30):
        hear(core, "a", NOW + second, NOW + second - 60)
    assert (core.records()[0].time, core.records()[0].status) == (NOW + 29, "ok")


def run_with_lags(core, lags, seconds):
    """Both sensors report four times a second. Returns the events, each with the second in which it was told."""
    events = []
    for step in range(4 * seconds):
        now = NOW + step / 4
        outputs = core.apply(tick) if (tick := core.tick_at(now)) else []
        for sensor, lag in zip("ab", lags, strict=True):
            payload = json.dumps({"value": 20, "time": now - lag}).encode()
            outputs += core.apply(Batch("mqtt", [Message(sensor, payload, now)]))
        events += [(step // 4, output.sensor, output.status) for output in outputs if isinstance(output, Event)]
    return events


def test_readings_that_take_longer_to_arrive_than_their_timeout_are_not_silence():
    core = new_core()
    assert run_with_lags(core, (3, 3), 150) == [(0, None, "ok")]
    assert core.tally.retimed == 0
    assert core.apply(core.tick_at(NOW + 152))[0].status == "stale"


def test_a_sensor_that_is_later_than_its_timeout_keeps_its_times_and_is_not_stale(caplog):
    core = new_core()
    assert run_with_lags(core, (4, 0.125), 60) == [(0, None, "ok")]
    assert (counted(core), core.tally.retimed, caplog.messages) == (480, 0, [])


@pytest.mark.parametrize("age", [600, 3 * 24 * HOUR])
@pytest.mark.parametrize("period", [1, 20])
def test_a_dead_value_that_is_sent_again_is_never_fresh(age, period, caplog):
    core = new_core()
    for second in range(100):
        hear(core, "a", NOW + second, NOW + second - 0.25)
        if second % period == 0:
            hear(core, "b", NOW + second, NOW - age, value=30)
        assert core.records()[0].value == 20
    assert "air.b: sent again" in caplog.text


def test_a_clock_that_has_stopped_under_live_values_gives_way_to_arrival():
    core = new_core()
    for second in range(20):
        hear(core, "a", NOW + second, NOW - 3 * HOUR, value=second)
    assert (counted(core), core.records()[0].time) == (20, NOW + 19)


@pytest.mark.parametrize(("period", "pace"), [(60, 0.001), (60, 5), (0.5, 0.001)])
def test_the_buffer_of_a_device_that_is_heard_for_the_first_time_keeps_its_times(period, pace):
    core, heard = new_core(), []
    core.hear = heard.extend
    stamps = [NOW - HOUR + number * period for number in range(60)]
    for number, stamp in enumerate(stamps):
        hear(core, "a", NOW + number * pace, stamp)
    assert [reading.time for reading in heard] == stamps


def test_readings_that_are_held_outlast_a_restart():
    core, resumed = new_core(), new_core()
    hear(core, "a", NOW, NOW - HOUR)
    resumed.load(json.loads(json.dumps(core.save(), allow_nan=False)))
    hear(resumed, "a", NOW + 0.1, NOW - HOUR + 60)
    assert counted(resumed) == 2


def test_a_wrong_clock_still_dates_the_backlog_of_an_outage():
    core, heard = new_core(), []
    hear(core, "a", NOW, NOW + HOUR)
    core.apply(LinkChange("mqtt", "down", NOW))
    core.apply(LinkChange("mqtt", "catching up", NOW + 600))
    core.hear = heard.extend
    for minute in range(1, 10):
        hear(core, "a", NOW + 600, NOW + HOUR + 60 * minute)
    assert [reading.time for reading in heard] == [NOW + 60 * minute for minute in range(1, 10)]


@pytest.mark.parametrize("minutes_off", [10, 90])
def test_a_host_that_boots_an_hour_behind_fuses_its_backlog_at_its_own_spacing(minutes_off):
    core = new_core()
    hear(core, "a", NOW, NOW - 0.25)
    host = NOW + 60 * minutes_off - HOUR + 0.25
    core.apply(LinkChange("mqtt", "stopped", NOW))
    if host < NOW:
        core.apply(Jump(host - NOW - 10))
    core.apply(LinkChange("mqtt", "catching up", host))
    for minute in range(1, minutes_off + 1):
        core.apply(Batch("mqtt", [Message("a", json.dumps({"value": 20, "time": NOW + 60 * minute}).encode(), host)]))
    core.apply(LinkChange("mqtt", "up", host))
    hear(core, "a", host + 60, NOW + 60 * minutes_off + 60)
    assert counted(core) == minutes_off + 2 and not core.tally.skipped
    assert (core.records()[0].time, core.records()[0].expires) == pytest.approx((host + 60, host + 360), abs=1)


@pytest.mark.parametrize("ahead", [HOUR, 1e8])
@pytest.mark.parametrize("past", ["never heard", "known to the first release"])
def test_a_device_that_is_ahead_does_not_move_the_hosts_time_at_a_restart(past, ahead):
    core, heard, back = new_core(), [], NOW + 2 * HOUR
    hear(core, "a", NOW, NOW - 0.25)
    if past != "never heard":
        known = {"believed": NOW - 0.25, "offset": 0.0, "is_known": True}
        core.load(core.save() | {"clocks": {"air.a": known, "air.b": [NOW, True, True]}})
    core.apply(LinkChange("mqtt", "stopped", NOW))
    core.apply(LinkChange("mqtt", "catching up", back))
    core.hear = heard.extend
    stamps = [NOW + 600 * step for step in range(1, 12)]
    for stamp in stamps:
        hear(core, "b", back, stamp + ahead)
        hear(core, "a", back, stamp)
    assert [reading.time for reading in heard if reading.sensor == "a"] == stamps


def test_a_devices_own_backlog_keeps_its_times():
    core = new_core()
    hear(core, "a", NOW, NOW - 0.5)
    for minute in range(1, 300):
        hear(core, "a", NOW + 5 * HOUR + minute / 10, NOW + 60 * minute)
    assert (counted(core), core.tally.retimed) == (300, 0)


@pytest.mark.parametrize("jump", [-NOW + 1000, -HOUR, -30.0, 30.0, 1e9])
@pytest.mark.parametrize("devices", ["have no clock", "follow", "stay"])
def test_a_jump_of_the_hosts_clock_changes_only_the_labels(jump, devices):
    core, outputs = new_core(), []
    for second in range(20):
        if second == 10:
            core.apply(Jump(jump))
        host = NOW + second + (jump if second >= 10 else 0)
        stamp = {"have no clock": None, "follow": host - 0.25, "stay": NOW + second - 0.25}[devices]
        outputs += hear(core, "a", host, stamp) + hear(core, "b", host, stamp)
    assert counted(core) == 40
    assert {output.status for output in outputs} == {"ok"}
    assert core.records()[0].time == pytest.approx(host, abs=0.3)
    assert core.records()[0].expires == pytest.approx(host + 5, abs=1)
    assert core.apply(Tick(host + 10))[-1].status == "stale"


async def test_the_intake_notices_a_jump_before_the_message_that_follows(monkeypatch):
    intake, real = Intake(LimitsConfig(), Tally()), time.time
    stamped_before = Message("a", b"1", real())
    monkeypatch.setattr(time, "time", lambda: real() - HOUR)
    await intake.put("mqtt", stamped_before, None)
    (jump, _), (batch, _) = intake.take()
    assert jump.seconds == pytest.approx(-HOUR, abs=1)
    assert batch.messages[0].received < real() - HOUR + 1


def test_a_retained_reading_is_as_old_as_it_says_or_not_used():
    core = new_core()
    for stamp in (None, 5.0, NOW + HOUR, NOW - HOUR):
        assert hear(core, "a", NOW, stamp, retained=True) == []
    assert hear(core, "a", NOW, NOW - 60, retained=True)[0].time == NOW - 60


@pytest.mark.parametrize(("outage", "used"), [(5, 3), (HOUR, 2)])
def test_readings_with_no_time_survive_only_a_short_outage(outage, used):
    core = new_core()
    hear(core, "a", NOW)
    core.apply(LinkChange("mqtt", "down", NOW))
    core.apply(LinkChange("mqtt", "catching up", NOW + outage))
    hear(core, "b", NOW + outage, NOW + 1)
    hear(core, "a", NOW + outage)
    assert counted(core) == used


def test_an_outage_is_blamed_on_the_link_and_later_silence_on_the_sensor():
    core = new_core()
    for second in range(10):
        hear(core, "a", NOW + second), hear(core, "b", NOW + second)
    before = core.records()[0].sensors
    core.apply(LinkChange("mqtt", "down", NOW + 10))
    outputs = core.apply(Tick(NOW + 60))
    assert {type(output) for output in outputs} == {Record, Event}
    assert all(output.status == "stale" and "link to the broker is down" in output.reason for output in outputs)

    core.apply(LinkChange("mqtt", "up", NOW + 60))
    for second in range(60, 200):
        hear(core, "a", NOW + second), hear(core, "b", NOW + second)
        assert core.records()[0].sensors == before
    assert "has been silent" in core.apply(Tick(NOW + HOUR))[0].sensors["a"].reason


@pytest.mark.parametrize(
    ("states", "cause"),
    [(["stopped", "up"], "the daemon was not running"), (["stopped", "down", "up"], "the link to the broker was down")],
)
def test_a_restart_is_not_blamed_on_the_link(states, cause):
    core = new_core()
    for second in range(10):
        hear(core, "a", NOW + second)
    for state in states:
        core.apply(LinkChange("mqtt", state, NOW + (60 if state == "up" else 10)))
    assert core.apply(Tick(NOW + 61))[0].reason == cause


def test_catching_up_with_no_outage_drops_nothing():
    core = new_core()
    hear(core, "a", NOW)
    core.apply(LinkChange("mqtt", "catching up", NOW + 1))
    hear(core, "a", NOW + 2)
    assert counted(core) == 2


def test_only_a_flagged_packet_with_the_same_number_and_payload_is_a_redelivery():
    core = new_core()
    hear(core, "a", NOW, packet=7)
    hear(core, "a", NOW + 1, packet=7, redelivered=True)
    assert counted(core) == 1
    hear(core, "a", NOW + 2, packet=7)
    hear(core, "a", NOW + 3, packet=8, redelivered=True)
    hear(core, "b", NOW + 4, packet=7, redelivered=True)
    assert counted(core) == 4
    assert core.tally.summary() == "read 5 readings; skipped 1 redelivered"


async def test_a_flood_is_thinned_to_its_newest_and_spares_the_rest():
    tally = Tally()
    intake, acknowledged = Intake(LimitsConfig(rate=5, payload=10), tally), []
    messages = [("flood", str(n)) for n in range(500)] + [("calm", "1"), ("calm", "x" * 11)]
    for number, (topic, text) in enumerate(messages):
        await intake.put("mqtt", Message(topic, text.encode(), time.time()), lambda n=number: acknowledged.append(n))
    passed = []
    while ("flood", b"499") not in passed:
        for entry, acknowledgements in intake.take():
            passed += [(message.topic, message.payload) for message in entry.messages]
            [acknowledge() for acknowledge in acknowledgements]
        await asyncio.sleep(0.02)
        intake.release_held()
    assert ("calm", b"1") in passed and len(passed) < 100
    assert tally.skipped == {"too frequent": 501 - len(passed), "too large": 1}
    assert acknowledged == list(range(502))


async def test_a_full_inbox_makes_the_source_wait():
    intake = Intake(LimitsConfig(), Tally())
    for number in range(MOST_MESSAGES):
        await intake.put("mqtt", Message(f"t/{number}", b"1", time.time()), None)
    late = asyncio.create_task(intake.put("mqtt", Message("late", b"1", time.time()), None))
    await asyncio.sleep(0)
    assert not late.done()
    intake.take()
    await late


def test_repeated_warnings_are_summarised(caplog):
    tally = Tally()
    for number in range(5_000):
        tally.skip("malformed", "topic", f"payload {number}")
        tally.say(30, "status", "flapping")
    tally.catch_up()
    assert len(caplog.messages) == 8 + LINES + 2
    assert caplog.messages[-2] == "4,992 more skipped as malformed; the last: topic: payload 4999"


async def test_a_sink_that_falls_behind_gets_the_newest_of_everything():
    core, outbox = new_core(), BoundedOutbox()
    record = hear(core, "a", NOW)[0]
    for number in range(3 * BACKLOG):
        outbox.extend([replace(record, time=number), Event(number, "air", "a", "noisy", "ok", "")])
        outbox.extend([replace(record, estimate=f"f/{number}"), Event(0, f"f/{number}", None, "forgotten", "ok", "")])
    items = await outbox.take()
    assert sum(item.status == "noisy" for item in items) <= 2 * BACKLOG
    assert sum(item.status == "forgotten" for item in items) == 3 * BACKLOG
    assert [item.time for item in newest_only(items) if isinstance(item, Record)] == [3 * BACKLOG - 1]
