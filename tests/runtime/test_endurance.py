import contextlib
import json
import os
import resource
import signal
import socket
import sys
import time

import pytest

import endurance
from support import Mosquitto, eventually, fusion

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not Mosquitto.program(), reason="needs Linux and Mosquitto: apt install mosquitto"
)


@pytest.fixture
def site(tmp_path, processes):
    with contextlib.closing(endurance.Site(tmp_path, processes).open()) as opened:
        yield opened


def test_kills_lose_nothing_and_count_nothing_twice(site):
    endurance.kills(site, 3, rate=100)


def test_garbage_leaves_room_for_a_good_reading(site):
    endurance.garbage(site, 3_000)


def test_a_full_disk_stops_only_the_recording(site):
    def limit(size):
        return lambda: resource.prlimit(site.daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    endurance.failing_disk(site, limit(4_096), limit(resource.RLIM_INFINITY))


async def test_a_year_leaves_no_growth(tmp_path):
    await endurance.year(tmp_path, period=8 * 3600)


def test_a_broker_that_is_absent_then_frozen_then_restarted(tmp_path, processes):
    with contextlib.closing(endurance.Site(tmp_path, processes, mqtt="keepalive = 1")) as site:
        site.start(wait=False)
        site.says("refused")
        assert site.get("/health")[0] == 503
        site.open().says("listening")
        site.send("a", 20, timed=True)
        site.has_counted(1)

        site.broker.process.send_signal(signal.SIGSTOP)
        site.says(f"source mqtt: broker 127.0.0.1:{site.broker.port}: it does not answer")
        heard = site.daemon.output().count("listening")
        site.broker.process.send_signal(signal.SIGCONT)
        site.says("listening", heard + 1)
        site.send("a", 20, timed=True)
        site.has_counted(2)

        site.broker.stop()
        site.says(f"source mqtt: broker 127.0.0.1:{site.broker.port}: the connection was lost")
        heard = site.daemon.output().count("listening")
        site.broker.start()
        site.says("listening", heard + 1)
        eventually(site.client.is_connected)
        site.send("a", 20, timed=True)
        site.has_counted(3)
        eventually(lambda: site.get("/health")[0] == 200)
        site.stop()


def test_a_frozen_broker_takes_the_blame_long_before_the_keepalive_ends(tmp_path, processes):
    estimates = '[estimates.quick.sensors]\na = { topic = "s/a", timeout = "2s" }'
    with contextlib.closing(endurance.Site(tmp_path, processes, mqtt="keepalive = 600", estimates=estimates)) as site:
        site.open().start()
        site.send("a", 20)
        eventually(lambda: site.records)
        site.broker.process.send_signal(signal.SIGSTOP)
        site.says("quick.a is stale: has not been heard because the link to the broker is down")
        site.broker.process.send_signal(signal.SIGCONT)
        eventually(lambda: site.records["quick"]["status"] == "stale")
        site.send("a", 20, timed=True)
        eventually(lambda: site.records["quick"]["value"] == 20)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
def test_a_backlog_counts_only_where_it_carries_times(tmp_path, processes, version):
    settings = f'version = "{version}"\n[limits]\nbacklog = 0'
    with contextlib.closing(endurance.Site(tmp_path, processes, mqtt=settings).open()) as site:
        site.start()
        site.stop()
        for _ in range(150):
            site.send("a", 20, timed=True)
            last = site.send("b", 99)
        last.wait_for_publish()
        site.start()
        site.send("b", 20)
        site.has_counted(151)
        assert site.records["mean"]["value"] == pytest.approx(20)


def test_reload_reset_and_replay_under_systemd(site, tmp_path):
    live = tmp_path / "live.jsonl"
    site.head += f'[sinks.file]\npath = "{live}"\n'
    site.configure(endurance.ESTIMATES + '[estimates.old.sensors]\nc = { topic = "s/c" }')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := f"\0fusion-test-{site.port}")
        systemd.settimeout(60)
        site.start("--json-logs", env=os.environ | {"NOTIFY_SOCKET": "@" + address[1:], "WATCHDOG_USEC": "3000000"})
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    second = fusion("run", site.file, "--state", site.state)
    assert second.returncode == 2 and "in use by another daemon" in second.stderr

    for number in range(90):
        site.send("abc"[number % 3], 20 + number % 3 + number % 7 / 10).wait_for_publish()
    site.has_counted(90)

    site.configure("[estimates.mean]\nsensor = 1")
    site.daemon.send_signal(signal.SIGHUP)
    site.says("not reloaded")
    site.configure(endurance.ESTIMATES + '[estimates.new.sensors]\nd = { topic = "s/d" }')
    site.daemon.send_signal(signal.SIGHUP)
    site.says("listening", 2)
    site.send("d", 5)
    site.send("a", 20)
    site.has_counted(91)
    eventually(lambda: site.records.get("new", {}).get("value") == 5 and site.records["old"] == {})
    assert site.metric('fusion_estimate_value{estimate="new"}') == 5

    assert "b" in site.records["learned"]["sensors"]
    assert fusion("reset", site.file, "learned", "b").returncode == 0
    eventually(lambda: "b" not in site.records["learned"]["sensors"])
    site.client.publish("fusion/reset", '{"estimate": "learned"').wait_for_publish()
    site.send("a", json.dumps({"value": 20, "time": time.time()}))
    site.has_counted(92)
    site.stop()

    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in site.daemon.output().splitlines())
    assert fusion("replay", site.state, "-c", site.file).stdout == live.read_text(encoding="utf-8")
