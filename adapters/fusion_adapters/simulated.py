"""Plays a scenario in real time: straight into the daemon, or as MQTT publishers."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fusion.runtime.adapters import Inbox, Message
from fusion.runtime.config import Config
from fusion.runtime.config.fields import Section
from fusion.runtime.config.loading import validate
from fusion.runtime.config.mqtt import MqttConfig
from fusion.simulation.scenario import Scenario, load_scenario
from fusion.simulation.world import simulate
from fusion_adapters.connection import connect


async def play(scenario: Scenario, seed: int, repeat: bool) -> AsyncIterator[Message]:
    """Each message at the moment that it arrives."""
    start = time.time()
    while True:
        for message in simulate(scenario, seed, start).messages():
            await asyncio.sleep(message.received - time.time())
            yield message
        if not repeat:
            return
        start, seed = start + scenario.duration, seed + 1


async def publish(scenario: Scenario, seed: int, broker: MqttConfig, repeat: bool = False) -> None:
    async with connect(broker) as client:
        async for message in play(scenario, seed, repeat):
            await client.publish(message.topic, message.payload, qos=1)


class _Options(Section):
    scenario: str
    seed: int | None = None
    repeat: bool = False


class SimulatedSource:
    """Delivers the sensor NAME on the topic `sim/NAME`."""

    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._options = validate(_Options, options)
        self._scenario = load_scenario(self._options.scenario)

    async def run(self, inbox: Inbox) -> None:
        seed = self._scenario.seed if self._options.seed is None else self._options.seed
        async for message in play(self._scenario, seed, self._options.repeat):
            await inbox.put(message)
