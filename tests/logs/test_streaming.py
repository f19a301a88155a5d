"""Order, memory and limits."""

import csv
import gzip
import io
import random
import tempfile
import tracemalloc
import zipfile
from collections import deque

import pytest

from fusion.runtime.errors import InputError
from fusion.runtime.offline.logs import LARGEST_SPOOL
from fusion.runtime.offline.sorting import RUN_LENGTH, in_time_order
from fusion_adapters.logs.blocks import csv_blocks


def table(times, columns=5):
    header = ",".join(f"s{n}" for n in range(columns))
    return f"time,{header}\n" + "".join(f"{time}{f',{time}.5' * columns}\n" for time in times)


@pytest.mark.parametrize("count", [0, 99, 100, 101, 3_000])
def test_the_sort_on_disk_agrees_with_a_stable_one_in_memory(count):
    rng = random.Random(count)
    entries = [(rng.randrange(50), n) for n in range(count)]
    assert list(in_time_order(entries, run_length=100)) == sorted(entries)


def test_a_log_longer_than_a_run_comes_out_in_order(folder):
    count = RUN_LENGTH // 4
    logs = folder.read(table(random.Random(1).sample(range(count), count))).logs
    assert [entry[:3] for entry in logs.entries()] == [(t, f"s{n}", t + 0.5) for t in range(count) for n in range(5)]


@pytest.mark.parametrize("largest_spool", [0, LARGEST_SPOOL])
def test_a_sorted_log_takes_no_more_memory_for_being_longer(folder, monkeypatch, largest_spool):
    monkeypatch.setattr("fusion.runtime.offline.logs.LARGEST_SPOOL", largest_spool)
    peaks = []
    for readings in (40_000, 100_000):
        (path,) = folder.save(table(range(readings // 5)))
        tracemalloc.start()
        (last,) = deque(folder.read(path).logs.entries(), maxlen=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert last[0] == readings // 5 - 1
    assert peaks[1] < 1.3 * peaks[0]


def test_a_sorted_log_needs_no_temporary_folder(folder, monkeypatch):
    paths = folder.save(table(range(100)), table(range(100, 12_000)))
    spooled = list(folder.read(*paths).logs.entries())
    monkeypatch.setattr(tempfile, "tempdir", str(folder.path / "absent"))
    assert list(folder.read(*paths).logs.entries()) == spooled
    assert len(spooled) == 60_000


def test_blocks_hold_what_the_csv_module_finds_wherever_the_pages_end():
    rng = random.Random(3)
    for _ in range(500):
        cells = ["1", "", "a b", *rng.sample([" 2", '"x,y"', '"x\ny"', ",", "\n"], rng.randrange(3))]
        text = "".join(",".join(rng.choices(cells, k=3)) + "\n" for _ in range(8))
        lines, length = text.splitlines(keepends=True), rng.randint(1, 4)
        pages = ["".join(lines[start : start + length]) for start in range(0, len(lines), length)]
        reader, expected = csv.reader(lines, skipinitialspace=True), []
        while reader.line_num < len(lines):
            expected.append((reader.line_num + 1, next(reader)))
        blocks = csv_blocks(pages, ",", "log")
        assert [
            (n, list(row)) for block in blocks for n, row in zip(block.lines, block.rows(), strict=True)
        ] == expected


def test_files_of_any_format_merge_by_time(folder):
    read = folder.read("time,a\n4,4\n0,0\n", '{"time": 1, "b": 1}\n{"time": 3, "b": 3}', "time,a\n5,5\n", "m value=2 2")
    assert [sample.value for sample in read.logs.samples()] == [0, 1, 2, 3, 4, 5]
    assert not read.said


def test_a_file_with_no_rows_does_not_stop_the_others(folder):
    read = folder.read("", "time,a\n0,1\n", "time,a\n")
    assert read.logs.count == 1
    assert "log0 has no readings" in read.said
    assert "log2 has no readings" in read.said


def test_files_with_the_same_column_at_the_same_time_can_be_told_apart(folder):
    logs = ("time,t1 (°C)\n0,1\n2,1\n", "time,t1 (°F)\n1,2\n3,2\n")
    assert "--by-file" in folder.read(*logs).said
    assert folder.read(*logs, by_file=True).units == {"log0:t1": "°C", "log1:t1": "°F"}
    config = '[estimates.x]\nunit = "°F"\nsensors.p.column = "log1:t1"'
    assert [seen.value for seen in folder.route(*logs, config=config)] == [2, 2]


def test_a_gzip_file_that_was_cut_gives_what_it_has(folder):
    read = folder.read(gzip.compress(table(range(5_000), 1).encode())[:-1000])
    assert 4_000 < read.logs.count < 5_000
    assert "cut short" in read.said


def zip_bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(40 * 2**20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "time,a\n0,1\n" + "9" * 5 * 2**20, "line 3: longer than 4,194,304 characters"),
        (lambda: '[{"time": 0, "a": "' + "9" * 5 * 2**20, "longer than 4,194,304 characters"),
        (lambda: 'time,a\n0,"' + "x\n" * 100_000, "line 2: a cell is longer"),
        (lambda: table([0], 16_384), "more than 16,384 columns"),
        (lambda: gzip.compress(b"time,a\n0,1\n" + b"\n" * 40 * 2**20), "more than 500 times its size"),
        (zip_bomb, "more than 500 times its size"),
    ],
)
def test_input_past_a_limit_is_refused(folder, content, message):
    with pytest.raises(InputError, match=message):
        folder.read(content())


def test_the_widest_table_is_read(folder):
    assert folder.read(table([0], 16_383)).logs.count == 16_383


def test_damage_never_crashes_a_reader(folder):
    rng = random.Random(7)
    originals = [
        "Date;Time;a (°C);b\n13.03.2026;12:00;20,5;1\n14.03.2026;12:01;21;\n",
        'time,sensor,value,sd,trust,unit\n2026-03-10T12:00:00Z,a,1.5,0.1,1,m\n1773144000,"b",2,,,cm\n',
        '{"time": 1, "sensor": "a", "value": [1, 2], "sd": 1}\n{"time": "2026-03-10", "b": {"c": 2}}\n',
        "#datatype,string,long,dateTime,double\n,result,table,_time,_value\n,,0,2026-03-10T12:00:00Z,1\n",
        'air,p=a t=1.5,n="x" 1773144000\nair t=2i 1773144001\n',
        '{"tst": 1, "topic": "a/b", "payloadlen": 1, "payload": "1"}\n',
        "1773144000.5 0 31 a/b\n1773144001.5 a/b 2\n",
    ]
    outcomes = set()
    for _ in range(400):
        characters = list(rng.choice(originals))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(characters))
            characters[at : at + rng.randint(0, 6)] = rng.choice([*',;"\n#{}[-: 9e', "", "1e999", "²", "9" * 400])
        try:
            outcomes.add(bool(folder.replay("".join(characters))))
        except InputError:
            outcomes.add("refused")
    assert {True, "refused"} <= outcomes
