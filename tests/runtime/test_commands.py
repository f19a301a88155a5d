"""Commands and their answers, through a real broker."""

import asyncio
import json

from fusion.runtime.config import Config
from fusion.runtime.journal.inputs import Reset, decode
from fusion.runtime.journal.store import Kind, Reader
from fusion.runtime.live.daemon import Daemon
from fusion_adapters.connection import connect
from support import PATIENCE

USAGE = 'a request is JSON such as {"estimate": "air", "sensor": "north"}'


def request(sensor, id):
    return json.dumps({"estimate": "air", "sensor": sensor, "id": id})


async def test_each_request_is_answered_or_ignored_and_only_a_good_one_is_journalled(mosquitto, tmp_path, caplog):
    caplog.set_level("INFO", "fusion")
    estimates = {"air": {"sensors": {"a": {"topic": "a"}, "b": {"topic": "b"}}}}
    config = Config.model_validate({"mqtt": {"url": mosquitto.url}, "estimates": estimates})
    async with asyncio.timeout(PATIENCE), connect(config.mqtt) as client:
        await client.subscribe("fusion/reset/result")
        await client.publish("fusion/reset", request("b", "retained"), qos=1, retain=True)
        daemon = asyncio.create_task(Daemon(config, state=tmp_path / "state").run())
        while "listening" not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        # Answers keep the order of the requests, so the later ones show that the first were ignored.
        for payload in ["", request("b", "long" * 2_000), "{", "[]", '{"id": 1}', request("c", 2), request("a", 3)]:
            await client.publish("fusion/reset", payload, qos=1)
        answers = [json.loads((await anext(client.messages)).payload) for _ in range(5)]
        daemon.cancel()
        await asyncio.wait([daemon])
    assert answers == [
        {"id": None, "error": USAGE},
        {"id": None, "error": USAGE},
        {"id": "1", "error": USAGE},
        {"id": "2", "error": "there is no sensor 'c' in an estimate 'air'"},
        {"id": "3", "error": None},
    ]
    assert "air.a was reset, and is being learned afresh" in caplog.text
    inputs = [
        entry for row in Reader(tmp_path / "state").rows(1) if row.kind is Kind.INPUTS for entry in decode(row.data)
    ]
    assert [entry for entry in inputs if isinstance(entry, Reset)] == [Reset("air", "a")]
