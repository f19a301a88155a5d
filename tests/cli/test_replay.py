import csv
import json

import pytest

from support import fusion

WIDE = "time,a,b\n2026-03-10T12:00:10Z,20.2,\n2026-03-10T12:00:00Z,20.0,20.4\n"
LONG = "time,sensor,value\n1773144000000,b,20.4\n1773144010000,a,20.2\n1773144000000,a,20.0\n1773144000000,a,20.0\n"
JSONL = '{"time": 1773144000, "a": 20.0, "b": 20.4}\n{"time": 1773144010, "sensor": "a", "value": 20.2}\n'


def test_wide_long_and_json_lines_give_the_same_records():
    wide, long, lines = (fusion("replay", "-", input=text) for text in (WIDE, LONG, JSONL))
    assert wide.stdout == long.stdout == lines.stdout
    first, second = map(json.loads, wide.stdout.splitlines())
    assert (first["estimate"], first["value"]) == ("value", pytest.approx(20.2))
    assert second["time"] == "2026-03-10T12:00:10Z"
    assert "fusing a, b" in wide.stderr


def test_bad_rows_are_reported_by_line_and_the_rest_goes_on(tmp_path):
    (tmp_path / "log.csv").write_text("time,a\n0,20\nsoon,21\n20,inf\n30,20\n")
    done = fusion("replay", "log.csv", "-o", "out.csv", cwd=tmp_path)
    assert done.returncode == 0
    assert "log.csv line 3" in done.stderr
    assert "log.csv line 4" in done.stderr
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["time", "estimate", "value", "sd", "status"]
    assert [float(row[2]) for row in rows] == [20, 20, 20]


def test_mixed_quantities_stop_with_a_pattern_that_works():
    table = "time,in_temp,out_temp,in_rh\n0,20,22,60\n"
    refused = fusion("replay", "-", input=table)
    assert refused.returncode == 2
    assert "--sensors '*_temp'" in refused.stderr
    assert json.loads(fusion("replay", "-", "--sensors", "*_temp", input=table).stdout)["value"] == 21


@pytest.mark.parametrize("arguments", [["absent.csv"], ["-", "-o", "out.txt"], ["-", "-c", "absent.toml"]])
def test_a_mistake_exits_2_without_a_traceback(arguments, tmp_path):
    done = fusion("replay", *arguments, input=WIDE, cwd=tmp_path)
    assert done.returncode == 2
    assert arguments[-1] in done.stderr
    assert "Traceback" not in done.stderr


def test_options_settle_an_ambiguous_table_and_a_refusal_leaves_the_output_alone(tmp_path):
    (tmp_path / "out.jsonl").write_text("earlier")
    table = "Datum;Uhrzeit;a\n10/03/2026;13:00;20,5\n"
    refused = fusion("replay", "-", "-o", "out.jsonl", input=table, cwd=tmp_path)
    assert (refused.returncode, (tmp_path / "out.jsonl").read_text()) == (2, "earlier")
    done = fusion("replay", "-", "--date-order", "dmy", "--timezone", "Europe/Berlin", input=table)
    assert json.loads(done.stdout)["time"] == "2026-03-10T12:00:00Z"
    assert done.stderr.endswith("read 1 reading: used 1, skipped 0; wrote 1 record\n")
