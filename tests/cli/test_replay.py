import csv
import json
import os
import subprocess
import sys
from importlib.metadata import version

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


def test_sensors_may_be_repeated_and_a_glob_that_finds_nothing_is_named():
    done = fusion("replay", "-", "--sensors", "a", "--sensors", "b,cc", "-o", "-", input=WIDE)
    assert "fusing a, b" in done.stderr
    assert "no sensor matches 'cc'" in done.stderr
    assert json.loads(done.stdout.splitlines()[0])["value"] == pytest.approx(20.2)


def test_a_database_export_is_not_fused_with_its_row_ids():
    rows = "".join(f"{n + 500},{n},20\n" for n in range(12))
    done = fusion("replay", "-", input="id,time,value\n" + rows)
    assert list(json.loads(done.stdout.splitlines()[-1])["sensors"]) == ["value"]


def test_names_that_state_two_scales_are_converted():
    done = fusion("replay", "-", input="time,entry_id,temp_c,temp_f\n0,1,20,68\n")
    assert json.loads(done.stdout)["value"] == pytest.approx(20)
    labelled = fusion("replay", "-", input="time,temp_a,temp_c,temp_f\n0,20,20,20\n")
    assert json.loads(labelled.stdout)["value"] == pytest.approx(20)


@pytest.mark.skipif(os.name != "posix", reason="needs a shell that closes streams")
def test_closed_standard_streams_do_no_harm(tmp_path):
    (tmp_path / "log.csv").write_text(WIDE)
    command = ["sh", "-c", '"$0" -m fusion replay log.csv -o out.csv <&- >&- 2>&-', sys.executable]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 3


def test_the_version_is_shown():
    assert fusion("--version").stdout == f"fusion {version('fusion-sensors')}\n"
