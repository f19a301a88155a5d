"""A broker may send a message once for each of a client's filters that it matches. This tells the copies."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence
from typing import Final

import aiomqtt

from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.topics import TopicIndex, index_of
from fusion_adapters.connection import Published, connect

# A copy follows at once, or after the one write to the disk that its original's acknowledgement waits for.
COPY_TIME: Final = 2.0


async def sends_copies(settings: MqttConfig, topic: str) -> bool:
    """Tries it, on a topic that nobody else uses."""
    topic, heard = f"{topic}/{secrets.token_hex(4)}", 0
    async with connect(settings) as client:
        # The access list may let nothing through, and some brokers then hang up.
        with contextlib.suppress(TimeoutError, aiomqtt.MqttError):
            await client.subscribe([(f"{topic}/+/b", 0), (f"{topic}/a/+", 0)])
            await client.publish(f"{topic}/a/b", "both")
            await client.publish(f"{topic}/a/end", "end")
            async with asyncio.timeout(COPY_TIME):
                while (await anext(client.messages)).payload != b"end":
                    heard += 1
    return heard > 1


class Copies:
    """Of one connection. A copy is the same as the message before it, and came through another subscription.

    MQTT 5 labels a message with its subscriptions, even with one that an earlier configuration left in the session.
    Without labels, a broker that sends copies sends one for each filter.
    """

    def __init__(self) -> None:
        self._filters: TopicIndex[str] | None = None
        self._last: Published | None = None
        self._labels: set[int] = set()  # those that the last message has come with
        self._count, self._heard = 0, 0.0

    def expect(self, filters: Sequence[str]) -> None:
        """For a broker that gives no labels and is known to send copies."""
        self._filters = index_of(filters)

    def is_copy(self, message: Published) -> bool:
        if message.retain:  # it is sent for each new subscription, and used only if it has a time that tells a repeat
            return False
        last, self._last = self._last, message
        heard, self._heard = self._heard, time.monotonic()
        labels = getattr(message.properties, "SubscriptionIdentifier", (0,))
        if (
            last is not None
            and last.payload == message.payload
            and last.topic == message.topic
            and self._heard - heard < COPY_TIME
            and (
                self._labels.isdisjoint(labels)
                if self._filters is None
                else self._count < len(self._filters.matching(message.topic.decode()))
            )
        ):
            self._labels.update(labels)
            self._count += 1
            return True
        self._labels, self._count = set(labels), 1
        return False
