"""What release 7717c17 stored opens whole. `make_version_1.py` says what the archive holds.

`version_2.json` is its `saved.json` as version 2 first wrote it, less the methods' data and the open instants.
"""

import asyncio
import contextlib
import json
import re
import shutil
import sqlite3
import tarfile
import zlib
from pathlib import Path
from statistics import fmean, pstdev

import pytest
from pytest import approx

from fusion import BeliefManager, Record
from fusion.engine import version1
from fusion.engine.plain import objects_with
from fusion.runtime.config.loading import load_config
from fusion.runtime.journal.playback import Recording, resume
from fusion.runtime.journal.store import Reader
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.tally import Tally
from stored import plant
from support import PATIENCE

FOLDERS = ["stopped", "killed", "unjournalled"]
# These are held to the physical truth, so that their method is free to change. The others must match to rounding.
LEARNED_LEVELS = ["air", "oven", "gained", "wind", "fridge/dairy", "fridge/meat"]
MONTH = 31 * 86400
CONFIG = load_config(plant.CONFIGURATION)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version_1")
    with tarfile.open(Path(__file__).with_name("version_1.tar.xz")) as packed:
        packed.extractall(folder, filter="data")
    shutil.copy(Path(__file__).with_name("version_2.json"), folder)
    return folder


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def as_json(data):
    return json.loads(json.dumps(data, allow_nan=False))


def close(data, **tolerance):
    if isinstance(data, dict):
        return {key: close(item, **tolerance) for key, item in data.items()}
    if isinstance(data, list):
        return [close(item, **tolerance) for item in data]
    return approx(data, **tolerance) if isinstance(data, float) else data


def opened(archive, name, tmp_path):
    if name == "saved.json":
        return BeliefManager(CONFIG.to_engine(), read(archive / name))
    with contextlib.closing(Reader(shutil.copytree(archive / name, tmp_path / name))) as reader:
        return resume(reader, Tally(), CONFIG)[0].manager


def upgraded(saved):
    estimates = {name: version1.upgraded_estimate(name, old, saved) for name, old in saved["estimates"].items()}
    return version1.upgraded(saved) | {"estimates": estimates}


def of_a_lost_method(saved):
    """As a later release meets it, whose methods have no migration from these."""
    saved = as_json(upgraded(saved) if saved["version"] == 1 else saved)
    for method in objects_with(saved["estimates"], "version", "data"):
        method.update(version=0, data="of no use")
    return saved


def lose_the_methods(folder):
    with contextlib.closing(sqlite3.connect(folder / "journal.db")) as journal, journal:
        for seq, data in journal.execute("SELECT seq, data FROM journal WHERE kind > 0").fetchall():
            snapshot = json.loads(zlib.decompress(data))
            packed = zlib.compress(json.dumps(snapshot | {"learned": of_a_lost_method(snapshot["learned"])}).encode())
            journal.execute("UPDATE journal SET data = ?, crc = ? WHERE seq = ?", (packed, zlib.crc32(packed), seq))


def carried_on(manager, archive, name):
    """Each stage's records, beside the release's."""
    expected = read(archive / "expected.json")[name]
    stages = as_json(plant.carry_on(manager, expected["step"], expected["start"]))
    return list(zip(stages, expected["records"], strict=True))


def statuses(record):
    """The release stayed `degraded` after a reference had left."""
    status = "ok" if record.get("reason") in ("reference is stale", "mast is stale") else record["status"]
    return status, {name: report["status"] for name, report in record["sensors"].items()}


def assert_alike(record, released, tolerance=0.25):
    """The readings' noise is 0.05, and the faults and calibrations are at least 1."""
    assert record["value"] == close(released["value"], abs=2e-5 if record.get("frame") == "geodetic" else tolerance)
    assert statuses(record) == statuses(released)
    for name, report in record["sensors"].items():
        theirs = released["sensors"][name]
        assert (report["bias"] or 0) == approx(theirs["bias"] or 0, abs=tolerance), name
        assert report.get("gain", 1) == approx(theirs.get("gain", 1), abs=0.03), name


def assert_calibrated(manager):
    estimates = manager.save()["estimates"]
    for name, (offset, gain) in plant.ERRORS.items():
        known = estimates["air"]["sensors"][name]
        assert known["calibrated"] and 0 < known["calibration_sd"] < 0.3
        assert known["gain"] == approx(gain, abs=0.03)
        assert known["gain"] * 20 + known["offset"] == approx(gain * 20 + offset, abs=0.1)
    askew = estimates["wind"]["sensors"]["askew"]
    assert askew["calibrated"] and askew["offset"] == approx(15, abs=0.1)


@pytest.mark.parametrize("name", ["saved.json", *FOLDERS])
def test_the_next_records_are_the_releases(archive, name, tmp_path):
    manager = opened(archive, name, tmp_path)
    for records, released in carried_on(manager, archive, name):
        assert records.keys() == released.keys()
        for estimate, record in records.items():
            if estimate in LEARNED_LEVELS:
                assert_alike(record, released[estimate])
            else:
                assert record == close(released[estimate], rel=1e-6, abs=1e-9)
    assert_calibrated(manager)


@pytest.mark.parametrize("name", FOLDERS)
async def test_a_daemon_starts_from_each_folder_and_again_from_what_it_leaves(archive, name, tmp_path):
    class Silent:
        async def run(self, end):
            await asyncio.Event().wait()

    folder = shutil.copytree(archive / name, tmp_path / name)
    for _ in range(2):
        daemon = Daemon(CONFIG, {"mqtt": Silent()}, {}, folder)
        task = asyncio.create_task(daemon.run())
        async with asyncio.timeout(PATIENCE):
            while not (task.done() or daemon.records()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert_calibrated(opened(tmp_path, name, tmp_path / "again"))


def test_a_journal_replays(archive, tmp_path):
    recording = Recording(shutil.copytree(archive / "killed", tmp_path / "killed"))
    last = {item.estimate: item for item in recording.replay(Tally()) if isinstance(item, Record)}
    for estimate, released in read(archive / "expected.json")["killed"]["records"][0].items():
        assert as_json(last[estimate].value) == close(released["value"], abs=0.25)


def test_the_physical_part_is_the_truth(archive):
    estimates = upgraded(read(archive / "saved.json"))["estimates"]
    start, oven = read(archive / "expected.json")["saved.json"]["start"], estimates["oven"]["sensors"]
    assert (oven["known"]["offset"], oven["known"]["gain"]) == (approx(3, abs=0.05), 2)
    assert (oven["plain"]["offset"], oven["plain"]["calibrated"]) == (approx(0.3, abs=0.05), False)
    assert (oven["slips"]["offset"], oven["slips"]["fault"]) == approx((0, 4), abs=0.1)
    assert oven["slips"]["since"] - start == approx(plant.SENSORS_SLIP * plant.PERIOD, abs=1)
    for sensor in oven["plain"], estimates["cart"]["sensors"]["one"], estimates["tag"]["sensors"]["dock"]:
        assert (sensor["noise"], sensor["period"], sensor["readings"]) == approx((0.05, 0.1, 160), rel=0.35)
    assert estimates["tag"]["sensors"]["gate"]["offset"] == approx(0.3, abs=0.05)
    steep, compared = estimates["air"]["sensors"]["steep"], [plant.air(n) for n in range(plant.REFERENCES_LEAVE)]
    assert (steep["compared_mean"], steep["compared_sd"]) == approx((fmean(compared), pstdev(compared)), abs=0.5)
    assert steep["comparisons"] == approx(len(compared), rel=0.2)
    assert estimates["room"]["sensors"]["slips"]["stuck_at"] == "empty"
    air = estimates["air"]["belief"]
    assert air["mean"] == [approx(plant.air(plant.SAVED_AT - 1), abs=0.15)]
    assert (air["usual_mean"], air["usual_sd"]) == approx((20, 3.5), abs=1)


def test_the_frozen_reader_and_each_kind_describe_a_state_alike(archive):
    saved = read(archive / "saved.json")
    ours = BeliefManager(CONFIG.to_engine(), saved).save()["estimates"]
    for name, frozen in upgraded(saved)["estimates"].items():
        if name not in LEARNED_LEVELS:
            for part in ("kind", "sensors", "belief"):
                assert ours[name][part] == close(frozen[part], rel=1e-6, abs=1e-9), name


def assert_carries_on(manager, archive, name):
    assert_calibrated(manager)
    as_opened, _, *later = carried_on(manager, archive, name)  # late readings can no longer be taken in
    for records, released in [as_opened, *later]:
        for estimate, theirs in released.items():
            assert_alike(records[estimate], theirs)
            if estimate not in LEARNED_LEVELS:
                assert records[estimate]["sd"] == close(theirs["sd"], rel=2), estimate
    assert_calibrated(manager)


@pytest.mark.parametrize("name", ["saved.json", "version_2.json", "this release"])
def test_with_its_method_lost_each_kind_carries_on_from_its_sensors_and_belief(archive, name):
    saved = read(archive / ("saved.json" if name == "this release" else name))
    if name == "this release":
        saved = BeliefManager(CONFIG.to_engine(), saved).save()
    assert_carries_on(BeliefManager(CONFIG.to_engine(), of_a_lost_method(saved)), archive, "saved.json")


@pytest.mark.parametrize("name", ["killed", "unjournalled"])
def test_and_so_it_does_from_a_folder(archive, name, tmp_path):
    lose_the_methods(shutil.copytree(archive / name, tmp_path / name))
    assert_carries_on(opened(tmp_path, name, tmp_path / "again"), archive, name)


@pytest.mark.parametrize("name", ["stopped", "unjournalled"])
def test_a_calibration_outlives_a_year_with_no_reference_and_a_new_method_each_month(archive, name, tmp_path):
    saved, start = opened(archive, name, tmp_path).save(), read(archive / "expected.json")[name]["start"]
    estimates = {key: spec for key, spec in CONFIG.to_engine().items() if key in ("air", "wind")}
    for month in range(1, 13):
        manager = BeliefManager(estimates, of_a_lost_method(saved))
        for step in range(plant.SAVED_AT + 20 * (month - 1), plant.SAVED_AT + 20 * month):
            manager.observe(*[r for r in plant.readings(step, start + month * MONTH) if r.estimate in estimates])
        saved = manager.save()
    # Uncalibrated, they would be about 2 and 15 too high.
    assert manager.latest("air").value == approx(plant.air(step), abs=0.25)
    assert manager.latest("wind").value == approx((350 + step / 8) % 360, abs=0.25)
    assert_calibrated(manager)


@pytest.mark.parametrize("change", [{"learner": "gain"}, {"process_noise": 1.0}])
def test_a_calibration_outlives_other_settings(archive, change):
    config = CONFIG.model_copy(deep=True)
    config.estimates["air"] = config.estimates["air"].model_copy(update=change)
    manager = BeliefManager(config.to_engine(), read(archive / "saved.json"))
    records, released = carried_on(manager, archive, "saved.json")[-1]
    assert records["air"]["value"] == approx(released["air"]["value"], abs=0.4)
    assert_calibrated(manager)


def test_no_class_function_or_module_is_named(archive):
    old, names = read(archive / "saved.json"), r"fusion\.|(?!True|False|None)[A-Z][a-z]+|roll|lambda"
    assert {"fusion.", "roll", "lambda", "Kalman"} <= set(re.findall(names, json.dumps(old)))
    assert not re.findall(names, json.dumps(BeliefManager(CONFIG.to_engine(), old).save()))
