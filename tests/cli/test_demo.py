import json
import re
import signal

import aiomqtt
import pytest

from support import PATIENCE, eventually


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_the_demo_publishes_over_its_own_broker_and_stops_cleanly(processes, stop):
    demo = processes.fusion("demo", "--duration", PATIENCE)
    port = eventually(lambda: re.search(r"mosquitto_sub -h 127.0.0.1 -p (\d+)", demo.output()))[1]
    async with aiomqtt.Client("127.0.0.1", int(port)) as client:
        await client.subscribe("fusion/estimates/air")
        record = json.loads((await anext(client.messages)).payload)
    assert 18 < record["value"] < 24
    demo.send_signal(stop)
    assert demo.wait(PATIENCE) == 0
    assert "north" in demo.output()
    assert "Traceback" not in demo.output()
