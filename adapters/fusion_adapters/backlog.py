"""Finds out whether the broker answers, and how much it still holds for the daemon. MQTT marks neither.

By the time that a broker answers a request, it has seen all earlier acknowledgements and sent what it could. A busy one
always has more, so a marker is sent through its queue too, again and again since that may be full.
"""

import asyncio
import contextlib
import math
import secrets
from collections.abc import Sized
from typing import Final

from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.live.inbox import ASKING_PERIOD, DRAINED, SourceInbox
from fusion.runtime.live.intake import steady
from fusion_adapters.connection import Connection, connect

# Where the broker is always busy and lets no marker through, an outage's backlog is declared over after this long.
LONGEST_CATCH_UP: Final = 300.0
# With none of this many back, the access list forbids them.
MOST_MARKERS: Final = round(LONGEST_CATCH_UP / ASKING_PERIOD)
# Few enough round trips to cost nothing, and enough to end a backlog before live readings are taken for part of it.
_POLL: Final = 0.02
# To share a write among more messages than this would save little more.
LARGEST_WINDOW: Final = 100
# The rest of the window takes what comes while the write is under way.
DELAYED_SHARE: Final = 0.75


async def measure_window(settings: MqttConfig, topic: str) -> int:
    """How many messages the broker lets go unacknowledged, which it does not state. 0 if it allows no trial."""
    topic, heard = f"{topic}/{secrets.token_hex(4)}", list[object]()
    with contextlib.suppress(ConnectionError):
        async with connect(settings.model_copy(update={"client_id": None}), receive=heard.append) as client:
            await client.subscribe(topic, 1)
            for _ in range(LARGEST_WINDOW - 1):
                client.paho.publish(topic, qos=1)
            await client.publish(topic, qos=1)
            count = -1
            while count < len(heard):
                count = len(heard)
                await _round_trip(client, topic)
    return min(len(heard), LARGEST_WINDOW)


async def _round_trip(client: Connection, topic: str) -> None:
    """A request that changes nothing and needs no permission. The keepalive ends the wait for a dead broker."""
    await client.unsubscribe(f"{topic}/none", timeout=math.inf)


class Backlog:
    """Of one connection. `arrived` holds what has been read from it and not yet handed on."""

    def __init__(self, marker_topic: str, arrived: Sized) -> None:
        self.received = self.acknowledged = 0  # messages at QoS 1
        self.window = 0  # how many the broker is known to send unacknowledged
        self._marker_topic, self._arrived = marker_topic, arrived
        self._markers: dict[bytes, float] = {}  # when each was sent
        self._marked = self._sent = -math.inf  # when the last marker that came back was sent, and the last of all
        self._passes_markers = False
        self._catching_up = asyncio.Lock()

    def has_room(self) -> bool:
        """Whether the broker will go on sending, though no acknowledgement comes."""
        return self.received - self.acknowledged < DELAYED_SHARE * self.window

    def note_marker(self, payload: bytes) -> None:
        sent = self._markers.get(payload)
        if sent is not None:
            self._passes_markers, self._marked = True, max(self._marked, sent)
            self._markers = {marker: time for marker, time in self._markers.items() if time > sent}

    async def watch(self, client: Connection, inbox: SourceInbox, doubted: asyncio.Event) -> None:
        """Answers the inbox's doubts. A keepalive finds a frozen broker too late to spare the sensors the blame."""
        while await doubted.wait():
            await self.catch_up(client, inbox)
            doubted.clear()

    async def catch_up(self, client: Connection, inbox: SourceInbox) -> None:
        """Returns once all that the broker had a moment ago has arrived. The inbox is told of the progress."""
        async with self._catching_up:
            started = steady()
            while True:
                asked, acknowledged = steady(), self.acknowledged
                await _round_trip(client, self._marker_topic)
                inbox.note_life()
                # Without markers, a queue cannot be told from a steady stream, and only an outage is sure to leave one.
                patience = (
                    math.inf if self._passes_markers else LONGEST_CATCH_UP if inbox.has_backlog() else ASKING_PERIOD
                )
                is_drained = self.received - acknowledged < max(DRAINED, self.window) and not self._arrived
                reached = asked if is_drained or asked - started > patience else self._marked
                inbox.reached(reached)
                if reached >= started and steady() - reached < ASKING_PERIOD:
                    return
                if asked > started + _POLL and asked - self._sent >= ASKING_PERIOD:
                    await self._send_marker(client)
                await asyncio.sleep(_POLL)

    async def _send_marker(self, client: Connection) -> None:
        if self._sent == -math.inf:
            await client.subscribe(self._marker_topic, 1, timeout=math.inf)
            self._publish(client, -math.inf, qos=0)  # this passes the queue, and so only shows that markers are allowed
        self._sent = steady()
        self._publish(client, self._sent, qos=1)

    def _publish(self, client: Connection, time: float, qos: int) -> None:
        marker = secrets.token_hex(8).encode()  # an earlier run's may still be in the queue
        if len(self._markers) < MOST_MARKERS or self._passes_markers:
            self._markers[marker] = time
            client.paho.publish(self._marker_topic, marker, qos=qos)
