"""MQTT in and out. The daemon runs each again after a failure, which reconnects and resubscribes."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, Final

import aiomqtt

from fusion.engine.record import Event, Record
from fusion.runtime.adapters import Inbox, Message, Outbox
from fusion.runtime.config import Config
from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.outbox import newest_only
from fusion.runtime.routing import Router
from fusion.runtime.supervision import surely_cancellable
from fusion.runtime.tally import Tally

log = logging.getLogger("fusion")

# A dead link is noticed, and the last will sent, within one and a half of these.
KEEPALIVE: Final = 15
# How long a clean stop waits for the broker.
FAREWELL_TIMEOUT: Final = 2.0


@contextlib.asynccontextmanager
async def connect(settings: MqttConfig, will: aiomqtt.Will | None = None) -> AsyncIterator[aiomqtt.Client]:
    host, port = settings.address()
    # With Nagle's algorithm a QoS 1 round trip takes 83 ms; without it, 2 ms.
    no_delay = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        async with aiomqtt.Client(host, port, will=will, keepalive=KEEPALIVE, socket_options=[no_delay]) as client:
            yield client
    except* aiomqtt.MqttError as errors:
        raise ConnectionError(f"broker {host}:{port}: {errors.exceptions[0]}") from None


class MqttSource:
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._settings = config.mqtt
        self._topics = list(Router(config, Tally()).by_topic)

    async def run(self, inbox: Inbox) -> None:
        if not self._topics:
            return
        async with connect(self._settings) as client:
            await client.subscribe([(topic, 1) for topic in self._topics])
            log.info("listening to %d topics on %s:%d", len(self._topics), *self._settings.address())
            async for message in client.messages:
                await inbox.put(Message(message.topic.value, message.payload, time.time(), message.retain))


class MqttSink:
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._settings = config.mqtt
        self._status_topic = f"{config.mqtt.prefix}/status"
        self._latest: dict[str, Record] = {}

    async def run(self, outbox: Outbox) -> None:
        async with connect(self._settings, aiomqtt.Will(self._status_topic, "offline", qos=1, retain=True)) as client:
            try:
                await client.publish(self._status_topic, "online", qos=1, retain=True)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(surely_cancellable(self._forward(client, outbox)))
                    # Nothing is subscribed: this only raises as soon as the link drops.
                    await anext(client.messages)
            except asyncio.CancelledError:
                # A clean disconnection does not send the last will.
                with contextlib.suppress(aiomqtt.MqttError):
                    await client.publish(self._status_topic, "offline", qos=1, retain=True, timeout=FAREWELL_TIMEOUT)
                raise

    async def _forward(self, client: aiomqtt.Client, outbox: Outbox) -> None:
        # A restarted broker may have lost its retained records.
        items: list[Record | Event] = list(self._latest.values())
        while True:
            for item in items:
                if isinstance(item, Event):
                    await client.publish(f"{self._settings.prefix}/events", item.to_json(), qos=1)
                else:
                    topic = f"{self._settings.prefix}/estimates/{item.estimate}"
                    await client.publish(topic, item.to_json(), retain=True)
            items = newest_only(await outbox.take())
            self._latest.update((item.estimate, item) for item in items if isinstance(item, Record))
