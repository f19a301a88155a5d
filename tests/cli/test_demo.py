import json
import re
import signal

import aiomqtt

from fusion.simulation.scenario import load_scenario
from fusion.simulation.scoring import score
from fusion.simulation.world import OFFLINE_START, simulate
from support import PATIENCE, eventually


def test_within_its_first_minute_a_sensor_fails_is_named_and_is_forgiven():
    scenario = load_scenario("demo")
    events = [event for event in score(simulate(scenario, scenario.seed)).events if event.sensor]
    assert [(event.sensor, event.status) for event in events[:2]] == [("north", "offset"), ("north", "ok")]
    assert events[1].time - OFFLINE_START < 50


async def test_the_demo_publishes_over_its_own_broker_and_stops_cleanly(processes):
    demo = processes.fusion("demo", "--duration", PATIENCE)
    port = eventually(lambda: re.search(r"mosquitto_sub -h 127.0.0.1 -p (\d+)", demo.output()))[1]
    async with aiomqtt.Client("127.0.0.1", int(port)) as client:
        await client.subscribe("fusion/estimates/air")
        record = json.loads((await anext(client.messages)).payload)
    assert 18 < record["value"] < 24
    demo.send_signal(signal.SIGINT)
    assert demo.wait(PATIENCE) == 0
    assert "value ± sd" in demo.output()
    assert "Traceback" not in demo.output()
