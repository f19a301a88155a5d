import io
import json
import subprocess
from datetime import date, datetime, time
from functools import reduce
from operator import xor

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from fusion.runtime.errors import InputError
from log_support import T0


def test_home_assistant_history_is_sorted_and_keeps_its_attributes(folder):
    read = folder.read(
        "entity_id,state,last_changed,current_temperature,temperature\n"
        "sensor.loft,18.25,2026-03-10T12:00:00.000Z\n"
        "sensor.loft,unavailable,2026-03-10T12:05:00.000Z\n"
        'sensor.sky,"wet, windy",2026-03-10T11:59:00.000Z\n'
        "climate.hall,heat,2026-03-10T11:58:00.000Z,19.5,21\n"
    )
    assert [sample.time - T0 for sample in read.logs.samples()] == [-120, -120, -120, -60, 0, 300]
    assert read.rows[1:] == [
        (-120, "climate.hall.current_temperature", 19.5),
        (-120, "climate.hall.temperature", 21),
        (-60, "sensor.sky", "wet, windy"),
        (0, "sensor.loft", 18.25),
        (300, "sensor.loft", None),
    ]
    assert "changes only" in read.said


def test_line_protocol_names_each_series(folder):
    read = folder.read(
        "# export\n"
        'tank,site=top\\ field,id=7 depth=1.5,pump=F,why="low, x=1" 1773144000000000000\n'
        "°F,domain=sensor,entity_id=loft value=70i 1773144030\n"
        "tank depth=9\n"
    )
    assert read.rows == [
        (0, "tank.depth.7.top field", 1.5),
        (0, "tank.pump.7.top field", False),
        (0, "tank.why.7.top field", "low, x=1"),
        (30, "sensor.loft", 70),
    ]
    assert (read.units["sensor.loft"], read.tally.skipped) == ("°F", {"malformed": 1})


def test_annotated_csv_with_defaults_nulls_and_a_pivoted_block(folder):
    read = folder.read(
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,_result,,,,,,tank,\n"
        ",result,table,_start,_time,_value,_field,_measurement,id\n"
        ",,0,2026-01-01T00:00:00Z,2026-03-10T12:00:00Z,1.5,depth,,p\n"
        ",,0,2026-01-01T00:00:00Z,2026-03-10T12:00:10Z,,depth,,p\n"
        ",,1,2026-01-01T00:00:00Z,2026-03-10T11:59:59.750000000Z,1.6,depth,,q\n\n"
        "#group,false,false,false,true,false,false\n"
        ",result,table,_time,_measurement,flow,note\n"
        ',,2,2026-03-10T12:00:20Z,pump,3,"a,\nb"\n'
    )
    assert read.rows == [
        (-0.25, "tank.depth.q", 1.6),
        (0, "tank.depth.p", 1.5),
        (10, "tank.depth.p", None),
        (20, "pump.flow", 3),
        (20, "pump.note", "a,\nb"),
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_annotated_csv_that_a_spreadsheet_saved_again_keeps_its_series_apart(folder, separator):
    rows = [
        ["Tanks, March"],
        ["#datatype", "string", "long", "dateTime:RFC3339", "double", "string"],
        ["", "result", "table", "_time", "_value", "_field"],
        ["", "", "0", "2026-03-10T12:00:00Z", "1,5", "depth"],
        ["", "", "1", "2026-03-10T12:00:00Z", "7", "flow"],
    ]
    content = "".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    assert folder.read(content).rows == [(0, "depth", 1.5), (0, "flow", 7)]


def test_spaces_after_a_logged_payload_are_no_part_of_it(folder):
    assert [seen.value for seen in folder.route(f"{T0} shed/air 4.5  \n")] == [4.5]


def test_extended_annotated_csv_and_an_error_reply(folder):
    extended = "#datatype measurement,tag,double,dateTime:RFC3339\nm,id,depth,at\ntank,p,1.5,2026-03-10T12:00:00Z\n"
    assert folder.read(extended).rows == [(0, "tank.depth.p", 1.5)]
    with pytest.raises(InputError, match="answered with an error: out of memory"):
        folder.read("#datatype,string,long\n,error,reference\n,out of memory,7\n")


SHED = '[estimates.air.sensors]\nshed = { topic = "my shed/air", field = "t" }'


@pytest.mark.parametrize(
    "line",
    [
        *(
            json.dumps({"tst": stamp, "topic": "my shed/air", "retain": retain, "payloadlen": 9, "payload": payload})
            for stamp, retain, payload in (
                (T0, 0, '{"t":4.5}'),
                ("2026-03-10T14:00:00.000000Z+0200", 0, '{"t":4.5}'),
                ("2026-03-10T07:00:00.000000-0500", False, '{"t":4.5}'),
                (T0, 0, {"t": 4.5}),
            )
        ),
        f"{T0}.000000000 0 {b'{%s:4.5}'.replace(b'%s', json.dumps('t').encode()).hex()} my shed/air",
        f'{T0}.000000000 my shed/air {{"t":\n  4.5}}',
        '2026-03-10T13:00:00+0100 my shed/air {"t": 4.5}',
    ],
)
def test_a_mosquitto_log_is_decoded_by_the_live_configuration(folder, line):
    (seen,) = folder.route(line + "\n", config=SHED)
    assert (seen.time, seen.sensor, seen.value) == (T0, "shed", 4.5)


def test_a_mosquitto_log_without_times_says_how_to_record_one(folder):
    log = 'yard/a 21.5\nyard/far end {"t": 2}\nyard/a (null)\nyard/b c not yet\n'
    with pytest.raises(InputError, match="mosquitto_sub -F %j"):
        folder.read(log)
    messages = folder.read(log, period=1, topics=["yard/b c"]).logs.samples()
    assert [(m.topic, m.payload) for m in messages] == [
        ("yard/a", b"21.5"),
        ("yard/far end", b'{"t": 2}'),
        ("yard/a", b""),
        ("yard/b c", b"not yet"),
    ]


def test_messages_are_put_in_order_of_their_own_times_and_all_are_counted(folder):
    log = f'{T0} y/a {{"value": 2}}\n{T0 + 1} y/a {{"value": 1, "time": {T0 - 5}}}\n{T0 + 2} y/b 7\n'
    records = folder.replay(log, config='[estimates.x.sensors]\na = { topic = "y/a" }')
    assert [record.time - T0 for record in records] == [-5, 0]
    assert folder.summary.startswith("read 3 readings: used 2, skipped 1 (1 of other sensors)")


@pytest.mark.parametrize("style", ["%j", "%J", "%U %r %x %t"])
def test_what_mosquitto_sub_really_prints(folder, mosquitto, style):
    where = ["-h", "127.0.0.1", "-p", str(mosquitto.port), "-t", "my shed/air"]
    payload = f'{{"value": 4.5, "time": {T0}}}'
    subprocess.run(["mosquitto_pub", *where, "-r", "-q", "1", "-m", payload], check=True, timeout=60)
    log = subprocess.run(["mosquitto_sub", *where, "-C", "1", "-F", style], capture_output=True, timeout=60).stdout
    assert next(folder.read(log).logs.samples()).retained
    assert [(seen.time, seen.sensor, seen.value) for seen in folder.route(log)] == [(T0, "my shed/air", 4.5)]


def nmea(*sentences):
    return "".join(f"${text}*{reduce(xor, text.encode()):02X}\r\n" for text in sentences)


VOYAGE = "0,W,1*33\r\n" + nmea(
    "GPGGA,235959.00,4815.0000,N,00430.0000,W,1,08,1.0,30.0,M,50.0,M,,",
    "GPRMC,000000.00,A,4815.0060,N,00430.0000,W,2.0,10.0,110326,,,A",
    "GPGST,000000.00,1.0,3.0,2.0,0.0,3.0,2.0,5.0",
    "HEHDT,359.5,T",
    "GPRMC,000001.00,V,,,,,,,110326,,,N",
)


def test_nmea_fixes_are_dated_across_midnight(folder):
    read = folder.read(VOYAGE + "$GPRMC,000002.00,A,48*00\r\n")
    assert read.rows == [
        (43_199, "altitude", 30),
        (43_199, "position", (48.25, -4.5, 30)),
        (43_200, "course", 10),
        (43_200, "heading", 359.5),
        (43_200, "position", pytest.approx((48.2501, -4.5))),
        (43_200, "speed", pytest.approx(1852 / 1800)),
        (43_201, "position", None),
    ]
    assert [s.covariance for s in read.logs.samples() if s.name == "position"][1] == ((4, 0), (0, 9))
    assert read.tally.skipped == {"malformed": 1}


def test_nmea_replays_with_no_configuration_or_with_the_live_one(folder):
    assert folder.replay(VOYAGE)[0].value == pytest.approx((48.25, -4.5))
    live = '[estimates.v.sensors]\nlog = { topic = "boat/gps", format = "nmea", field = "speed" }'
    assert [seen.value for seen in folder.route(VOYAGE, config=live)] == [pytest.approx(1852 / 1800)]


def test_nmea_with_no_date_says_what_to_turn_on(folder):
    with pytest.raises(InputError, match="RMC or ZDA"):
        folder.read("".join(VOYAGE.splitlines(keepends=True)[:2]))


RECORDS = [{"Time": T0, "a": "20.5", "box": {"b": 3}}, {"time": "2026-03-10 12:01", "sensor": "a", "value": 21}]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\r\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
        '0, "a": 1}\n' + "\n\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS),
        "// saved\n" + json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_json_in_lines_or_in_an_array(folder, content):
    assert folder.read(content).rows == [(0, "a", 20.5), (0, "box.b", 3), (60, "a", 21)]


def test_a_json_array_longer_than_a_chunk_is_read_whole_and_a_cut_one_is_refused(folder):
    content = json.dumps([{"time": T0 + n, "a": n} for n in range(6_000)], indent=1)
    assert [value for _, _, value in folder.read(content).rows] == list(range(6_000))
    with pytest.raises(InputError, match=r"line 23998: .* not valid JSON"):
        folder.read(content[:-10])


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_workbook_gives_its_first_table_or_the_sheet_that_is_named(folder):
    content = workbook(
        March=[
            ["Readings"],
            [],
            [None, "Date", "Time", "a (°C)", "b"],
            [None, date(2026, 3, 10), time(12), 1.234, "2,5"],
        ],
        April=[["when", "a"], [datetime(2026, 3, 10), 7], [datetime(2026, 3, 10, 12, 0, 1), 8]],
    )
    read = folder.read(content)
    assert read.rows == [(0, "a", 1.234), (0, "b", 2.5)]
    assert "read the sheet March and not April" in read.said
    assert folder.read(content, sheet="april").rows == [(-43_200, "a", 7), (1, "a", 8)]
    with pytest.raises(InputError, match="no sheet 'May'"):
        folder.read(content, sheet="May")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        folder.read(content[:-200])


def test_parquet_with_nanoseconds_a_zone_and_nulls(folder):
    stamps = pyarrow.array([T0 * 10**9 + 1, (T0 + 1) * 10**9], pyarrow.timestamp("ns", "Europe/Paris"))
    table = pyarrow.table({"time": stamps, "a": pyarrow.array([21.4, None], pyarrow.float32()), "b": [1, 2]})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    assert folder.read(file.getvalue()).rows == [(0, "a", 21.4), (0, "b", 1), (1, "b", 2)]
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        folder.read(file.getvalue()[:-20])


def test_json_lines_keep_their_sd_and_trust_and_a_bad_one_is_reported(folder, caplog):
    line = '{{"time": {}, "sensor": "a", "value": 1.5, "sd": {}, "trust": 0.5}}\n'
    seen = folder.route(line.format(0, 0.25) + line.format(1, -1.0) + line.format(2, 0.75))
    assert [(each.time, each.sd, each.trust) for each in seen] == [(0, 0.25, 0.5), (2, 0.75, 0.5)]
    assert "line 2: malformed" in caplog.text
