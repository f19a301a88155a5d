"""Late readings cost a bounded number of updates, and the daemon's own lag is blamed on no one else."""

import asyncio
import json
import random
import signal
import time

import pytest

from fusion import BeliefManager, Estimate, Event, Observation, Record, Sensor
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, LinkChange, Tick
from fusion.runtime.live import inbox, intake
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.live.health import health
from fusion.runtime.tally import Tally
from support import PATIENCE, until

NOW = 1.8e9
RATE, LAG, SLOPE = 25, 4, 1.0
RAMP = {"x": Estimate(sensors={name: Sensor() for name in "abc"})}


def ramp(seconds):
    """In order of arrival, with `c` late."""
    chance = random.Random(1)
    for step in range(seconds * RATE):
        for number, name in enumerate("abc"):
            taken = (step + number / 3) / RATE - LAG * (name == "c")
            if taken >= 0:
                yield Observation(name, chance.gauss(SLOPE * taken, 0.05), taken)


def test_a_batch_of_late_readings_is_one_rollback_and_one_record(calls):
    readings, manager, ordered = list(ramp(6)), BeliefManager(RAMP), BeliefManager(RAMP)
    manager.observe(*[reading for reading in readings if reading.sensor != "c"])
    outputs = manager.observe(*[reading for reading in readings if reading.sensor == "c" and reading.time > 1.5])
    assert sum(isinstance(output, Record) for output in outputs) == 1
    assert calls is None or calls["update"] < 2 * len(readings)
    ordered.observe(*[reading for reading in readings if reading.sensor != "c" or reading.time > 1.5])
    assert manager.latest("x") == ordered.latest("x")


def test_a_late_sensor_costs_a_few_updates_a_reading_live_and_changes_no_result(calls):
    readings, manager, outputs = list(ramp(12)), BeliefManager(RAMP, live=True), []
    for number, reading in enumerate(readings):
        outputs += manager.observe(reading)
        if number == 500:
            saved, told = json.loads(json.dumps(manager.save())), len(outputs)
    assert calls is None or calls["update"] < 7 * len(readings)
    late = [output for output in outputs if output.time > 2 * LAG]
    assert all(output.status == "ok" and abs(output.value - SLOPE * output.time) < 0.2 for output in late)

    resumed = BeliefManager(RAMP, saved, live=True)
    assert [output for reading in readings[501:650] for output in resumed.observe(reading)][:90] == outputs[told:][:90]
    ordered = BeliefManager(RAMP, live=True)
    ordered.observe(*readings)
    manager.revise()
    assert (manager.latest("x").value, manager.latest("x").sd) == (ordered.latest("x").value, ordered.latest("x").sd)


MEAN = {"learn": False, "process_noise": 0, "sensors": {"a": {"topic": "a", "noise": 1, "timeout": "1h"}}}


def test_a_daemon_that_is_behind_says_so_and_blames_no_clock(caplog):
    core = Core(Config.model_validate({"estimates": {"x": MEAN}}), Tally())
    for second in range(60):
        taken = NOW + second - min(second, 17)
        if second > 2:
            core.apply(LinkChange("mqtt", "behind", taken - 0.5))
        payload = json.dumps({"value": second, "time": taken}).encode()
        outputs = core.apply(Batch("mqtt", [Message("a", payload, NOW + second)]))
    record = outputs[0]
    assert (record.time, record.status, core.tally.retimed, caplog.messages) == (taken, "degraded", 0, [])
    assert "cannot keep up, and is up to 18 s behind" in record.reason

    assert core.apply(Batch("mqtt", [Message("a", b"1000", NOW + 60)])) == []
    assert "waited for this daemon" in caplog.text
    assert [(r.time, r.status) for r in core.apply(LinkChange("mqtt", "up", NOW + 61))] == [(taken, "ok")]


def steady_core():
    """A sensor with no clock has reported for ten seconds."""
    sensors = {"a": {"topic": "a", "noise": 1, "timeout": 2}}
    core = Core(Config.model_validate({"estimates": {"x": MEAN | {"sensors": sensors}}}), Tally())
    for second in range(-9, 1):
        core.apply(Batch("mqtt", [Message("a", b"20", NOW + second)]))
    return core


def reopened(core):
    resumed = Core(core.config, Tally())
    resumed.load(json.loads(json.dumps(core.save())))
    return resumed


@pytest.mark.parametrize("lag", [6, 14])
def test_the_silence_that_a_lag_makes_is_not_blamed_on_the_sensor_but_a_later_one_is(lag):
    core = steady_core()
    core.apply(LinkChange("mqtt", "behind", NOW))
    outputs = core.apply(Batch("mqtt", [Message("a", b"20", NOW + lag)]))
    core.apply(LinkChange("mqtt", "up", NOW + lag))
    core = reopened(core)
    outputs += core.apply(Batch("mqtt", [Message("a", b"20", NOW + lag + 1)]))
    reasons = [output.reason for output in outputs if output.status == "stale"]
    assert len(reasons) == 3 and all("the daemon could not keep up" in reason for reason in reasons)
    assert "has been silent" in core.apply(Tick(NOW + 3 * lag))[0].sensors["a"].reason


@pytest.mark.parametrize(("outage", "is_timed", "status"), [(6, False, "degraded"), (6, True, "ok"), (1, False, "ok")])
def test_an_old_reading_that_takes_its_arrival_time_is_not_ok_until_the_backlog_is_over(outage, is_timed, status):
    core = steady_core()
    core.apply(LinkChange("mqtt", "down", NOW))
    core.apply(LinkChange("mqtt", "catching up", NOW + outage))
    payload = json.dumps({"value": 20, "time": NOW + 0.5 if is_timed else None}).encode()
    outputs = core.apply(Batch("mqtt", [Message("a", payload, NOW + outage)]))
    assert [output.status for output in outputs if isinstance(output, Record)][-1] == status
    again = reopened(core).apply(LinkChange("mqtt", "up", NOW + outage))
    assert [record.status for record in again] == ["ok"] * (status == "degraded")


@pytest.mark.parametrize("end", ["down", "stopped"])
async def test_a_link_that_ends_during_a_pause_of_the_daemon_was_out_since_the_pause_began(end, monkeypatch):
    core = Core(Config.model_validate({"estimates": {"x": MEAN}}), Tally())
    queue = intake.Intake(core.config.limits, core.tally)
    source = inbox.SourceInbox("mqtt", queue, None)
    source.link("up")
    monkeypatch.setattr(inbox, "steady", lambda: intake.steady() + 60)
    source.link(end)
    source.link("catching up")
    await source.put(Message("a", b"20", time.time()))
    assert [output for entry, _ in queue.take() for output in core.apply(entry)] == []
    assert core.tally.skipped == {"queued, of unknown age": 1}


class Collector:
    def __init__(self):
        self.items = []

    async def run(self, outbox):
        while True:
            self.items += await outbox.take()


async def test_a_starved_daemon_says_that_it_is_behind_and_loses_nothing(mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(inbox, "BEHIND", 1.0)
    caplog.set_level("INFO", "fusion")
    config = Config.model_validate({"mqtt": {"url": mosquitto.url}, "estimates": {"x": MEAN}})
    sink, problems = Collector(), set()
    daemon = Daemon(config, sinks={"sink": sink})
    running = asyncio.create_task(daemon.run())

    def has_recovered():
        problems.update(health(daemon)["problems"])
        return any(round(r.sd**-2) == 300 and r.status == "ok" for r in daemon.records())

    try:
        await until(lambda: "listening" in caplog.text)
        mosquitto.publish("a", 20, "--repeat", "300")
        time.sleep(1.2)  # noqa: ASYNC251, which is the starving
        await until(has_recovered)
    finally:
        running.cancel()
        await asyncio.wait([running])
    assert "cannot keep up" in sink.items[0].reason
    assert any(problem.startswith("overloaded") for problem in problems) and not daemon.tally.skipped
    assert not [item for item in sink.items if isinstance(item, Event) and item.status == "stale"]


async def test_slow_work_is_done_in_short_turns(mosquitto, monkeypatch):
    monkeypatch.setattr(intake, "LONGEST_TURN", 1e-9)
    turns = []

    class Flood:
        async def run(self, inbox):
            for _ in range(1 + 3 * intake.FEWEST_MESSAGES):
                await inbox.put(Message("a", b"20", time.time()))
                await until(lambda: turns)

    class Counter(Collector):
        def hear(self, observations):
            turns.append(len(observations))

    config = Config.model_validate({"mqtt": {"url": mosquitto.url}, "estimates": {"x": MEAN}})
    running = asyncio.create_task(Daemon(config, {"flood": Flood()}, {"counter": Counter()}).run())
    try:
        await until(lambda: sum(turns) > 3 * intake.FEWEST_MESSAGES)
    finally:
        running.cancel()
        await asyncio.wait([running])
    assert max(turns) == intake.FEWEST_MESSAGES


async def test_a_frozen_broker_fails_the_health_until_it_thaws(mosquitto, caplog):
    caplog.set_level("INFO", "fusion")
    mqtt = {"url": mosquitto.url, "keepalive": 10 * PATIENCE}
    daemon = Daemon(Config.model_validate({"mqtt": mqtt, "estimates": {"x": MEAN}}))
    running = asyncio.create_task(daemon.run())
    try:
        await until(lambda: "listening" in caplog.text)
        mosquitto.process.send_signal(signal.SIGSTOP)
        impatient = {"sensors": {"a": {"topic": "a", "timeout": 0.7}}}  # a timeout makes the daemon ask the broker
        await daemon.reload(Config.model_validate({"mqtt": mqtt, "estimates": {"y": impatient}}))
        await until(lambda: "source mqtt: the broker does not answer" in health(daemon)["problems"])
        mosquitto.process.send_signal(signal.SIGCONT)
        await until(lambda: health(daemon)["healthy"])
    finally:
        running.cancel()
        await asyncio.wait([running])
