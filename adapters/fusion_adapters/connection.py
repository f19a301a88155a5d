"""One connection to the broker. Only this module touches aiomqtt's and Paho's private parts, so both are capped."""

import asyncio
import contextlib
import io
import logging
import secrets
import socket
import ssl
import struct
import threading
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final, Self, TypeAlias

import aiomqtt
from paho.mqtt._packet import PublishPacket, decode_publish
from paho.mqtt.client import PUBACK, MQTTMessageInfo
from paho.mqtt.client import Client as Paho
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.errors import InputError
from fusion.runtime.journal.links import MOST_UNACKNOWLEDGED
from fusion.runtime.tally import log
from fusion_adapters.causes import explain, may_be_a_limit

Published: TypeAlias = PublishPacket

# MQTT 5 asks how long to keep messages for an absent daemon: long enough to replace its board.
SESSION_EXPIRY: Final = 30 * 86_400
# The longest wait for the broker's answer to anything.
ANSWER_TIME: Final = 10.0
# Brokers that state no limit on a packet commonly take 128 kB or more.
LARGEST_REQUEST: Final = 2**15
# The most bytes that MQTT adds to a packet's topics and payload, and to each filter in it.
PACKET_OVERHEAD: Final = 13
FILTER_OVERHEAD: Final = 3
# The range of MQTT 5's subscription identifier.
LARGEST_LABEL: Final = 2**28 - 1
# A whole TLS record, since the rest of one would wait unnoticed.
READ_SIZE: Final = 2**14
_PUBACK: Final = struct.Struct("!BBH")  # its type, the length of the rest, and the message's number
# aiomqtt logs a traceback for the answer to a request that was cancelled, as one may be at any stop.
_QUIET: Final = logging.Logger("aiomqtt", logging.CRITICAL)


def _refuse_passphrase() -> str:
    raise InputError("mqtt.key_file: the key is encrypted; decrypt it, and protect it by its permissions")


def tls_context(settings: MqttConfig) -> ssl.SSLContext | None:
    if not settings.uses_tls():
        return None
    files = f"ca_file: {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file is not None:
            files = f"cert_file and key_file: {settings.cert_file}, {settings.key_file or 'none'}"
            context.load_cert_chain(settings.cert_file, settings.key_file, _refuse_passphrase)
    except ssl.SSLError as error:
        raise InputError(f"mqtt.{files}: not usable as PEM ({error.reason or 'no certificate or key found'})") from None
    except OSError as error:
        raise InputError(f"mqtt.{files}: {error.strerror}") from None
    if not settings.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@dataclass(frozen=True, slots=True)
class Limits:
    """What a broker allows. It states these under MQTT 5; under 3.1.1 it only hangs up on a client that exceeds one."""

    qos: int = 2
    retain: bool = True
    keepalive: int = 65_535
    packet: int = 2**28  # bytes

    @classmethod
    def stated(cls, properties: Properties | None) -> Self:
        names = {
            "qos": "MaximumQoS",
            "retain": "RetainAvailable",
            "keepalive": "ServerKeepAlive",
            "packet": "MaximumPacketSize",
        }
        return cls(**{key: getattr(properties, name) for key, name in names.items() if hasattr(properties, name)})


class Connection(aiomqtt.Client):
    """Keeps within the broker's limits. With `receive`, it hands each message over at once and acknowledges none.

    aiomqtt's own way acknowledges on receipt, so a crash loses all that is queued, and that queue has no bound.
    """

    def __init__(
        self,
        settings: MqttConfig,
        limits: Limits,
        will: aiomqtt.Will | None = None,
        receive: Callable[[Published], None] | None = None,
    ) -> None:
        self.limits = limits
        self.resumed = False  # whether the broker had kept a session, and so may hold a backlog
        self.has_labels = settings.version == "5"  # whether a message says which subscriptions it came through
        self._has_warned = self._awaits_room = self._is_sending = False
        self._loop_thread = threading.get_ident()
        self._written = asyncio.Event()
        session = settings.client_id if receive is not None else None
        options: dict[str, Any] = {"clean_session": session is None}
        if settings.version == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = MOST_UNACKNOWLEDGED
            properties.SessionExpiryInterval = 0 if session is None else SESSION_EXPIRY
            options = {"protocol": aiomqtt.ProtocolVersion.V5, "clean_start": session is None, "properties": properties}
        super().__init__(
            *settings.address(),
            # A broker may refuse an empty id, but must take up to 23 letters and digits.
            identifier=session or f"fusion{secrets.token_hex(8)}",
            username=settings.user(),
            password=settings.password() if settings.user() else None,
            will=will and replace(will, qos=min(will.qos, limits.qos), retain=will.retain and limits.retain),
            keepalive=min(round(settings.keepalive), limits.keepalive),
            timeout=min(ANSWER_TIME, 2 * settings.keepalive),
            tls_context=tls_context(settings),
            transport="tcp" if settings.websocket_path() is None else "websockets",
            websocket_path=settings.websocket_path(),
            # With Nagle's algorithm a QoS 1 round trip takes 83 ms; without it, 2 ms.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_QUIET,
            **options,
        )
        self.paho: Paho = self._client
        self.paho.disable_logger()
        self.paho.publish = self._publish  # type: ignore[method-assign]  # aiomqtt's `publish` calls this too
        if receive is not None:
            self.paho.manual_ack_set(True)
            self.paho._handle_publish = partial(self._hand_over, receive)  # type: ignore[method-assign]

    def _hand_over(self, receive: Callable[[Published], None]) -> MQTTErrorCode:
        """Paho's own way gives each message a lock, and a search for its callback, which double the cost."""
        packet = self.paho._in_packet
        receive(decode_publish(packet["command"], packet["packet"], self.paho.protocol))
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def fits(self, topic: str, payload: str | bytes) -> bool:
        size = len(payload.encode() if isinstance(payload, str) else payload)
        return PACKET_OVERHEAD + len(topic.encode()) + size <= self.limits.packet

    def _publish(
        self, topic: str, payload: Any = None, qos: int = 0, retain: bool = False, properties: Properties | None = None
    ) -> MQTTMessageInfo:
        if not isinstance(payload, str | bytes) or self.fits(topic, payload):
            qos, retain = min(qos, self.limits.qos), retain and self.limits.retain
            return Paho.publish(self.paho, topic, payload, qos, retain, properties)
        if not self._has_warned:
            log.warning(
                "%s: a message over the broker's `max_packet_size` of %d was left out", topic, self.limits.packet
            )
        self._has_warned = True
        receipt = MQTTMessageInfo(0)
        receipt._set_as_published()
        return receipt

    def _in_packets(self, filters: Sequence[str]) -> list[list[str]]:
        longest = max((len(pattern.encode()) for pattern in filters), default=0) + FILTER_OVERHEAD
        count = max(1, (min(self.limits.packet, LARGEST_REQUEST) - PACKET_OVERHEAD) // longest)
        return [list(filters[start : start + count]) for start in range(0, len(filters), count)]

    async def subscribe_to(self, filters: Sequence[str], qos: int) -> list[str]:
        """Returns those that the broker refused. The label differs from that of any call with other filters."""
        refused = []
        for some in self._in_packets(filters):
            properties = None
            if self.has_labels:
                properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
                properties.SubscriptionIdentifier = 1 + zlib.crc32("\0".join(some).encode()) % LARGEST_LABEL
            codes: Sequence[Any] = await self.subscribe([(pattern, qos) for pattern in some], properties=properties)
            refused += [pattern for pattern, code in zip(some, codes, strict=True) if code.is_failure]
        return refused

    async def unsubscribe_from(self, filters: Sequence[str]) -> None:
        for some in self._in_packets(filters):
            await self.unsubscribe(some)

    def _on_connect(self, client: Paho, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        self.resumed = flags.session_present
        if self.has_labels:
            self.limits = Limits.stated(properties)
            self.has_labels = bool(getattr(properties, "SubscriptionIdentifierAvailable", True))
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(self, client: Paho, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        if not self._connected.done():  # aiomqtt would wait out its timeout, and then blame that
            self._connected.set_exception(aiomqtt.MqttError("it hung up before accepting the connection"))
        elif not self._connected.cancelled():
            super()._on_disconnect(client, userdata, flags, reason_code, properties)

    def _on_socket_register_write(self, client: Paho, userdata: Any, sock: Any) -> None:
        """aiomqtt would start to watch the socket even if it has been closed meanwhile, and write a turn later."""
        if threading.get_ident() != self._loop_thread:
            self._loop.call_soon_threadsafe(self._write)
        elif not self._is_sending:
            self._loop.call_soon(self._write)

    def _on_socket_unregister_write(self, client: Paho, userdata: Any, sock: Any) -> None:
        if self._awaits_room:
            self._awaits_room = False
            self._loop.remove_writer(sock.fileno())
            self._written.set()

    def _write(self) -> None:
        # To tell that a message has left takes longer than to send it.
        self.paho.on_publish = self._on_publish if self._pending_publishes else None
        try:
            self.paho.loop_write()
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)
        else:
            if (sock := self.paho.socket()) is not None and self.paho.want_write():
                self._awaits_room = True
                self._loop.add_writer(sock.fileno(), self._write)
        finally:
            self.paho.on_publish = self._on_publish

    async def send_retained(self, messages: Iterable[tuple[str, str]]) -> None:
        """At QoS 0, with no turn of the event loop unless the socket is full. Then it waits until all have left."""
        self._is_sending = True
        try:
            for topic, payload in messages:
                self._publish(topic, payload, retain=True)
        finally:
            self._is_sending = False
            self._write()
        if self._awaits_room:
            self._written.clear()
            await self._written.wait()

    def read_more(self) -> None:
        """Takes in what has already come, with one system call. Paho makes three for each packet."""
        try:
            data = self.paho._sock_recv(READ_SIZE)
        except OSError:  # there is nothing, or the event loop's next read finds the connection closed
            return
        buffer = io.BytesIO(data)

        def read(count: int) -> bytes:
            if part := buffer.read(count):
                return part
            raise BlockingIOError

        self.paho._sock_recv = read  # type: ignore[assignment]
        try:
            while buffer.tell() < len(data) and self.paho.socket() is not None:
                self.paho.loop_read()
        finally:
            del self.paho._sock_recv

    def acknowledge(self, packet: int) -> None:
        """Those that follow each other share one write to the socket."""
        waiting = self.paho._out_packet
        if waiting and waiting[-1]["command"] == PUBACK:
            waiting[-1]["packet"] += _PUBACK.pack(PUBACK, 2, packet)
            waiting[-1]["to_process"] += _PUBACK.size
        else:
            self.paho.ack(packet, 1)

    async def until_lost(self) -> None:
        await asyncio.shield(self._disconnected)
        raise aiomqtt.MqttError("the connection was closed")

    async def has_ended(self, unused_topic: str) -> bool:
        """Whether the broker hangs up before it answers a request that changes nothing."""
        request = asyncio.ensure_future(self.unsubscribe(unused_topic))
        request.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([request, self._disconnected], return_when=asyncio.FIRST_COMPLETED)
        finally:
            request.cancel()
        return self._disconnected.done()

    def abandon(self) -> None:
        """aiomqtt leaves the socket of a failed attempt open, and a broker that thaws would deliver to it."""
        self.paho._sock_close()
        if self._disconnected.done() and not self._disconnected.cancelled():
            self._disconnected.exception()  # or asyncio would log it as never retrieved


@contextlib.asynccontextmanager
async def _opened(client: Connection) -> AsyncIterator[Connection]:
    try:
        async with client:
            yield client
    finally:
        client.abandon()


async def _ask_limits(settings: MqttConfig) -> Limits:
    """Asks in MQTT 5. Raises `MqttError` if a second connection ends the first, which no broker states."""
    settings, limits = settings.model_copy(update={"version": "5"}), Limits()
    is_displaced = False
    with contextlib.suppress(aiomqtt.MqttError):
        async with _opened(Connection(settings, limits)) as first:
            limits = first.limits
            async with _opened(Connection(settings, limits)):
                is_displaced = await first.has_ended(f"{settings.prefix}/none")
    if is_displaced:
        raise aiomqtt.MqttError(
            "it allows one connection for each user, and the daemon needs several; "
            "give it a listener without `use_username_as_clientid`"
        )
    return limits


# The brokers that have hung up on this process, and so are asked for their limits before each connection.
_strict: set[tuple[str, int]] = set()


@contextlib.asynccontextmanager
async def connect(
    settings: MqttConfig, will: aiomqtt.Will | None = None, receive: Callable[[Published], None] | None = None
) -> AsyncIterator[Connection]:
    """Raises `ConnectionError`, naming the cause. The session is a throw-away one unless `receive` is given."""
    host, port = address = settings.address()
    try:
        async with contextlib.AsyncExitStack() as stack:
            limits = Limits()
            if address in _strict and (limits := await _ask_limits(settings)) == Limits():
                _strict.discard(address)
            try:
                client = await stack.enter_async_context(_opened(Connection(settings, limits, will, receive)))
            except aiomqtt.MqttError as error:
                if not may_be_a_limit(error) or (asked := await _ask_limits(settings)) == limits:
                    raise
                _strict.add(address)
                client = await stack.enter_async_context(_opened(Connection(settings, asked, will, receive)))
            yield client
    except* aiomqtt.MqttError as errors:
        if may_be_a_limit(errors.exceptions[0]):
            _strict.add(address)
        raise ConnectionError(f"broker {host}:{port}: {explain(errors.exceptions[0], settings)}") from None
