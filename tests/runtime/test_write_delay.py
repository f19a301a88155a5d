"""Under a `write_delay`, messages share a write. None is lost, and neither readings nor records wait."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
import time

import pytest

from fusion import Record
from fusion.runtime.adapters import Message, Unhurried
from fusion.runtime.config import Config
from fusion.runtime.journal import store, tail
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, LinkChange
from fusion.runtime.journal.playback import Recording
from fusion.runtime.journal.recorder import Recorder
from fusion.runtime.journal.store import DamagedError, Kind, Reader, Row, Writer
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.tally import Tally
from support import PATIENCE, Mosquitto, eventually, until

MEAN = {"learn": False, "process_noise": 0, "sensors": {"a": {"topic": "a", "noise": 1, "timeout": "1h"}}}


@pytest.fixture
def syncs(monkeypatch):
    """Fills with the number of bytes in the tail, each time that new ones are made safe."""
    seen, sync = [], tail.Tail.sync

    def noting(self):
        if self._safe < self._end:
            seen.append(self._end)
        sync(self)

    monkeypatch.setattr(tail.Tail, "sync", noting)
    return seen


@contextlib.contextmanager
def writing(folder):
    with contextlib.closing(Writer(folder, "id")) as writer:
        writer.append([Row(Kind.FRESH_SNAPSHOT, 0.0, b"")])
        yield writer


def inputs(folder):
    with contextlib.closing(Reader(folder)) as reader:
        return b"".join(row.data for row in reader.rows(1))


def test_inputs_stay_whole_and_in_order_through_a_full_tail_a_snapshot_and_a_crash(tmp_path):
    written = b""
    for _ in range(2):
        with writing(tmp_path) as writer:
            for number, size in enumerate([100, 40_000, 30_000, 5, 2 * tail.SIZE, 7, 0, 9, 9]):
                data = bytes([number]) * size
                writer.append_lazily(Row(Kind.INPUTS, 1.0, data)) if size else writer.append(
                    [Row(Kind.SNAPSHOT, 1, b"")]
                )
                written += data
                assert inputs(tmp_path) == written


@pytest.mark.parametrize("was_safe", [False, True])
def test_a_bad_entry_is_damage_only_if_it_had_been_safe(tmp_path, was_safe):
    with writing(tmp_path) as writer:
        for data in (b"one", b"two", b"three"):
            writer.append_lazily(Row(Kind.INPUTS, 1.0, data))
            if was_safe:
                writer.sync()
    path = tmp_path / tail.FILE_NAME
    path.write_bytes(path.read_bytes().replace(b"two", b"tw0"))
    if was_safe:
        with pytest.raises(DamagedError, match=r"journal\.tail is damaged \(only its first 23 bytes"):
            inputs(tmp_path)
        os.truncate(path, 23)
    assert inputs(tmp_path) == b"one"


def test_a_tail_that_cannot_be_written_is_an_error_and_no_crash(tmp_path):
    with writing(tmp_path) as writer:
        writer.append_lazily(Row(Kind.INPUTS, 1.0, b"one"))
        os.truncate(tmp_path / tail.FILE_NAME, 0)
        with pytest.raises(OSError, match=r"journal\.tail cannot be written"):
            writer.append_lazily(Row(Kind.INPUTS, 1.0, b"two"))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the map itself is flushed")
def test_the_tail_is_made_safe_by_a_call_that_lets_other_threads_run(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fdatasync", lambda file: synced.append(os.fstat(file).st_ino))
    with writing(tmp_path) as writer:
        writer.append_lazily(Row(Kind.INPUTS, 1.0, b"one"))
        writer.sync()
    assert synced == [(tmp_path / tail.FILE_NAME).stat().st_ino]


def test_a_reader_takes_a_tail_that_was_just_emptied_for_no_damage(tmp_path, monkeypatch):
    last_row = store._last_row
    with writing(tmp_path) as writer:
        for data in (b"one", b"two", b"three"):
            writer.append_lazily(Row(Kind.INPUTS, 1.0, data))
            writer.sync()

        def overtaken(database):
            monkeypatch.setattr(store, "_last_row", last_row)
            found = last_row(database)
            writer.append([])
            writer.append_lazily(Row(Kind.INPUTS, 1.0, b"4"))
            return found

        monkeypatch.setattr(store, "_last_row", overtaken)
        assert inputs(tmp_path) == b"onetwothree4"


def after_a_power_cut(unsafe, outages=1, safe=100):
    """A message a second, of which the last are `unsafe`, and come again. Gives the records from then on."""
    config = Config.model_validate({"estimates": {"x": MEAN}})
    before, core = Core(config, Tally()), Core(config, Tally())
    for second in range(1, safe + 1):
        before.apply(Batch("mqtt", [Message("a", b"20", float(second), packet=second)]))
    core.load(json.loads(json.dumps(before.save())))
    for _ in range(outages):
        core.apply(LinkChange("mqtt", "stopped", core.now))
        core.apply(LinkChange("mqtt", "catching up", 900.0))
    packets = range(max(1, safe - 1), safe + unsafe + 1)
    again = [Message("a", b"20", 900.0, packet=packet, redelivered=True) for packet in packets]
    return core.apply(Batch("mqtt", [*again, Message("a", b"20", 900.0, packet=999)])), core.tally.skipped


def test_after_a_power_cut_readings_with_no_time_count_once_at_about_their_own():
    records, skipped = after_a_power_cut(15)
    assert [round(record.sd**-2) for record in records] == list(range(101, 116))
    assert [record.time for record in records] == pytest.approx(range(101, 116), abs=0.5)
    assert skipped == {"redelivered": 2, "queued, of unknown age": 1}
    assert len(after_a_power_cut(15, safe=1)[0]) == 15


def test_readings_that_may_be_from_anywhere_in_an_outage_are_still_left_out():
    assert after_a_power_cut(15, outages=2)[0] == after_a_power_cut(15, safe=0)[0] == []
    assert after_a_power_cut(500)[0][-1].time == pytest.approx(160, abs=1)


async def test_acknowledgements_wait_for_the_delay_or_for_one_that_cannot(tmp_path, syncs, monkeypatch):
    config, done, clock = Config.model_validate({"estimates": {"x": MEAN}, "state": {"write_delay": 30}}), [], [0.0]
    monkeypatch.setattr("fusion.runtime.journal.recorder.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    recorder = Recorder(tmp_path, config.state, "id", None, Core(config, Tally()))
    recorder.snapshot(fresh=True)
    await recorder.commit()
    for clock[0], can_wait, acknowledged, writes in [
        (1, 1, 0, 0),
        (29, 1, 0, 0),
        (30, 1, 3, 1),
        (31, 1, 3, 1),
        (32, 0, 5, 2),
    ]:
        recorder.record(Batch("mqtt", [Message("a", b"20", 1.0)]))
        recorder.acknowledge([Unhurried(done.append, 1) if can_wait else lambda: done.append(1)])
        await recorder.commit()
        assert (len(done), len(syncs)) == (acknowledged, writes)
    await recorder.close()


@pytest.mark.usefixtures("mosquitto")
@pytest.mark.parametrize(
    ("setting", "version", "most_writes"),
    [("", "3.1.1", 2), ("", "5", 0), ("max_inflight_messages 2", "3.1.1", 32), ("acl_file {acl}", "3.1.1", 32)],
)
async def test_readings_flow_whatever_the_brokers_limit(
    tmp_path, processes, caplog, syncs, setting, version, most_writes
):
    (acl := tmp_path / "acl").write_text("topic readwrite a\ntopic readwrite fusion/estimates/#\n")
    broker = Mosquitto(tmp_path, processes, f"allow_anonymous true\nuser root\n{setting.format(acl=acl)}")
    broker.start()
    caplog.set_level("INFO", "fusion")
    mqtt, state = {"url": broker.url, "version": version}, {"write_delay": "1h"}
    config = Config.model_validate({"mqtt": mqtt, "state": state, "estimates": {"x": MEAN}})
    for run in (1, 2):
        daemon = Daemon(config, state=tmp_path / "state")
        running = asyncio.create_task(daemon.run())
        try:
            await until(lambda run=run: caplog.text.count("listening") == run)
            syncs.clear()
            for count in range(4, 36, 4) if run == 1 else [1]:
                broker.publish("a", 20, "--repeat", "4" if run == 1 else "1")
                await until(lambda count=count, daemon=daemon: daemon.received() >= count)
            assert len(syncs) <= most_writes
            inbox = daemon._inboxes["mqtt"]
            inbox.doubted.set()  # which is cleared once the broker is known to have no more
            await until(lambda inbox=inbox: not inbox.doubted.is_set())
            assert "overloaded" not in daemon.failures()
        finally:
            running.cancel()
            await asyncio.wait([running])
    assert daemon.received() == 1, "a clean stop leaves nothing to be sent again"
    assert round(daemon.records()[0].sd ** -2) == 33
    assert ("despite `write_delay`" in caplog.text) == ("acl" in setting)


@pytest.mark.parametrize("is_power_cut", [False, True])
def test_after_a_kill_every_message_counts_once_at_its_own_time(mosquitto, processes, tmp_path, is_power_cut):
    folder, file = tmp_path / "state", tmp_path / "fusion.toml"
    file.write_text(
        f'mqtt.url = "{mosquitto.url}"\nstate.write_delay = "1h"\nlimits.backlog = 0\n'
        '[estimates.x]\nlearn = false\nprocess_noise = 0\nsensors.a = {topic = "a", noise = 1, timeout = "1h"}\n'
    )

    def started():
        daemon = processes.fusion("run", file, "--state", folder)
        eventually(lambda: "listening" in daemon.output())
        return daemon

    def journalled():
        records = [item for item in Recording(folder).replay(Tally()) if isinstance(item, Record)]
        return {round(record.sd**-2): record.time for record in records}

    daemon = started()
    eventually(lambda: (folder / store.FILE_NAME).exists() and inputs(folder))
    for count in range(1, 6):
        mosquitto.publish("a", json.dumps({"value": 20, "time": time.time()}) if is_power_cut else 20)
        eventually(lambda count=count: count in journalled())
    before = journalled()
    daemon.kill()
    daemon.wait()
    if is_power_cut:
        shutil.copy(os.devnull, folder / tail.FILE_NAME)
        assert not journalled()

    daemon = started()
    eventually(lambda: 5 in journalled())
    daemon.terminate()
    daemon.wait()
    assert (max(journalled()), journalled()[5]) == (5, before[5])
    assert f"read 5 readings; skipped {'none' if is_power_cut else '5 redelivered'}" in daemon.output()


async def test_with_no_delay_busy_messages_still_share_a_write(mosquitto, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("fusion_adapters.mqtt.BUSY", 0)
    monkeypatch.setattr("fusion.runtime.journal.recorder.SPACING", PATIENCE)
    monkeypatch.setattr("fusion.runtime.journal.recorder.LINGER", PATIENCE)
    caplog.set_level("INFO", "fusion")
    daemon = Daemon(Config.model_validate({"mqtt": {"url": mosquitto.url}, "estimates": {"x": MEAN}}), state=tmp_path)
    running = asyncio.create_task(daemon.run())
    try:
        await until(lambda: "listening" in caplog.text)
        await until(lambda: daemon._adapters._slots["source", "mqtt"].adapter._backlog.window == 20)
        for count in range(1, 6):
            mosquitto.publish("a", 20)
            await until(lambda count=count: daemon.received() == count)
    finally:
        running.cancel()
        await asyncio.wait([running])
    with contextlib.closing(Reader(tmp_path)) as reader:
        assert [row.data.count(b"a20") for row in reader.rows(1) if row.kind is Kind.INPUTS and b"a20" in row.data] == [
            5
        ]
