"""Lines of text from a serial port or a TCP connection. After an unplug, the daemon runs the source again."""

import asyncio
import contextlib
import re
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Final, Literal

from pydantic import Field

from fusion.runtime.adapters import Inbox, Message
from fusion.runtime.config import Config
from fusion.runtime.config.fields import PositiveDuration, Section, TopicName
from fusion.runtime.config.inputs import LOCAL
from fusion.runtime.config.loading import validate
from fusion.runtime.tally import Tally, log

# NMEA allows 82 characters. Anything past this is binary data, or the wrong baud rate.
LONGEST_LINE: Final = 4096
# Text that comes this soon after opening may be the tail of a line that began earlier: 1.5 of 21.5.
SETTLING: Final = 0.25
CONNECT_TIMEOUT: Final = 10.0
# A peer that lost power sends no goodbye. These probes notice it within a minute.
_KEEPALIVE: Final = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Options(Section):
    topic: TopicName | None = None
    send: str | None = None
    interval: PositiveDuration = 1.0
    timeout: PositiveDuration | None = None


class _SerialOptions(_Options):
    port: str
    baud: Annotated[int, Field(gt=0)] = 9600
    framing: Literal["8N1", "8N2", "8E1", "8O1", "7E1", "7E2", "7O1", "7N2"] = "8N1"


class _TcpOptions(_Options):
    host: str
    port: Annotated[int, Field(gt=0, lt=65536)]


class _LineSource(ABC):
    def __init__(self, options: _Options, place: str, name: str) -> None:
        self._options, self._place = options, place
        self.topic = options.topic or LOCAL + name
        self._tally = Tally()

    @abstractmethod
    async def _open(self) -> Link: ...

    async def run(self, inbox: Inbox) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                reader, writer = await self._open()
            log.info("reading %s as %s", self._place, self.topic)
            with contextlib.closing(writer):
                async with asyncio.TaskGroup() as tasks:
                    if self._options.send is not None:
                        tasks.create_task(self._ask(writer, self._options.send.encode()))
                    await self._read(reader, inbox)
        except* OSError as errors:
            raise ConnectionError(f"{self._place}: {str(errors.exceptions[0]) or 'no answer in time'}") from None

    async def _ask(self, writer: asyncio.StreamWriter, request: bytes) -> None:
        while True:
            writer.write(request)
            await writer.drain()
            await asyncio.sleep(self._options.interval)

    async def _read(self, reader: asyncio.StreamReader, inbox: Inbox) -> None:
        opened, rest = time.monotonic(), b""
        first, broken = self._options.send is None, False
        while True:
            async with asyncio.timeout(self._options.timeout):
                chunk = await reader.read(LONGEST_LINE)
            if not chunk:
                raise ConnectionError("the other end has gone")
            if first:
                # NMEA and JSON show where they start.
                first, broken = False, time.monotonic() - opened < SETTLING and chunk[:1] not in b"${"
            *lines, rest = re.split(rb"[\r\n]", rest + chunk)
            for line in lines:
                if len(line) > LONGEST_LINE:
                    self._refuse()
                elif line.strip() and not broken:
                    await inbox.put(Message(self.topic, line, time.time()))
                broken = False
            if len(rest) > LONGEST_LINE:
                self._refuse()
                rest, broken = b"", True

    def _refuse(self) -> None:
        self._tally.skip("line too long", self._place, f"the limit is {LONGEST_LINE} bytes; is the baud rate right?")


class SerialSource(_LineSource):
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._serial = validate(_SerialOptions, options)
        super().__init__(self._serial, self._serial.port, PurePath(self._serial.port).name)

    async def _open(self) -> Link:
        from serial_asyncio_fast import open_serial_connection

        bits, parity, stop = self._serial.framing
        settings: dict[str, Any] = {"bytesize": int(bits), "parity": parity, "stopbits": int(stop), "exclusive": True}
        return await open_serial_connection(url=self._serial.port, baudrate=self._serial.baud, **settings)


class TcpSource(_LineSource):
    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._tcp = validate(_TcpOptions, options)
        address = f"{self._tcp.host}:{self._tcp.port}"
        super().__init__(self._tcp, address, address)

    async def _open(self) -> Link:
        reader, writer = await asyncio.open_connection(self._tcp.host, self._tcp.port)
        link = writer.get_extra_info("socket")
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return reader, writer
