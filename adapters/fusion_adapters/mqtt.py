"""MQTT in and out. The daemon runs each again after a failure, which reconnects and resubscribes."""

import asyncio
import contextlib
import math
import secrets
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Final

import aiomqtt
from paho.mqtt.client import MQTT_ERR_SUCCESS, MQTTMessageInfo

from fusion.engine.record import FORGOTTEN, Event, Record
from fusion.runtime.adapters import Message, Outbox, Unhurried
from fusion.runtime.config import Config
from fusion.runtime.config.inputs import is_local
from fusion.runtime.errors import printable
from fusion.runtime.journal.inputs import COMMANDS
from fusion.runtime.journal.links import MOST_UNACKNOWLEDGED
from fusion.runtime.live.inbox import SourceInbox
from fusion.runtime.live.outbox import BACKLOG, newest_only
from fusion.runtime.live.supervision import surely_cancellable
from fusion.runtime.routing.subscriptions import subscriptions
from fusion.runtime.tally import log
from fusion.runtime.topics import with_overlap
from fusion_adapters.backlog import Backlog, measure_window
from fusion_adapters.connection import Connection, Limits, Published, connect, tls_context
from fusion_adapters.copies import Copies, sends_copies
from fusion_adapters.echoes import Echoes

# How long a clean stop waits for the broker.
FAREWELL_TIMEOUT: Final = 2.0
# Read at a stretch before the engine, the sinks and the journal get their turn.
READ_MESSAGES: Final = 500
READ_BYTES: Final = 2**20
# From this many messages in a second, a write to the disk for each is much of the work.
BUSY: Final = 30
# Sent at a stretch. At a start every estimate has one, and the subscriptions must not wait for them all.
SENT_RECORDS: Final = 25
# Most sensors have spoken by then.
SILENCE_TIME: Final = 30.0
# The topics that `[sources.simulated]` feeds.
_SIMULATED: Final = "sim/"


def command_topic(config: Config, name: str) -> str:
    return f"{config.mqtt.prefix}/{name}"


def answer_topic(command_topic: str) -> str:
    return f"{command_topic}/result"


class MqttSource:
    """Acknowledges a message only when the daemon says so. It also carries commands and their answers."""

    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self.is_connected = False
        self._settings = config.mqtt
        self._commands = {command_topic(config, name): name for name in COMMANDS}
        self._changed, self._arrival = asyncio.Event(), asyncio.Event()
        self._arrived: deque[Published] = deque()
        self._marker_topic = f"{config.mqtt.prefix}/marker/{config.mqtt.client_id or secrets.token_hex(8)}"
        self._backlog = Backlog(self._marker_topic, self._arrived)
        self._copies = Copies()
        self._sends_copies: bool | None = None  # whether the broker does, once that has been tried
        self._has_heard = False
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        wanted = subscriptions(config)
        self._topics = [topic for topic in wanted.topics if not is_local(topic)]
        is_simulated = any(table.get("type", name) == "simulated" for name, table in config.sources.items())
        self._awaited = [topic for topic in self._topics if not (is_simulated and topic.startswith(_SIMULATED))]
        self._overlapping = set(with_overlap(list({*self._topics, *self._commands})))
        self._shared = wanted.shared
        self._is_journalled = config.state.journal and config.state.folder is not None
        self._delays = self._is_journalled and config.state.write_delay > 0
        self._changed.set()

    async def run(self, inbox: SourceInbox) -> None:
        self._arrived.clear()
        self._backlog = Backlog(self._marker_topic, self._arrived)
        self._copies, self._sends_copies = Copies(), None
        try:
            if self._settings.version != "5":
                await self._prepare_for_copies()  # before a backlog arrives
            async with connect(self._settings, receive=self._receive) as client, asyncio.TaskGroup() as tasks:
                self.is_connected = True
                inbox.doubted = doubted = asyncio.Event()
                inbox.link("catching up" if client.resumed else "up")
                tasks.create_task(surely_cancellable(self._backlog.watch(client, inbox, doubted)))
                tasks.create_task(self._deliver(client, inbox))
                tasks.create_task(surely_cancellable(self._subscribe(client, inbox)))
                tasks.create_task(self._warn_of_silence())
                tasks.create_task(surely_cancellable(self._measure_window_once_busy()))
                await client.until_lost()
        except ConnectionError as error:
            # Silence is noticed only after two keepalives, so the outage may be that much older.
            inbox.link("down", ago=2 * self._settings.keepalive if "does not answer" in str(error) else 0.0)
            raise
        finally:
            self.is_connected, inbox.doubted = False, None

    async def _prepare_for_copies(self) -> None:
        if self._overlapping and self._sends_copies is None:
            self._sends_copies = await sends_copies(self._settings, self._marker_topic)
        if self._sends_copies:
            self._copies.expect(list({*self._topics, *self._commands}))

    async def _warn_of_silence(self) -> None:
        await asyncio.sleep(SILENCE_TIME)
        if self._awaited and not self._has_heard:
            log.warning(
                "nothing heard from the broker in %g s on %s%s; check the topics, and the broker's access list, "
                "since a broker may grant a subscription and then withhold its messages",
                SILENCE_TIME,
                self._awaited[0],
                " or any other topic" if len(self._awaited) > 1 else "",
            )

    def _receive(self, message: Published) -> None:
        self._arrived.append(message)
        self._backlog.received += message.qos > 0
        self._arrival.set()

    def _acknowledge(self, client: Connection, packet: int) -> None:
        if client.paho.socket() is not None:  # a packet's number means nothing to a later connection
            client.acknowledge(packet)
            self._backlog.acknowledged += 1

    async def _deliver(self, client: Connection, inbox: SourceInbox) -> None:
        arrived = self._arrived
        while True:
            await self._arrival.wait()
            self._arrival.clear()
            # The library reads one packet for each turn of the event loop, which would make every batch a single one.
            count = size = 0
            while arrived:
                packet = arrived.popleft()
                bind = Unhurried if self._backlog.has_room() else partial
                acknowledge = bind(self._acknowledge, client, packet.mid) if packet.qos else None
                topic, payload = packet.topic.decode(), bytes(packet.payload)
                message = Message(topic, payload, time.time(), packet.retain, packet.mid, packet.dup)
                if self._copies.is_copy(packet):
                    pass
                elif topic in self._commands:
                    if (answer := inbox.dispatch(self._commands[topic], message)) is not None:
                        client.paho.publish(answer_topic(topic), answer)
                elif topic.startswith(self._marker_topic):
                    self._backlog.note_marker(payload)
                elif not is_local(topic):
                    self._has_heard = True
                    await inbox.put(message, acknowledge)
                    acknowledge = None
                if acknowledge is not None:
                    inbox.acknowledge_in_turn(acknowledge)
                count, size = count + 1, size + len(packet.payload)
                if not arrived and count < READ_MESSAGES and size < READ_BYTES:
                    client.read_more()

    async def _subscribe(self, client: Connection, inbox: SourceInbox) -> None:
        subscribed: list[str] = []
        while True:
            self._changed.clear()
            topics = self._topics
            if not client.has_labels:
                await self._prepare_for_copies()
            # A filter that overlaps another is subscribed to by itself, to get a label of its own.
            apart = self._overlapping.intersection(topics) if client.has_labels else set()
            refused = await client.subscribe_to(sorted({*topics} - {*subscribed} - apart), 1)
            for topic in sorted(apart):
                refused += await client.subscribe_to([topic], 1)
            refused += await client.subscribe_to(list(self._commands), 0)  # so that they are neither kept nor repeated
            for topic in refused:
                log.warning("the broker refused the subscription to %s; check its access list", topic)
            # An earlier release joined the groups of shared filters.
            await client.unsubscribe_from(sorted({*subscribed, *inbox.retired_topics, *self._shared} - {*topics}))
            inbox.retired_topics.clear()
            if client.resumed and not subscribed:
                await self._backlog.catch_up(client, inbox)
            if self._delays:
                await self._measure_window()
            if topics != subscribed:
                log.info("listening to %d topics on %s:%d", len(topics), *self._settings.address())
            subscribed = topics
            await self._changed.wait()

    async def _measure_window_once_busy(self) -> None:
        """Messages that come close together can then share a write, even with no `write_delay`."""
        before = 0
        while not (self._is_journalled and self._backlog.received - before >= BUSY):
            before = self._backlog.received
            await asyncio.sleep(1)
        await self._measure_window()

    async def _measure_window(self) -> None:
        if not self._backlog.window:
            self._backlog.window = await measure_window(self._settings, self._marker_topic)
        if self._delays and not self._backlog.window:
            log.warning(
                "each message is written by itself, despite `write_delay`, since the broker's limit on unacknowledged "
                "ones could not be found; its access list must allow reading and writing under %s",
                self._marker_topic,
            )


def _warn_of_limits(limits: Limits) -> None:
    if limits.qos == 0:
        log.warning("the broker allows only QoS 0 (`max_qos`), so readings and events can be lost")
    if not limits.retain:
        log.warning("the broker retains nothing (`retain_available`), so a new subscriber waits for the next record")


class MqttSink:
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._config = config
        self._latest: dict[str, Record] = {}
        self._events: deque[Event] = deque(maxlen=BACKLOG)  # still to be sent
        self._sent: deque[tuple[Event, MQTTMessageInfo]] = deque()  # until the broker has acknowledged them
        self._gone: set[str] = set()  # estimates whose retained record is still to be deleted
        self._echoes: Echoes | None = None
        self._unsent: dict[str, str] = {}  # why an estimate's record could not be sent
        self._has_shortened = False

    def problem(self) -> str | None:
        if self._unsent:
            return "the record of {} {}".format(*min(self._unsent.items()))
        return None if self._echoes is None else self._echoes.problem()

    def recall(self, records: Iterable[Record]) -> None:
        self._latest = {record.estimate: record for record in records}

    def reconfigure(self, config: Config) -> None:
        """Spares the connection at a reload. The `forgotten` event tells of an estimate that was removed."""
        self._config = config

    async def run(self, outbox: Outbox) -> None:
        status = self._config.status_topic()
        async with connect(self._config.mqtt, aiomqtt.Will(status, "offline", qos=1, retain=True)) as client:
            try:
                self._echoes = Echoes(client, status)
                _warn_of_limits(client.limits)
                await client.publish(status, "online", qos=1, retain=True)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(surely_cancellable(self._forward(client, outbox)))
                    tasks.create_task(surely_cancellable(self._echoes.run()))
                    await client.until_lost()
            except asyncio.CancelledError:
                # A clean disconnection does not send the last will.
                with contextlib.suppress(aiomqtt.MqttError):
                    await client.publish(status, "offline", qos=1, retain=True, timeout=FAREWELL_TIMEOUT)
                raise
            finally:
                self._echoes = None
                self._drop_acknowledged()
                self._events = deque([*(event for event, _ in self._sent), *self._events], BACKLOG)
                self._sent.clear()

    def _drop_acknowledged(self) -> None:
        while self._sent and (receipt := self._sent[0][1]).rc == MQTT_ERR_SUCCESS and receipt.is_published():
            self._sent.popleft()

    async def _send_events(self, client: Connection) -> None:
        """Waits for the broker only when it is far behind, since a round trip for each would hold up the records."""
        topic = f"{self._config.mqtt.prefix}/events"
        self._drop_acknowledged()
        while self._events:
            event = self._events[0]
            if len(self._sent) < MOST_UNACKNOWLEDGED:
                self._sent.append((event, client.paho.publish(topic, event.to_json(), qos=1)))
            else:
                await client.publish(topic, event.to_json(), qos=1, timeout=math.inf)
                self._sent.clear()
            self._events.popleft()

    def _delete_gone(self, client: Connection) -> None:
        while self._gone:
            name = self._gone.pop()
            self._unsent.pop(name, None)
            client.paho.publish(*self._noted(self._config.topic_of(name), ""), retain=True)

    def _noted(self, topic: str, payload: str) -> tuple[str, str]:
        if self._echoes is not None:
            self._echoes.expect(topic, payload)
        return topic, payload

    def _message(self, client: Connection, record: Record) -> tuple[str, str]:
        """Where a record cannot be sent, the older one is deleted."""
        name, topic = record.estimate, self._config.topic_of(record.estimate)
        was_unsent = self._unsent.pop(name, None)
        try:
            payload = self._fitted(client, topic, record)
        except (TypeError, ValueError) as error:  # a kind can put anything in a record's details
            payload, self._unsent[name] = "", f"cannot be written as JSON ({error})"
            if not was_unsent:
                log.warning("%s", printable(f"the record of {name} {self._unsent[name]}"))
        return self._noted(topic, payload)

    def _fitted(self, client: Connection, topic: str, record: Record) -> str:
        """A record that is too large goes without its sensors, or else not at all."""
        payload = record.to_json()
        if not client.fits(topic, payload):
            if not self._has_shortened:
                log.warning(
                    "the record of %s, at %d bytes, is over the broker's `max_packet_size` of %d; "
                    "such records go without their `sensors`, or not at all",
                    *(record.estimate, len(payload.encode()), client.limits.packet),
                )
            self._has_shortened, payload = True, replace(record, sensors={}).to_json()
            if not client.fits(topic, payload):
                self._unsent[record.estimate] = "is over the broker's `max_packet_size`; raise that"
                return ""
        return payload

    async def _forward(self, client: Connection, outbox: Outbox) -> None:
        # A restarted broker may have lost its retained records.
        records = dict(self._latest)
        while True:
            self._delete_gone(client)
            # Waiting for them to leave bounds the library's queue, and lets newer records replace older ones.
            waiting = list(records.values())
            for start in range(0, len(waiting), SENT_RECORDS):
                if start:
                    await asyncio.sleep(0)
                await client.send_retained([self._message(client, r) for r in waiting[start : start + SENT_RECORDS]])
            if self._events:
                await self._send_events(client)
            records = {}
            for item in newest_only(await outbox.take()):
                if isinstance(item, Record):
                    records[item.estimate] = self._latest[item.estimate] = item
                    continue
                self._events.append(item)
                if item.status == FORGOTTEN:
                    self._gone.add(item.estimate)
                    records.pop(item.estimate, None)
                    self._latest.pop(item.estimate, None)


def check_secrets(config: Config) -> None:
    """Raises `InputError` at the start for a password or certificate that cannot be read."""
    config.mqtt.password()
    tls_context(config.mqtt)
    if not config.mqtt.verify:
        log.warning("mqtt.verify is off: anyone on the path can pose as the broker")
