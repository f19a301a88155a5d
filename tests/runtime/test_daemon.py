import asyncio
import json
import signal
import time

from fusion import Record
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.live.daemon import Daemon
from support import PATIENCE, eventually

CONFIG = """
[mqtt]
url = "{url}"
[estimates.air]
unit = "°C"
learn = false
process_noise = 0
[estimates.air.sensors]
north = {{ topic = "gh/north", noise = 1, timeout = "1h" }}
shed = {{ topic = "gh/shed", field = "DS.T", unit = "°F", noise = 1.8, timeout = "1h" }}
"""


def estimate_is(broker, value):
    return eventually(
        lambda: abs(json.loads(broker.read("fusion/estimates/air") or "{}").get("value", 0) - value) < 1e-9
    )


def test_readings_in_estimates_out_across_a_broker_restart(mosquitto, processes, tmp_path):
    (tmp_path / "fusion.toml").write_text(CONFIG.format(url=mosquitto.url), encoding="utf-8")
    daemon = processes.fusion("run", tmp_path / "fusion.toml", cwd=tmp_path)
    eventually(lambda: "listening" in daemon.output())
    mosquitto.publish("gh/north", "{broken")
    mosquitto.publish("gh/north", 22)
    mosquitto.publish("gh/shed", '{"DS": {"T": 68}}')
    assert estimate_is(mosquitto, 21)
    assert "gh/north: malformed" in daemon.output()

    mosquitto.stop()
    mosquitto.start()
    assert estimate_is(mosquitto, 21)
    eventually(lambda: daemon.output().count("listening") == 2)
    mosquitto.publish("gh/north", '{"value": 26, "trust": 0.5}')
    assert estimate_is(mosquitto, 22)
    assert mosquitto.read("fusion/status") == "online"

    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(PATIENCE) == 0
    assert mosquitto.read("fusion/status") == "offline"
    assert "Traceback" not in daemon.output()


def test_the_last_will_says_offline_after_a_kill(mosquitto, processes, tmp_path):
    (tmp_path / "fusion.toml").write_text(CONFIG.format(url=mosquitto.url), encoding="utf-8")
    daemon = processes.fusion("run", tmp_path / "fusion.toml", cwd=tmp_path)
    eventually(lambda: mosquitto.read("fusion/status") == "online")
    daemon.kill()
    assert eventually(lambda: mosquitto.read("fusion/status") == "offline")


class Broken:
    async def run(self, _):
        raise RuntimeError("out of order")


class OneReading:
    async def run(self, inbox):
        await inbox.put(Message("t", b"20", time.time()))


class Collector:
    def __init__(self):
        self.records = asyncio.Queue()

    async def run(self, outbox):
        while True:
            for item in await outbox.take():
                if isinstance(item, Record):
                    self.records.put_nowait(item)


async def test_a_failing_adapter_stops_no_other_and_timeouts_need_no_input(caplog):
    config = Config.model_validate({"estimates": {"x": {"sensors": {"s": {"topic": "t", "timeout": 0.3}}}}})
    collector = Collector()
    daemon = Daemon(config, {"mqtt": Broken(), "one": OneReading()}, {"mqtt": Broken(), "collector": collector})
    task = asyncio.create_task(daemon.run())
    async with asyncio.timeout(PATIENCE):
        first, second = await collector.records.get(), await collector.records.get()
    task.cancel()
    await asyncio.wait([task])
    assert (first.value, second.value, second.status) == (20, None, "stale")
    assert "source mqtt: out of order" in caplog.text
