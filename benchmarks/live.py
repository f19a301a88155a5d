"""The daemon beside aiomqtt and FilterPy, on a real Mosquitto on loopback. Needs Linux.

Each estimate has three sensors, which send JSON with a time at QoS 1. Trust is learned and the journal is on, in the
temporary folder, so set TMPDIR if that is not on a disk. The broker lets 500 messages go unacknowledged, as in deploy/.
Fusion and its peer take turns for a few rounds. Each figure is the median, but for latency, where other work on the
machine can only add, it is the lowest.
"""

import contextlib
import json
import os
import random
import socket
import statistics
import struct
import sys
import tempfile
import threading
import time
from bisect import bisect_left
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rows import Row

from support import PATIENCE, Mosquitto, Processes, eventually

ROUNDS = 3
FLOOD = 30_000
PACE, PACED = 500, 10_000  # long enough for every estimate to take a checkpoint
BUSY = 10  # milliseconds; a relay takes a fraction of this unless it has to wait for a core
SENSORS = "abc"
ROUNDING = 2e-6  # a record's time is in whole microseconds
BROKER = "allow_anonymous true\nmax_queued_messages 0\nmax_inflight_messages 500"
PEER = [sys.executable, Path(__file__).with_name("peer_live.py")]


class Bench:
    """A broker, a publisher, and one program under test at a time."""

    def __init__(self, folder, processes, settings):
        self.folder, self.processes = folder, processes
        self.broker = Mosquitto(folder, processes, settings)
        self.broker.start()

    def daemon(self, estimates, each="", state=""):
        """`each` is a further line for every estimate, and `state` one for that table."""
        text = f'[mqtt]\nurl = "{self.broker.url}"\n[state]\n{state}\n'
        for name in [*(f"e{number}" for number in range(estimates - 1)), "last"]:
            text += f'[estimates.{name}]\nunit = "°C"\n{each}\n'
            text += "".join(f'sensors.{sensor}.topic = "s/{name}/{sensor}"\n' for sensor in SENSORS)
        (self.folder / "fusion.toml").write_text(text, encoding="utf-8")
        return [sys.executable, "-m", "fusion", "run", self.folder / "fusion.toml", "--state", self.folder / "state"]

    def start(self, command):
        """The process once it is listening, and how long that took."""
        started = time.perf_counter()
        process = self.processes.start(*command, cwd=self.folder)
        while "listening" not in process.output():
            if process.poll() is not None or time.perf_counter() - started > PATIENCE:
                raise RuntimeError(process.output())
            time.sleep(0.004)
        return process, time.perf_counter() - started

    @contextlib.contextmanager
    def subscriber(self, topic):
        """Gives a list that fills with (arrival, topic, payload)."""
        heard, subscribed, client = [], threading.Event(), Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: heard.append((time.time(), message.topic, message.payload))
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.broker.port)
        client.subscribe(topic)
        client.loop_start()
        try:
            subscribed.wait(PATIENCE)
            yield heard
        finally:
            client.disconnect()
            client.loop_stop()

    @contextlib.contextmanager
    def publisher(self):
        """A bare socket, since a client library could not send as fast as the subscribers read."""

        def discard_acknowledgements():
            while link.recv(2**16):
                pass

        with socket.create_connection(("127.0.0.1", self.broker.port)) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")  # CONNECT, with no name or keepalive
            reader = threading.Thread(target=discard_acknowledgements)
            reader.start()
            try:
                yield link
            finally:
                link.shutdown(socket.SHUT_WR)
                reader.join()


@contextlib.contextmanager
def new_bench(settings=BROKER):
    with tempfile.TemporaryDirectory() as scratch:
        processes = Processes(Path(scratch))
        try:
            yield Bench(Path(scratch), processes, settings)
        finally:
            processes.kill_all()


def readings(count, estimates):
    """(number, estimate, sensor, value), with the estimates taking turns."""
    chance, names = random.Random(1), [*(f"e{number}" for number in range(estimates - 1)), "last"]
    for number in range(count):
        sensor = number // estimates % len(SENSORS)
        yield number, names[number % estimates], SENSORS[sensor], round(chance.gauss(20 + sensor / 10, 0.1), 2)


def packet(number, estimate, sensor, value, stamp):
    """A PUBLISH at QoS 1, short enough for a length of one byte."""
    topic, payload = f"s/{estimate}/{sensor}".encode(), json.dumps({"value": value, "time": stamp}).encode()
    body = struct.pack("!H", len(topic)) + topic + struct.pack("!H", number % 65_535 + 1) + payload
    return bytes([0x32, len(body)]) + body


def seconds_of(record):
    stamp = json.loads(record)["time"]
    return datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else stamp


def wait_for_the_last(heard, stamp):
    """When the estimate that is sent to last took in the reading of this time."""

    def arrivals():
        return [at for at, topic, record in heard if topic.endswith("/last") and seconds_of(record) > stamp - ROUNDING]

    return eventually(arrivals, "the last record")[0]


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def require_all_fused(daemon, count):
    daemon.terminate()
    daemon.wait(PATIENCE)
    if f"read {count:,} readings; skipped none" not in daemon.output() or "NOT RECORDING" in daemon.output():
        raise RuntimeError(daemon.output())


def throughput(is_fusion):
    """Messages a second, and seconds of processor for each."""
    with new_bench() as bench, bench.subscriber("fusion/estimates/last") as heard, bench.publisher() as link:
        process, _ = bench.start(bench.daemon(100) if is_fusion else [*PEER, bench.broker.port, FLOOD])
        first = round(time.time(), 3)
        stamps = [round(first + number * 1e-5, 5) for number in range(FLOOD)]
        flood = b"".join(packet(*reading, stamps[reading[0]]) for reading in readings(FLOOD, 100))
        started, cpu = time.time(), cpu_seconds(process)
        link.sendall(flood)
        ended = wait_for_the_last(heard, stamps[-1]) if is_fusion else eventually(lambda: heard)[0][0]
        figures = FLOOD / (ended - started), (cpu_seconds(process) - cpu) / FLOOD
        if is_fusion:
            require_all_fused(process, FLOOD)
        return figures


def latency(is_fusion):
    """The median and the 99th percentile of the time from a reading to the first record that includes it."""
    with new_bench() as bench, bench.subscriber("fusion/estimates/#") as heard, bench.publisher() as link:
        process, _ = bench.start(bench.daemon(100) if is_fusion else [*PEER, bench.broker.port])
        sent, started = [], time.monotonic()
        for reading in readings(PACED, 100):
            time.sleep(max(0, started + reading[0] / PACE - time.monotonic()))
            sent.append((reading[1], round(time.time(), 6)))
            link.sendall(packet(*reading, sent[-1][1]))
        wait_for_the_last(heard, sent[-1][1])
        records = {}
        for arrival, topic, payload in list(heard):
            records.setdefault(topic.rpartition("/")[2], []).append((seconds_of(payload), arrival))
        delays = [records[name][bisect_left(records[name], (stamp - ROUNDING,))][1] - stamp for name, stamp in sent]
        if is_fusion:
            require_all_fused(process, PACED)
        return statistics.median(delays), statistics.quantiles(delays, n=100)[-1]


def footprint(is_fusion):
    """Megabytes, and seconds until ready. The daemon is weighed after it has fused for a while."""
    with new_bench() as bench:
        if not is_fusion:
            script = f"import filterpy.kalman, time; print('listening', flush=True); time.sleep({PATIENCE})"
            process, ready = bench.start([sys.executable, "-c", script])
            return megabytes(process), ready
        with bench.subscriber("fusion/estimates/last") as heard, bench.publisher() as link:
            process, ready = bench.start(bench.daemon(10))
            for reading in readings(3_000, 10):
                link.sendall(packet(*reading, stamp := time.time()))
            wait_for_the_last(heard, stamp)
            return megabytes(process), ready


def in_turns(trial, pick=statistics.median):
    """Fusion's figures, and then the peer's."""
    rounds = [(*trial(True), *trial(False)) for _ in range(ROUNDS)]
    return [pick(column) for column in zip(*rounds, strict=True)]


def throughput_rows():
    rate, cpu, peer_rate, peer_cpu = in_turns(throughput)
    yield Row(
        "QoS 1 messages a second, journalled, over 100 estimates",
        f"{rate:,.0f} ({cpu * 1e6:.0f} µs of processor each)",
        f"a subscriber of aiomqtt {version('aiomqtt')} that does nothing: {peer_rate:,.0f} ({peer_cpu * 1e6:.0f} µs)",
        f"{rate / peer_rate:.2f} times as many",
        "at least half",
        rate >= peer_rate / 2,
    )


def latency_rows():
    median, slow, peer_median, peer_slow = (seconds * 1e3 for seconds in in_turns(latency, min))
    is_busy = peer_slow > BUSY
    yield Row(
        f"Reading to estimate, 99th percentile, at {PACE} messages a second",
        f"{slow:.1f} ms (median {median:.1f} ms)",
        f"a relay of aiomqtt {version('aiomqtt')}: {peer_slow:.1f} ms ({peer_median:.1f} ms)",
        f"{abs(slow - peer_slow):.1f} ms {'more' if slow >= peer_slow else 'less'}"
        + is_busy * ", but the machine was too busy to tell",
        "at most 5 ms more",
        slow <= peer_slow + 5 and not is_busy,
    )


def footprint_rows():
    size, ready, peer_size, peer_ready = in_turns(footprint)
    yield Row(
        "Resident memory of a daemon with 10 estimates",
        f"{size:.0f} MB",
        f"Python after `import filterpy.kalman`, {version('filterpy')}: {peer_size:.0f} MB",
        f"{size / peer_size:.2f} times",
        "at most 0.75 times",
        size <= 0.75 * peer_size,
    )
    yield Row(
        "Its start, until it has subscribed",
        f"{ready:.2f} s",
        f"that import: {peer_ready:.2f} s",
        f"{ready / peer_ready:.2f} times as long",
        "sooner",
        ready < peer_ready,
    )


def measure() -> list[Row]:
    return [*throughput_rows(), *latency_rows(), *footprint_rows()]


if __name__ == "__main__":
    for row in measure():
        print(row)
