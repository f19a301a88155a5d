import json
import time

import pytest

from fusion.cli.inquiry import Answer, read_record
from fusion.cli.tables import print_records
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from support import eventually, fusion, unused_port

STUCK = SensorReport(SensorStatus.STUCK, 0.0, 0.15, -0.2, "has read 19.5 °C for 42 min")


def record(name="air", status=Status.DEGRADED, value=21.4812, sd=0.123, expires=None, **details):
    return Record(name, 100.0, value, sd, "°C", "level", status, expires, {"[red]\x1b[2J": STUCK}, None, details)


def test_status_follows_a_real_daemon_until_it_is_killed(mosquitto, processes, tmp_path):
    config = tmp_path / "fusion.toml"
    config.write_text(f"""
        mqtt = {{ url = "{mosquitto.url}", prefix = "site" }}
        estimates.air.sensors.north = {{ topic = "north", noise = 0.1, timeout = 600 }}
    """)
    daemon = processes.fusion("run", config)
    eventually(lambda: mosquitto.publish("north", 21.5) or mosquitto.read("site/estimates/air"))
    mosquitto.publish("site/estimates/other", "[1, 2]", "-r")

    table = fusion("status", config)
    assert table.returncode == 0
    assert all(words in table.stdout for words in ["online", "air", "21.5", "north"])
    assert "site/estimates/other does not hold a record" in table.stderr

    daemon.kill()
    eventually(lambda: mosquitto.read("site/status") == "offline")
    result = fusion("status", "--url", mosquitto.url, "--prefix", "site", "--json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["status"]) == (1, "offline")
    assert answer["estimates"] == [json.loads(mosquitto.read("site/estimates/air"))]

    nobody = fusion("status", "--url", mosquitto.url, "--timeout", 2)
    assert nobody.returncode == 1
    assert "no daemon has published under fusion/" in nobody.stderr


def test_a_missing_broker_is_one_line():
    result = fusion("status", "--url", f"mqtt://127.0.0.1:{unused_port()}")
    assert result.returncode == 1
    assert result.stderr.startswith("error: broker 127.0.0.1")
    assert len(result.stderr.splitlines()) == 1


def test_a_retained_record_does_not_outlive_its_expiry():
    payload = record(expires=160.0).to_json().encode()
    assert read_record(payload, now=150)["value"] == 21.4812
    expired = read_record(payload, now=time.time())
    assert (expired["status"], expired["value"], expired["sd"]) == ("stale", None, None)


def test_one_shard_down_is_not_online():
    assert Answer({"fusion/status/0": "online", "fusion/status/1": "offline"}).status() == "partial"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "21.48 ± 0.12 °C"),
        ({"value": 101325.26, "sd": 1.5}, "101325.3 ± 1.5"),
        ({"value": (1.234, 5.0), "sd": (0.11, 2.0)}, "1.23, 5.0 ± 0.11, 2.0"),
        ({"value": (51.5, -0.125), "sd": (2.0, 3.0), "frame": "geodetic"}, "51.500000°, -0.125000° ± 2.0, 3.0 m"),
        ({"value": "open", "sd": None, "probabilities": {"open": 0.9, "shut": 0.1}}, "open (p = 0.900)"),
    ],
)
def test_the_table_gives_each_kind_the_digits_it_deserves_and_names_as_text(capsys, fields, words):
    print_records([record(**fields).to_dict()], now=130)
    table = capsys.readouterr().out
    assert all(part in table for part in [words, "updated 30 s ago", STUCK.reason, "[red]\\x1b[2J"])
    assert "\x1b" not in table


def test_of_a_fleet_only_the_troubled_are_listed(capsys):
    print_records([record(f"room/{n}", Status.OK if n else Status.CONFLICT).to_dict() for n in range(1000)], now=130)
    table = capsys.readouterr().out
    assert table.count("room/") == 1
    assert "999 ok, 1 conflict" in table
