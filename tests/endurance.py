"""Trials of a real daemon against a real Mosquitto. Tests run them briefly, and benchmarks/endurance.py at length."""

import itertools
import json
import math
import random
import resource
import signal
import socket
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, Jump, LinkChange, Tick
from fusion.runtime.journal.recorder import Recorder
from fusion.runtime.tally import Tally
from support import PATIENCE, Mosquitto, eventually, fusion, unused_port

UNLIMITED = "allow_anonymous true\nmax_queued_messages 0"
# `mean` is the plain average of all readings, and its sd is 1/√n: it shows any that is lost or counted twice.
ESTIMATES = """
[estimates.mean]
learn = false
process_noise = 0
[estimates.mean.sensors]
a = { topic = "s/a", noise = 1, timeout = "1h" }
b = { topic = "s/b", noise = 1, timeout = "1h" }
c = { topic = "s/c", noise = 1, timeout = "1h" }
[estimates.learned.sensors]
a = { topic = "s/a", timeout = "1h" }
b = { topic = "s/b", timeout = "1h" }
c = { topic = "s/c", timeout = "1h" }
"""


class Site:
    """A broker, a client that publishes and listens, and a daemon's configuration and state folder."""

    def __init__(self, folder, processes, broker=None, mqtt="", estimates=ESTIMATES):
        self.processes, self.state, self.file = processes, folder / "state", folder / "fusion.toml"
        self.broker = broker or Mosquitto(folder, processes, UNLIMITED)
        self.port, self.records, self.client = unused_port(), {}, None
        self.head = f'[health]\nport = {self.port}\n[mqtt]\nurl = "{self.broker.url}"\n{mqtt}\n'
        self.configure(estimates)

    def configure(self, estimates):
        self.file.write_text(self.head + estimates, encoding="utf-8")

    def open(self):
        self.broker.start()
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        client.reconnect_delay_set(0.1, 0.1)
        client.on_connect = lambda *_: client.subscribe("fusion/estimates/#")
        client.on_message = lambda _client, _data, message: self.records.update(
            {message.topic.split("/", 2)[2]: json.loads(message.payload or "{}")}
        )
        client.connect("127.0.0.1", self.broker.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        eventually(client.is_connected)
        return self

    def close(self):
        if self.client is not None:
            self.client.disconnect()
            self.client.loop_stop()

    def start(self, *options, wait=True, **popen):
        self.daemon = self.processes.fusion("run", self.file, "--state", self.state, *options, **popen)
        if wait:
            self.says("listening")
        return self.daemon

    def says(self, words, times=1):
        def said():
            ended = self.daemon.poll() is not None
            found = self.daemon.output().count(words) >= times
            assert found or not ended, self.daemon.output()
            return found

        eventually(said, f"the log line {words!r}")

    def stop(self):
        self.daemon.send_signal(signal.SIGTERM)
        assert self.daemon.wait(PATIENCE) == 0
        assert "Traceback" not in self.daemon.output()

    def send(self, sensor, value, timed=False):
        payload = json.dumps({"value": value, "time": time.time()}) if timed else value
        return self.client.publish(f"s/{sensor}", payload, qos=1)

    def count(self):
        sd = self.records.get("mean", {}).get("sd")
        return round(sd**-2) if sd else 0

    def has_counted(self, count):
        eventually(lambda: self.count() >= count, f"a count of {count}")
        assert self.count() == count

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            answer = opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read().decode()

    def metric(self, name):
        lines = self.get("/metrics")[1].splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(name + " ")), 0)

    def replayed(self):
        """The last record of each estimate in a replay of the journal."""
        result = fusion("replay", self.state, "-c", self.file)
        assert result.returncode == 0, result.stderr
        return {record["estimate"]: record for record in map(json.loads, result.stdout.splitlines())}


def resident_megabytes(process="self"):
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def kills(site, times, rate=200):
    """Kills the daemon at random moments: mostly at work, but also while it starts and while it catches up."""
    chance, values, done = random.Random(1), [], threading.Event()

    def publish():
        readings = random.Random(2)
        while not done.wait(1 / rate):
            values.append(readings.gauss(20, 1))
            site.send(readings.choice("abc"), values[-1], timed=True)

    site.start()
    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        for stage in itertools.islice(itertools.cycle(["listening", "/state", "listening", "", "listening"]), times):
            site.says(stage)
            time.sleep(chance.uniform(0, 0.6))
            site.daemon.kill()
            site.daemon.wait()
            site.start(wait=False)
    finally:
        done.set()
        publisher.join()
    site.says("listening")
    values.append(20.0)
    site.send("a", values[-1], timed=True)
    site.has_counted(len(values))
    site.stop()
    assert abs(site.records["mean"]["value"] - math.fsum(values) / len(values)) < 1e-9
    replayed = site.replayed()
    eventually(lambda: site.records == replayed, "the live records' equality with the replayed ones")
    summary = fusion("replay", site.state, "-o", site.state.parent / "all.jsonl").stderr.strip()
    return {"kills": times, "sent": len(values), "counted": site.count(), "journal": summary}


def garbage(site, count):
    chance = random.Random(3)

    def payload(number):
        if number % 500 == 0:
            return b"9" * 1_000_000
        kinds = [b"[" * 3_000, b'{"a":' * 600, b'{"value": 1', b"\x1b[2J\xff", b"9" * 5_000, b'{"value": {}}', b"1e999"]
        return chance.choice([*kinds, b"\x00" + chance.randbytes(40)])

    site.start()
    memory, step = [], min(count // 10, 1_000)
    for sent in range(step, count + 1, step):
        for number in range(sent - step, sent):
            site.client.publish("s/a", payload(number), qos=1)
        eventually(lambda sent=sent: site.metric("fusion_messages_total") >= sent)
        memory.append(resident_megabytes(site.daemon.pid))
    site.send("a", 21.5)
    site.has_counted(1)
    assert site.records["mean"]["value"] == 21.5
    assert site.metric('fusion_skipped_total{cause="too large"}') == math.ceil(count / 500)
    site.stop()
    log = site.daemon.output()
    early, last = memory[len(memory) // 3], memory[-1]
    assert last - early < 5
    assert len(log.splitlines()) < 60 and "\x1b" not in log
    return {"payloads": count, "MB after a third": early, "MB at the end": last, "log lines": len(log.splitlines())}


def failing_disk(site, fail, mend):
    site.start()
    site.send("a", 20, timed=True)
    site.has_counted(1)
    fail()
    for _ in range(100):  # five times what Mosquitto sends without acknowledgements
        site.send("a", 20, timed=True)
    site.says("NOT RECORDING")
    site.has_counted(101)
    assert site.get("/health")[0] == 503 and site.metric("fusion_recording") == 0
    mend()
    site.says("recording again")
    assert site.metric("fusion_recording") == 1
    site.daemon.kill()
    site.daemon.wait()
    complaint = next(line for line in site.daemon.output().splitlines() if "NOT RECORDING" in line)
    site.start()
    site.send("b", 20, timed=True)
    site.has_counted(102)
    site.stop()
    assert site.replayed()["mean"] == site.records["mean"]
    return {"said": complaint}


async def year(folder, period):
    """Three sensors that drift, stick and fall silent, with an outage each week and a clock jump each month."""
    sensors = {name: {"topic": name} for name in "abc"}
    config = Config.model_validate({"estimates": {"air": {"sensors": sensors}}, "state": {"max_size": "2MB"}})
    tally, chance = Tally(), random.Random(4)
    tally.quiet = True
    core = Core(config, tally)
    recorder = Recorder(folder, config.state, "year", None, core)
    recorder.snapshot(fresh=True)

    def apply(entry):
        core.apply(entry)
        recorder.record(entry)

    now, packet, days = 1.8e9, 0, []
    for day in range(365):
        if day % 30 == 29:
            jump = chance.choice([-3600.0, 3600.0])
            now += jump
            apply(Jump(jump))
        if day % 7 == 6:
            apply(LinkChange("mqtt", "down", now))
            apply(Tick(now + 7 * period))
            now += 7 * period
            apply(LinkChange("mqtt", "up", now))
        for _ in range(round(86_400 / period)):
            now += period
            truth = 20 + 5 * math.sin(2 * math.pi * now / 86_400)
            values = {name: truth + chance.gauss(0, 0.1) for name in "abc"}
            values["b"] += 0.5 * max(0, day % 20 - 15)
            values["c"] = 19.0 if day % 11 == 10 else values["c"]
            messages = []
            for name in "bc" if day % 13 == 12 else "abc":
                packet = packet % 65_535 + 1
                payload = json.dumps({"value": round(values[name], 2), "time": now - 0.5}).encode()
                messages.append(Message(name, payload, now, packet=packet))
            apply(Batch("mqtt", messages))
        if day % 5:
            continue
        recorder.snapshot()
        await recorder.commit()
        disk = sum(file.stat().st_size for file in folder.iterdir())
        days.append((resident_megabytes(), len(json.dumps(core.save())), disk))
    await recorder.close()
    assert recorder.failure is None and not tally.skipped

    def peaks(span):
        return [max(column) for column in zip(*span, strict=True)]

    early, late = peaks(days[len(days) // 4 : len(days) // 2]), peaks(days[-len(days) // 4 :])
    assert late[0] - early[0] < 2 and late[1] < 1.25 * early[1] and late[2] < 1.25 * early[2]
    names = ("MB of memory", "bytes of state", "bytes on disk")
    return {
        "readings": tally.read,
        **{f"{n}, 2nd and 4th quarter": v for n, *v in zip(names, early, late, strict=True)},
    }
