"""One connection to the broker. Only this module touches aiomqtt's private parts, so its version is capped."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from typing import Any, Final

import aiomqtt
from paho.mqtt.client import Client as Paho
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from fusion.runtime.config.mqtt import PASSWORD_VARIABLE, MqttConfig
from fusion.runtime.errors import InputError
from fusion.runtime.journal.links import MOST_UNACKNOWLEDGED

# MQTT 5 asks how long to keep messages for an absent daemon: long enough to replace its board.
SESSION_EXPIRY: Final = 30 * 86_400
# The longest wait for the broker's answer to anything.
ANSWER_TIME: Final = 10.0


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


def _explain(error: BaseException, settings: MqttConfig) -> str:
    """The library's words, with the likely cause and the key that mends it."""
    text = str(error.__cause__ or error)
    lowered = text.lower()
    if "not authorized" in lowered or "bad user name" in lowered:
        if settings.user() is None:
            return f"it is not authorized without a user name and password; set `username` and ${PASSWORD_VARIABLE}"
        return f"it refused the user name {settings.user()!r} or its password (not authorized)"
    if "certificate verify failed" in lowered:
        cause = text.partition("certificate verify failed: ")[2].partition(" (_ssl")[0].rstrip(".")
        if "mismatch" in cause:
            return f"its certificate is for another name ({cause}); use that name in `url`"
        if "expired" in cause or "not yet valid" in cause:
            return f"its {cause}; check the certificate's dates and this host's clock"
        return f"its certificate is not trusted ({cause}); set `ca_file` to the authority that signed it"
    if "protocol version" in lowered:
        return f"it does not speak MQTT {settings.version}; change `version`"
    if "keep alive" in lowered or "timed out" in lowered:
        return "it does not answer"
    if any(sign in lowered for sign in ("hung up", "reset by peer", "[ssl", "eof occurred")):
        if settings.uses_tls():
            return f"{text}; check that this is a TLS port, and whether it wants a client certificate (`cert_file`)"
        return f"{text}; if this port uses TLS, start the `url` with mqtts:// or wss://"
    return "the connection was lost" if "disconnection" in lowered or "unspecified error" in lowered else text


class Connection(aiomqtt.Client):
    """With `receive`, it hands each message over at once and acknowledges none by itself.

    aiomqtt's own way acknowledges on receipt, so a crash loses all that is queued, and that queue has no bound.
    """

    def __init__(
        self, settings: MqttConfig, will: aiomqtt.Will | None, receive: Callable[[MQTTMessage], None] | None
    ) -> None:
        self.resumed = False  # whether the broker had kept a session, and so may hold a backlog
        session = settings.client_id if receive is not None else None
        options: dict[str, Any] = {"clean_session": session is None}
        if settings.version == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = MOST_UNACKNOWLEDGED
            properties.SessionExpiryInterval = 0 if session is None else SESSION_EXPIRY
            options = {"protocol": aiomqtt.ProtocolVersion.V5, "clean_start": session is None, "properties": properties}
        super().__init__(
            *settings.address(),
            identifier=session,
            username=settings.user(),
            password=settings.password() if settings.user() else None,
            will=will,
            keepalive=round(settings.keepalive),
            timeout=min(ANSWER_TIME, 2 * settings.keepalive),
            tls_context=tls_context(settings),
            transport="tcp" if settings.websocket_path() is None else "websockets",
            websocket_path=settings.websocket_path(),
            # With Nagle's algorithm a QoS 1 round trip takes 83 ms; without it, 2 ms.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **options,
        )
        self.paho: Paho = self._client
        self.paho.disable_logger()
        if receive is not None:
            self.paho.manual_ack_set(True)
            self.paho.on_message = lambda _client, _data, message: receive(message)

    def _on_connect(self, client: Paho, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        self.resumed = flags.session_present
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(self, client: Paho, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        if not self._connected.done():  # aiomqtt would wait out its timeout, and then blame that
            self._connected.set_exception(aiomqtt.MqttError("it hung up before accepting the connection"))
        elif not self._connected.cancelled():
            super()._on_disconnect(client, userdata, flags, reason_code, properties)

    def _on_socket_register_write(self, client: Paho, userdata: Any, sock: Any) -> None:
        """aiomqtt would start to watch the socket even if it has been closed meanwhile, and write a turn later."""
        self._loop.call_soon_threadsafe(self._write)

    def _write(self) -> None:
        try:
            self.paho.loop_write()
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)
        else:
            if (sock := self.paho.socket()) is not None and self.paho.want_write():
                self._loop.add_writer(sock.fileno(), self._write)

    async def until_lost(self) -> None:
        await asyncio.shield(self._disconnected)
        raise aiomqtt.MqttError("the connection was closed")

    def abandon(self) -> None:
        """aiomqtt leaves the socket of a failed attempt open, and a broker that thaws would deliver to it."""
        self.paho._sock_close()
        if self._disconnected.done() and not self._disconnected.cancelled():
            self._disconnected.exception()  # or asyncio would log it as never retrieved


@contextlib.asynccontextmanager
async def connect(
    settings: MqttConfig, will: aiomqtt.Will | None = None, receive: Callable[[MQTTMessage], None] | None = None
) -> AsyncIterator[Connection]:
    """Raises `ConnectionError`, naming the cause. The session is a throw-away one unless `receive` is given."""
    client = Connection(settings, will, receive)
    try:
        async with client:
            yield client
    except* aiomqtt.MqttError as errors:
        host, port = settings.address()
        raise ConnectionError(f"broker {host}:{port}: {_explain(errors.exceptions[0], settings)}") from None
    finally:
        client.abandon()
