import csv
import io
import os
from pathlib import Path

import pytest

from fusion.engine.record import Record, Status, rfc3339
from fusion_adapters.csv_writer import CsvWriter
from fusion_adapters.outputs import open_writer


def record(name, kind, value, sd=None, time=0.0, **details):
    return Record(name, time, value, sd, None, kind, Status.OK, None, {}, details=details)


def written(tmp_path, *records):
    with open_writer(tmp_path / "out.csv") as writer:
        for each in records:
            writer.write(each)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_several_kinds_share_one_rectangular_file(tmp_path):
    header, *rows = written(
        tmp_path,
        record("air", "level", -2.5, 0.1),
        record("cart", "position", (1.0, 2.0), (0.3, 0.4), velocity=(5.0, 6.0), frame="local"),
        record("door", "state", "open", probabilities={"open": 0.75, "shut": 0.25}),
        record("van", "position", (48.0, -4.0), None, frame="geodetic"),
        record("air", "level", None),
    )
    assert header[:5] == ["time", "estimate", "value", "sd", "status"]
    assert [
        {key: cell for key, cell in list(zip(header, row, strict=True))[2:] if cell and cell != "ok"} for row in rows
    ] == [
        {"value": "-2.5", "sd": "0.1"},
        {"x": "1.0", "y": "2.0", "sd_x": "0.3", "sd_y": "0.4", "velocity_x": "5.0", "velocity_y": "6.0"},
        {"value": "open", "p_open": "0.75", "p_shut": "0.25"},
        {"latitude": "48.0", "longitude": "-4.0"},
        {},
    ]


def test_a_column_may_appear_in_a_long_file_after_its_first_rows_were_written(tmp_path):
    levels = [record("air", "level", 1.0, time=float(second)) for second in range(6_000)]
    header, *rows = written(tmp_path, *levels, record("door", "state", "open", probabilities={"open": 1.0}))
    assert header[5:] == ["p_open"]
    assert [row[5:] for row in rows] == [[""]] * len(levels) + [["1.0"]]


def test_a_pipe_gets_the_columns_that_appear_after_the_first_row():
    pipe = io.StringIO()
    writer = CsvWriter(pipe)
    writer.write(record("cart", "position", None))
    writer.write(record("cart", "position", (1.0, 2.0), None, frame="local"))
    writer.finish(Path(os.devnull))
    assert [row[5:] for row in csv.reader(pipe.getvalue().splitlines())] == [["x", "y"], ["", ""], ["1.0", "2.0"]]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" -2+3", "' -2+3"),
        ("a;=1", "a;'=1"),
        ('tag-7, "west"', 'tag-7, "west"'),
    ],
)
def test_text_cannot_become_a_formula(tmp_path, text, cell):
    _, row = written(tmp_path, record(text, "state", text))
    assert row[1:3] == [cell, cell]


def test_no_records_still_give_a_header(tmp_path):
    assert written(tmp_path) == [["time", "estimate", "value", "sd", "status"]]


def test_times_are_written_as_in_a_json_record(tmp_path):
    times = [-61.0, -1.0, -0.5, 0.0, 59.0, 59.9999999, 60.0, 61.25, 62.0, 1773144007.0, 3.0, 3.005, 4.0000025, -1e-7]
    _, *rows = written(tmp_path, *(record("air", "level", 1.0, time=time) for time in times))
    assert [row[0] for row in rows] == list(map(rfc3339, times))
