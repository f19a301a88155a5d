"""Keeps Home Assistant told. Discovery is retained and states are not, so that an old value never looks new."""

import asyncio
import json
import time
from collections.abc import Mapping
from typing import Any, Final

import aiomqtt

from fusion.engine.record import FORGOTTEN, Record
from fusion.runtime.adapters import Outbox
from fusion.runtime.config import Config
from fusion.runtime.config.fields import PositiveDuration, Section, TopicName
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError, suggestion
from fusion.runtime.live.supervision import surely_cancellable
from fusion_adapters.connection import connect
from fusion_adapters.homeassistant.entities import EXPIRY, Device

# Every state is sent again this often, so that two can be lost before its entities expire.
REFRESH: Final = EXPIRY / 3
# Home Assistant subscribes to a state only some time after it hears the discovery message.
SUBSCRIBING: Final = 2.0


class _Options(Section):
    discovery_prefix: TopicName = "homeassistant"
    interval: PositiveDuration = 1.0
    classes: Mapping[str, str] = {}


class HomeAssistantSink:
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._options, self._config = validate(_Options, options), config
        for name in self._options.classes.keys() - config.estimates.keys():
            raise InputError(f"classes: there is no estimate {name!r}; {suggestion(name, config.estimates)}")
        self._devices: dict[str, Device] = {}
        self._latest: dict[str, Record] = {}
        self._unannounced: set[str] = set()
        self._changed: set[str] = set()
        self._forgotten: dict[str, Device] = {}
        for name, estimate in config.own_estimates().items():
            if not estimate.placeholders():
                self._add(name)

    def _add(self, name: str) -> None:
        estimates = self._config.estimates
        classes = (c for key, c in self._options.classes.items() if estimates[key] is self._config.estimate_of(name))
        self._devices[name] = Device(name, self._config, next(classes, None))
        self._unannounced.add(name)
        self._forgotten.pop(name, None)

    async def run(self, outbox: Outbox) -> None:
        async with connect(self._config.mqtt) as client, asyncio.TaskGroup() as tasks:
            await client.subscribe(f"{self._options.discovery_prefix}/status")
            self._unannounced = set(self._devices)
            tasks.create_task(self._collect(outbox))
            tasks.create_task(surely_cancellable(self._publish(client)))
            async for message in client.messages:
                if message.payload == b"online":
                    self._unannounced = set(self._devices)

    async def _collect(self, outbox: Outbox) -> None:
        while True:
            for item in await outbox.take():
                name = item.estimate
                if isinstance(item, Record):
                    if name not in self._devices:
                        self._add(name)
                    self._latest[name] = item
                    self._changed.add(name)
                elif item.status == FORGOTTEN and name in self._devices:
                    self._forgotten[name] = self._devices.pop(name)
                    self._latest.pop(name, None)

    async def _publish(self, client: aiomqtt.Client) -> None:
        refresh_at = time.monotonic() + REFRESH
        while True:
            while self._forgotten:
                await self._announce(client, self._forgotten.popitem()[1], "")
            while self._unannounced:
                if (device := self._devices.get(self._unannounced.pop())) is not None:
                    await self._announce(client, device, json.dumps(device.discovery(), ensure_ascii=False))
                    self._changed.add(device.name)
                    refresh_at = min(refresh_at, time.monotonic() + SUBSCRIBING)
            if time.monotonic() >= refresh_at:
                self._changed.update(self._devices)
                refresh_at = time.monotonic() + REFRESH
            changed, self._changed = self._changed, set()
            for name in changed:
                if (device := self._devices.get(name)) is not None:
                    await client.publish(device.state_topic, json.dumps(device.state(self._latest.get(name))))
            await asyncio.sleep(self._options.interval)

    async def _announce(self, client: aiomqtt.Client, device: Device, payload: str) -> None:
        await client.publish(f"{self._options.discovery_prefix}/device/{device.id}/config", payload, qos=1, retain=True)
