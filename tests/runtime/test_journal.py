import asyncio
import contextlib
import json
import queue
import random
import shutil
import sqlite3
import threading
import time
import zlib
from datetime import timedelta

import pytest

from fusion import Record
from fusion.engine.roster import AT_HAND
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.journal import recorder, store
from fusion.runtime.journal.inputs import Batch, Jump, LinkChange, Pause, Reload, Reset, Resume, Tick, decode, encode
from fusion.runtime.journal.playback import Recording
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.offline.cleaning import Cleaning, Wanted
from fusion.runtime.offline.hindsight import smoothed
from fusion.runtime.offline.resampling import Grid
from fusion.runtime.offline.stretch import parse_stretch
from fusion.runtime.tally import Tally
from support import PATIENCE, until


def configured(state=None, **sensors):
    declared = {name: {"topic": name, "timeout": "1h", **sensors.get(name, {})} for name in "abc"}
    return Config.model_validate({"estimates": {"air": {"sensors": declared}}, "state": state or {}})


class Rig:
    """Stands in for the broker on both sides of a daemon."""

    def __init__(self):
        self.ends, self.records, self.acknowledged, self.chance = [], [], 0, random.Random(5)

    async def run(self, end):
        self.ends.append(end)
        while hasattr(end, "take"):
            self.records += [item.to_json() for item in await end.take() if isinstance(item, Record)]

    @contextlib.asynccontextmanager
    async def running(self, config, folder):
        self.ends.clear()
        daemon = Daemon(config, {"mqtt": self}, {"mqtt": self}, folder)
        task = asyncio.create_task(daemon.run())
        try:
            await until(lambda: len(self.ends) == 2 or (task.done() and task.result()))
            yield daemon
        finally:
            task.cancel()
            await asyncio.wait([task])

    def acknowledge(self):
        self.acknowledged += 1

    async def put(self, topic, padding=0):
        payload = f"{self.chance.gauss(20 + 'abc'.index(topic), 0.2)}{' ' * padding}".encode()
        await self.ends[0].put(Message(topic, payload, time.time()), self.acknowledge)

    async def feed(self, rounds, padding=0):
        for _ in range(rounds):
            wanted = self.acknowledged + 3
            for topic in "abc":
                await self.put(topic, padding)
            await until(lambda wanted=wanted: self.acknowledged == wanted)


def replayed(folder, config=None):
    return [item.to_json() for item in Recording(folder, config).replay(Tally()) if isinstance(item, Record)]


async def recorded(folder, rounds=30):
    rig = Rig()
    async with rig.running(configured(), folder):
        await rig.feed(rounds)
    return rig


def change(folder, statement, *values):
    with contextlib.closing(sqlite3.connect(folder / store.FILE_NAME)) as database, database:
        return database.execute(statement, values).fetchall()


def set_in_snapshots(folder, **parts):
    for seq, data in change(folder, "SELECT seq, data FROM journal WHERE kind > 0"):
        data = zlib.compress(json.dumps(json.loads(zlib.decompress(data)) | parts).encode())
        change(folder, "UPDATE journal SET data = ?, crc = ? WHERE seq = ?", data, zlib.crc32(data), seq)


def test_inputs_keep_their_bytes():
    """Stored journals hold these bytes, so they must always decode."""
    batch = Batch("mqtt", [Message("é", b"\xff1", 1.5, True, 7, False)])
    stored = "4226000000040000006d717474000000000000f83f070000000000000001000200000002000000c3a9ff31"
    assert list(decode(bytes.fromhex(stored) + b'T\x0d\0\0\0{"time": 2.5}')) == [batch, Tick(2.5)]
    assert encode(Reset("e", "s")) == b'R\x20\0\0\0{"estimate": "e", "sensor": "s"}'
    assert [encode(command("e", "s"))[:1] for command in (Pause, Resume)] == [b"P", b"U"]
    entries = [batch, Tick(0.1), Jump(-3.0), LinkChange("x", "down", 1.0), Reload({"a": [1]}), Reset("e", "s")]
    assert list(decode(b"".join(map(encode, entries)))) == entries


async def test_restarts_reloads_resets_and_a_clock_with_no_battery_replay_bit_for_bit(tmp_path, monkeypatch):
    rig, real = await recorded(tmp_path), time.time
    monkeypatch.setattr(time, "time", lambda: real() - 1e9)
    final = configured(c={"timeout": 0.2})
    async with rig.running(configured(a={"trust": 0.5}), tmp_path) as daemon:
        await rig.feed(10)
        daemon.execute(Reset("air", "b"))
        monkeypatch.setattr(time, "time", real)
        await daemon.reload(final)
        await rig.feed(10)
        await until(lambda: daemon.records()[0].sensors["c"].status == "stale")
        await rig.put("a")
    assert not daemon.tally.skipped
    assert replayed(tmp_path, final) == replayed(tmp_path) == rig.records


async def test_packed_estimates_replay_bit_for_bit_and_a_clean_restart_does_not_write_them_again(tmp_path):
    def crowded(**sensors):
        tables = configured(**sensors).declarations()["estimates"]
        crowd = {f"idle{n}": {"sensors": {"a": {"topic": f"idle/{n}", "timeout": "1h"}}} for n in range(AT_HAND)}
        return Config.model_validate({"estimates": tables | crowd})

    rig, parts = Rig(), "SELECT count(*) FROM journal WHERE kind < 0"
    async with rig.running(crowded(), tmp_path) as daemon:
        await rig.feed(5)
        await daemon.reload(crowded(a={"trust": 0.5}))
        await rig.feed(5)
    written = change(tmp_path, parts)
    async with rig.running(crowded(a={"trust": 0.5}), tmp_path):
        await rig.feed(5)
        assert change(tmp_path, parts) == written != [(0,)]
    assert replayed(tmp_path) == rig.records


@pytest.mark.parametrize("journal", [True, False])
async def test_a_pause_outlasts_a_reload_and_a_crash_and_is_replayed(tmp_path, journal):
    rig, folder, state = Rig(), tmp_path / "state", {"journal": journal}
    async with rig.running(configured(state), folder) as daemon:
        await rig.feed(10)
        daemon.execute(Pause("air", "c"))
        await rig.feed(2)  # which are acknowledged only once the pause is on the disk
        crashed = tmp_path / "crashed"
        crashed.mkdir()
        change(folder, "VACUUM INTO ?", str(crashed / store.FILE_NAME))
        await daemon.reload(configured(state, a={"trust": 0.5}))
        await rig.feed(2)
        assert daemon.records()[0].sensors["c"].status == "paused"
        daemon.execute(Resume("air", "c"))
        await rig.feed(2)
        assert daemon.records()[0].sensors["c"].status == "ok"
    assert not journal or replayed(folder) == rig.records
    async with rig.running(configured(state), crashed) as daemon:
        assert daemon.records()[0].sensors["c"].status == "paused"


async def test_a_changed_configuration_shows_what_would_have_happened(tmp_path):
    await recorded(tmp_path)
    last = json.loads(replayed(tmp_path, configured(a={"trust": 0}, b={"trust": 0}))[-1])
    assert last["value"] == pytest.approx(22, abs=0.6)


async def test_a_reload_keeps_all_but_the_sensor_that_became_another(tmp_path):
    rig = Rig()
    async with rig.running(configured(), None) as daemon:
        await rig.feed(40)
        before = daemon.records()[0].sensors
        await daemon.reload(configured(a={"timeout": "2h"}, b={"topic": "elsewhere"}))
        after = daemon.records()[0].sensors
    assert list(after) == ["a", "c"]
    assert [after[name].noise for name in "ac"] == [before[name].noise for name in "ac"]


async def test_a_stand_in_keeps_all_but_the_sensor_that_became_another(tmp_path):
    rig = await recorded(tmp_path, 40)
    before = json.loads(rig.records[-1])["sensors"]
    gone = configured().declarations()
    gone["estimates"]["air"]["sensors"]["b"]["format"] = "uninstalled"
    set_in_snapshots(tmp_path, declarations=gone)
    async with rig.running(configured(), tmp_path) as daemon:
        after = daemon.records()[0].sensors
        await rig.feed(2)
    assert {name: report.noise for name, report in after.items()} == {name: before[name]["noise"] for name in "ac"}
    assert replayed(tmp_path)[-2:] == rig.records[-2:]


async def test_a_slow_disk_holds_back_acknowledgements_and_not_records(tmp_path, monkeypatch):
    rig, disk, append = Rig(), threading.Semaphore(0), store.Writer.append
    writes = queue.SimpleQueue()

    def slow_append(writer, rows):
        writes.put(rows)
        disk.acquire(timeout=PATIENCE)
        append(writer, rows)

    async def next_write():
        return [row.kind for row in await asyncio.to_thread(writes.get, timeout=PATIENCE)]

    monkeypatch.setattr(store.Writer, "append", slow_append)
    async with rig.running(configured(), tmp_path) as daemon:
        assert (await next_write())[0] == store.Kind.FRESH_SNAPSHOT
        await rig.put("a")
        await until(lambda: rig.records)
        disk.release()
        # The write before it has ended, and the reading's own has begun and cannot end.
        assert await next_write() == [store.Kind.INPUTS]
        await rig.put("b")
        await until(lambda: len(rig.records) == 2)
        assert rig.acknowledged == 0
        disk.release()
        assert await next_write() == [store.Kind.INPUTS]
        await until(lambda: rig.acknowledged)
        assert rig.acknowledged == 1

        monkeypatch.setattr(recorder, "LONGEST_WRITE", 0.0)
        await until(lambda: rig.acknowledged == 2)
        assert daemon.failures() == {"not recording": "the disk does not answer"}
        await rig.feed(3)
        monkeypatch.setattr(recorder, "LONGEST_WRITE", 60.0)
        monkeypatch.setattr(recorder, "RETRY", 0.0)
        disk.release(1_000)
        await until(daemon.is_recording)
        await rig.feed(3)
    assert replayed(tmp_path)[-9:] == rig.records[-9:]


async def test_a_folder_that_cannot_be_made_is_tried_again(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(recorder, "RETRY", 0.0)
    (tmp_path / "mount").touch()
    rig = Rig()
    async with rig.running(configured(), tmp_path / "mount/state") as daemon:
        await rig.feed(3)
        assert "NOT RECORDING" in caplog.text
        (tmp_path / "mount").unlink()
        await until(daemon.is_recording)
        await rig.feed(1)
    assert replayed(tmp_path / "mount/state")[-1] == rig.records[-1]


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda folder: folder.rename(folder.with_name("moved"))])
async def test_a_folder_that_goes_is_missed_with_no_traffic_and_made_again(tmp_path, monkeypatch, remove):
    monkeypatch.setattr(recorder, "LINGER", 0.01)
    monkeypatch.setattr(recorder, "RETRY", 1e9)
    rig, folder = Rig(), tmp_path / "state"
    async with rig.running(configured(), folder) as daemon:
        await rig.feed(3)
        remove(folder)
        await until(lambda: not daemon.is_recording())
        assert daemon.failures() == {"not recording": "journal.db was deleted or moved"}
        monkeypatch.setattr(recorder, "RETRY", 0.0)
        await until(daemon.is_recording)
        with pytest.raises(InputError, match="in use"):
            store.lock(folder)
        await rig.feed(1)
    assert replayed(folder)[-1] == rig.records[-1]


async def test_size_is_bounded_and_what_is_left_replays(tmp_path):
    rig = Rig()
    async with rig.running(configured({"max_size": "1MB"}), tmp_path):
        await rig.feed(100, padding=10_000)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.1e6
    left = replayed(tmp_path)
    assert 30 < len(left) < 100 and left == rig.records[-len(left) :]


async def test_age_is_bounded(tmp_path, monkeypatch):
    rig, real = await recorded(tmp_path), time.time
    monkeypatch.setattr(time, "time", lambda: real() + 40 * 86_400)
    old = len(rig.records)
    async with rig.running(configured(), tmp_path):
        await rig.feed(2)
    assert replayed(tmp_path) == rig.records[old:]


async def test_with_the_journal_off_only_what_was_learned_is_kept(tmp_path):
    rig, config = Rig(), configured({"journal": False})
    async with rig.running(config, tmp_path):
        await rig.feed(30)
    async with rig.running(config, tmp_path) as daemon:
        assert json.loads(rig.records[-1])["value"] == daemon.records()[0].value
    assert change(tmp_path, "SELECT kind FROM journal") == [(store.Kind.FRESH_SNAPSHOT,)]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: change(folder, "PRAGMA user_version = 99"), "newer release: its journal"),
        (lambda folder: set_in_snapshots(folder, learned={"version": 99}), "newer release: its learned state"),
        (lambda folder: set_in_snapshots(folder, learned={"version": 1}), "damaged.*does not load"),
        (lambda folder: change(folder, "PRAGMA application_id = 1"), "another program"),
        (lambda folder: change(folder, "UPDATE journal SET crc = 1"), "damaged.*checksum"),
        (lambda folder: change(folder, "DROP TABLE journal"), "damaged"),
        (lambda folder: (folder / store.FILE_NAME).write_bytes(b"\xaa" * 9_000), "damaged"),
        (lambda folder: (file := folder / store.FILE_NAME).write_bytes(file.read_bytes()[:9_000]), "damaged"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path, spoil, message):
    await recorded(tmp_path, 3)
    spoil(tmp_path)
    before = (tmp_path / store.FILE_NAME).read_bytes()
    with pytest.raises(InputError, match=message):
        await Daemon(configured(), {"mqtt": Rig()}, {"mqtt": Rig()}, tmp_path).run()
    with pytest.raises(InputError, match=message):
        replayed(tmp_path)
    assert (tmp_path / store.FILE_NAME).read_bytes() == before


async def test_a_state_folder_gives_its_last_stretch_on_a_grid(tmp_path):
    await recorded(tmp_path)
    recording = Recording(tmp_path)
    every = [output for output in recording.replay(Tally()) if isinstance(output, Record)]
    assert every[-1].time <= recording.end <= time.time()
    step = timedelta(seconds=(every[-1].time - every[0].time) / 10)
    stretch = parse_stretch(f"{recording.end - every[-1].time + 8 * step.total_seconds():f}s", None, None)
    wanted = Wanted(stretch=stretch, grid=Grid(step), with_sensors=True)
    rows = list(Cleaning(recording.config, wanted, *stretch.times(recording.end)).of_journal(recording, Tally()))
    assert len(rows) in (7, 8, 9)  # a point may fall on either end
    for record, sensors in rows:
        assert record.value == [old.value for old in every if old.time <= record.time][-1]
        assert sensors["a_calibrated"] == pytest.approx(21, abs=2)


async def test_a_state_folder_is_smoothed_as_the_log_of_its_readings(tmp_path):
    await recorded(tmp_path)
    recording, tally, heard = Recording(tmp_path), Tally(), []
    list(recording.replay(Tally(), lambda seen: heard.extend(seen) or ()))
    expected = [output for output in smoothed(recording.config.to_engine(), heard) if isinstance(output, Record)]
    rows = Cleaning(recording.config, Wanted(smooth=True)).of_journal(recording, tally)
    assert [record for record, _ in rows] == expected
    assert (tally.read, len(heard), tally.skipped) == (90, 90, {})
