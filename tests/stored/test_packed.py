"""Journal 2's packed estimates. `journal_2.db.xz` is what `stored` gave when they came. Never make it again."""

import contextlib
import lzma
import sqlite3
from pathlib import Path

import pytest

from fusion.engine.packed import Form
from fusion.engine.roster import AT_HAND
from fusion.runtime.config.loading import Config, read_toml, validate
from fusion.runtime.errors import InputError
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.playback import resume
from fusion.runtime.journal.snapshot import take_snapshot
from fusion.runtime.journal.store import FILE_NAME, DamagedError, Kind, Reader, Writer
from fusion.runtime.tally import Tally
from stored import plant

CROWD = {f"idle{number}": {"sensors": {"idle": {"topic": f"idle/{number}"}}} for number in range(AT_HAND)}
CONFIG = validate(Config, {"estimates": read_toml(plant.CONFIGURATION)["estimates"] | CROWD})


def stored(folder, steps=range(plant.SAVED_AT), change=None):
    core = Core(CONFIG, Tally())
    for step in steps:
        core.manager.observe(*plant.readings(step, 0.0))
    snapshot = take_snapshot(core, Kind.FRESH_SNAPSHOT)
    for _, packed, _ in snapshot.packed if change else ():  # as if another release had packed them
        packed.form = Form(*change(packed.form.version, packed.form.table))
    with contextlib.closing(Writer(folder, "test")) as writer:
        writer.append([snapshot])
    return core.manager


def opened(folder):
    with contextlib.closing(Reader(folder)) as reader:
        return resume(reader, Tally(), CONFIG)[0].manager


@pytest.fixture
def folder(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress(Path(__file__).with_name("journal_2.db.xz").read_bytes()))
    return tmp_path


def more_parts(version, table):
    return version, [*table, ["a", "part", "that", "has", "gone"]]


@pytest.mark.parametrize("change", [None, more_parts])
def test_a_restart_changes_no_bit_even_if_the_classes_differ(tmp_path, change):
    steady = stored(tmp_path, range(8), change)
    restarted = opened(tmp_path)
    assert restarted.records() == steady.records()
    readings = plant.readings(6.5, 0.0) + plant.readings(8, 0.0)
    assert restarted.observe(*readings) == steady.observe(*readings)


def test_a_method_that_is_lost_resumes_from_the_physical_part_and_a_newer_one_is_refused(tmp_path):
    before = stored(tmp_path, range(8), lambda _, table: (0, table)).latest("air")
    after = opened(tmp_path).latest("air")
    assert (after.time, after.value) == pytest.approx((before.time, before.value), abs=0.05)
    stored(tmp_path, range(1), lambda version, table: (version + 1, table))
    with pytest.raises(InputError, match="written by a newer release: its method"):
        opened(tmp_path)


def test_what_was_stored_keeps_its_calibrations_and_faults(folder):
    manager = opened(folder)
    manager.observe(*plant.readings(plant.SAVED_AT, 0.0))
    assert manager.latest("air").value == pytest.approx(plant.air(plant.SAVED_AT), abs=0.2)
    assert manager.latest("oven").sensors["slips"].status == "offset"
    assert manager.latest("room").value == "busy"


@pytest.mark.parametrize("damage", ["DELETE FROM journal", "UPDATE journal SET data = substr(data, 2)"])
def test_a_damaged_part_is_refused_at_the_start(folder, damage):
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.execute(f"{damage} WHERE kind = -1")
    with pytest.raises(DamagedError):
        opened(folder)
