"""`fusion.fuse`."""

import logging
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fusion
from fusion import Estimate, Fleet, Labels, Position, Sensor, State
from fusion.cli.commands import replay
from fusion.runtime.config import load_config
from fusion.runtime.offline import progress

TIMES = pd.date_range("2026-03-29", periods=60, freq="5min", tz="Europe/Paris")
CONFIG = """
[estimates.air]
sensors = { a = {}, b = {} }
[estimates.cart]
kind = "position"
sensors = { fix = { column = ["a", "c"] } }
"""


def wide(times=TIMES, noise=0.1):
    rng = np.random.default_rng(1)
    truth = 20 + np.sin(np.arange(len(times)) / 30)
    return pd.DataFrame({name: truth + rng.normal(0, noise, len(times)) for name in "abc"}, times)


def long(frame):
    return frame.rename_axis("time").reset_index().melt("time", var_name="sensor").dropna()


@pytest.fixture(scope="module")
def plain():
    return fusion.fuse(wide())


@pytest.mark.parametrize(
    ("config", "options"),
    [(None, {}), (CONFIG, {}), (CONFIG, {"every": "7m"}), (CONFIG, {"every": "7m", "smooth": True})],
)
def test_it_gives_the_table_that_replay_writes(tmp_path, config, options):
    frame, path = wide().tz_convert("UTC"), config and tmp_path / "fusion.toml"
    frame.iloc[10:30, 1] = np.nan
    frame.to_csv(tmp_path / "log.csv", index_label="time")
    if config:
        path.write_text(config)
    replay.command([tmp_path / "log.csv"], path, out=tmp_path / "out.csv", with_sensors=True, **options)
    written = pd.read_csv(tmp_path / "out.csv")
    written["time"] = pd.to_datetime(written["time"], format="ISO8601")
    for given in (path, path and load_config(path)):
        fused = fusion.fuse(long(frame), given, **options)
        pd.testing.assert_frame_equal(fused, written, rtol=1e-12, atol=1e-15, check_dtype=False)


def test_a_row_for_each_instant_keeps_its_index_and_zone(plain):
    pd.testing.assert_index_equal(plain.index, TIMES)
    assert list(plain["time"]) == list(TIMES)
    assert plain["time"].dt.tz == TIMES.tz
    shuffled = wide().rename_axis("when").reset_index().sample(frac=1, random_state=1)
    pd.testing.assert_series_equal(
        fusion.fuse(shuffled)["value"], plain["value"].reset_index(drop=True)[shuffled.index]
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.tz_convert(None),
        lambda frame: frame.tz_convert(None).to_period("min"),
        lambda frame: frame.set_axis(TIMES.as_unit("ns") + pd.Timedelta(1, "ns")),
        lambda frame: frame.set_axis(TIMES - TIMES[0]),
        lambda frame: frame.set_axis(pd.Index(range(0, 18_000, 300), name="seconds")),
        lambda frame: frame.assign(time=TIMES.astype(str)).reset_index(drop=True),
        lambda frame: frame.assign(time=TIMES),
        lambda frame: frame.set_axis([1, 2, 3], axis=1),
        lambda frame: frame.astype("Float64"),
        lambda frame: frame.astype(object),
        lambda frame: frame.rename_axis("time").reset_index().convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.assign(a=[repr(number).replace(".", ",") for number in frame["a"]]),
    ],
)
def test_the_same_readings_in_other_types_give_the_same_values(plain, change):
    frame = change(wide())
    fused = fusion.fuse(frame)
    pd.testing.assert_index_equal(fused.index, frame.index)
    assert list(fused["value"]) == pytest.approx(list(plain["value"]), abs=1e-9)


def test_naive_times_stay_naive_and_every_gap_is_no_reading():
    whole = wide(TIMES.tz_convert(None), noise=2).round()
    whole.iloc[5, 0] = whole.iloc[8] = whole.iloc[20:50] = np.nan
    fused = fusion.fuse(whole)
    assert list(fused["time"]) == list(whole.index)
    assert list(fused["value"].isna()) == list(whole.isna().all(axis=1))
    assert (fused["status"].iloc[49], fused["status"].isna().iloc[8]) == ("stale", True)
    for other in (whole.astype("Int64"), whole.astype("float32"), whole.astype(object).where(whole.notna(), pd.NA)):
        pd.testing.assert_frame_equal(fusion.fuse(other), fused)


def test_a_long_frame_and_a_grid_are_indexed_by_time_if_the_frame_was(plain):
    fused = fusion.fuse(long(wide()).astype({"sensor": "category"}).set_index(["time", "sensor"]))
    assert list(fused.index) == list(TIMES)
    assert list(fused["value"]) == list(plain["value"])
    assert list(fusion.fuse(wide(), every=timedelta(hours=4)).index.strftime("%H:%M%z")) == ["00:00+0100", "04:00+0200"]


def test_polars_comes_back_as_polars():
    frame = wide()
    frame.iloc[3, 0] = frame.iloc[20:40] = np.nan
    fused, expected = fusion.fuse(pl.from_pandas(frame.rename_axis("time").reset_index())), fusion.fuse(frame)
    assert fused.equals(pl.from_pandas(expected))
    assert fused.findings.equals(pl.from_pandas(expected.findings))
    assert fused["time"].dtype.time_zone == "Europe/Paris"


def test_it_takes_the_engines_estimates(plain, tmp_path):
    frame = wide().assign(reed="open", fix=[(n / 10, 2.0) for n in range(60)])
    estimates = {
        "air": Estimate(sensors={name: Sensor() for name in "abc"}),
        "door": Estimate(sensors={"reed": Sensor(measures=Labels())}, kind=State(states=("open", "shut"))),
        "cart": Estimate(sensors={"fix": Sensor()}, kind=Position()),
    }
    fused = fusion.fuse(frame, estimates, report=tmp_path / "report.html")
    assert list(fused.index) == list(TIMES.repeat(3))
    air, cart, door = (rows for _, rows in fused.groupby("estimate"))
    assert list(air["value"]) == list(plain["value"])
    assert (door["value"].iloc[-1], cart["x"].iloc[-1]) == ("open", pytest.approx(5.9, abs=0.05))
    assert "No fault was found in 5 sensors" in (tmp_path / "report.html").read_text()
    rooms = pd.concat([wide().assign(key="hall"), wide().assign(key="attic")])
    fused = fusion.fuse(rooms, {"air": Estimate(sensors=estimates["air"].sensors, fleet=Fleet())})
    assert list(fused.query("estimate == 'air/hall'")["value"]) == list(plain["value"])


def test_hindsight_gives_an_offset_its_size_and_its_readings_their_calibration():
    frame = wide(pd.date_range("2026-03-01", periods=200, freq="min"))
    frame.iloc[100:140, 1] += 3
    smoothed = fusion.fuse(frame, smooth=True)
    (fault,) = smoothed.findings.tail(1).itertuples()
    assert (fault.fault, fault.start, fault.end) == ("offset", frame.index[100], frame.index[140])
    assert fault.size == pytest.approx((frame["b"] - smoothed["value"]).iloc[100:140].mean(), abs=0.1)
    assert (smoothed["b_calibrated"] - smoothed["value"]).abs().max(skipna=False) < 0.6


def test_hindsight_dates_a_fault_from_its_start():
    frame = wide(pd.date_range("2026-03-01", periods=500, freq="min"))
    frame.iloc[300:, 1] += 0.02 * np.arange(200)
    filtered, smoothed = fusion.fuse(frame), fusion.fuse(frame, smooth=True)
    (live,), (fault,) = filtered.findings.tail(1).itertuples(), smoothed.findings.tail(1).itertuples()
    assert (smoothed["b_calibrated"] - smoothed["value"]).abs().max(skipna=False) < 0.6
    assert frame.index[280] < fault.start < frame.index[320] < live.start
    assert (fault.sensor, fault.size) == ("b", pytest.approx(4, rel=0.2))


def test_the_findings_name_each_fault_with_its_times_and_size(plain):
    frame = wide(pd.date_range("2026-03-01", periods=900, freq="min"))
    frame.iloc[300:500, 1] += 3
    frame.iloc[800:, 2] = np.nan
    frame.iloc[100:160] = np.nan
    outage, offset, silence = fusion.fuse(frame).findings.itertuples()
    assert (pd.isna(outage.sensor), outage.fault, outage.end) == (True, "stale", frame.index[160])
    assert (offset.sensor, offset.fault, offset.size) == ("b", "offset", pytest.approx(3, abs=0.1))
    assert frame.index[300] <= offset.start < frame.index[320] < frame.index[500] <= offset.end < frame.index[700]
    assert (silence.sensor, silence.fault, silence.end) == ("c", "stale", pd.NaT)
    assert offset.start <= frame.index[302] and frame.index[799] <= silence.start <= frame.index[800]
    assert list(plain.findings) == ["estimate", "sensor", "fault", "start", "end", "size", "reason"]
    assert plain.findings.empty


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"frame": wide()["a"]}, TypeError, "to_frame"),
        ({"frame": wide()[:0]}, ValueError, "is empty"),
        ({"frame": wide().reset_index(drop=True)}, ValueError, "(?s)holds a time.*before the call"),
        ({"frame": wide(), "config": {"air": {}}}, TypeError, "Estimate"),
        ({"frame": wide(), "config": {"air": Estimate(sensors={"z": Sensor()})}}, ValueError, "sensors: z"),
        ({"frame": wide(), "every": "often"}, ValueError, "every"),
    ],
)
def test_a_mistake_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        fusion.fuse(**arguments)


def test_a_bad_cell_is_told_by_its_position(caplog):
    frame = wide().astype(object)
    frame.iloc[7, 0] = "broken"
    with caplog.at_level(logging.WARNING, "fusion"):
        assert np.isnan(fusion.fuse(frame)["a_calibrated"].iloc[7])
    assert "the frame line 7: malformed" in caplog.text


def test_a_notebook_sees_the_progress(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    fusion.fuse(wide())
    assert "\rfusing: 180 of 180 readings" in capsys.readouterr().err


def test_neither_the_package_nor_the_daemon_loads_it():
    code = "import sys, fusion.cli.commands.run, fusion.runtime.live.running; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "narwhals", "fusion.frames", "fusion.kinds.position"} & set(loaded)
