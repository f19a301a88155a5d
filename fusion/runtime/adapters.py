"""What an adapter implements. Adapters propose; only the daemon changes state.

Each protocol has an entry-point group, through which the built-in adapters and a third party's are found alike.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Protocol, TypeAlias

from fusion.engine.observation import Provenance
from fusion.engine.record import Event, Record
from fusion.runtime.tally import Tally, log

if TYPE_CHECKING:
    from fusion.runtime.config.inputs import SensorInput

__all__ = ["Decoder", "Inbox", "LogOptions", "LogReader", "Message", "Outbox", "Readings", "Sample", "Sink", "Source"]

Acknowledgement: TypeAlias = Callable[[], object]


class Unhurried(partial[object]):
    """An acknowledgement that may wait to share a write to the disk, because its sender will go on without it."""


@dataclass(frozen=True, slots=True)
class Message:
    """Bytes as a transport delivered them. `received` is in Unix seconds.

    A transport that may deliver a message again numbers each `packet` from 1, and marks a later attempt `redelivered`.
    """

    topic: str
    payload: bytes
    received: float
    retained: bool = False
    packet: int = 0
    redelivered: bool = False


@dataclass(frozen=True, slots=True)
class Sample:
    """A decoded reading in the sensor's own unit. A `value` of `None` says that the device had none.

    A log's sample has the `name` of its column or id, and the `place` where it stood. A payload's may lack a `time`.
    A `repeat` is a copy of one already given. `offline`, with no value, says that the device has gone.
    """

    value: Any
    time: float | None = None
    sd: float | None = None
    trust: float = 1.0
    unit: str | None = None
    covariance: tuple[tuple[float, ...], ...] | None = None
    name: str = ""
    place: str = ""
    repeat: bool = False
    offline: bool = False
    provenance: Provenance | None = None


class Inbox(Protocol):
    async def put(self, message: Message, acknowledge: Acknowledgement | None = None) -> None:
        """Hands a message to the daemon, waiting while its queue is full.

        The daemon calls `acknowledge`, in order of arrival, once the message is as safe as it can make it.
        """


class Outbox(Protocol):
    async def take(self) -> Sequence[Record | Event]:
        """Waits for output and returns all there is. A sink that falls far behind gets only the newest records."""


class Source(Protocol):
    """Group `fusion.sources`, built as `Source(options, config)` from a `[sources.NAME]` table."""

    async def run(self, inbox: Inbox) -> None:
        """Delivers messages until cancelled. If it raises, it is run again after a pause."""


class Sink(Protocol):
    """Group `fusion.sinks`, built as `Sink(options, config)` from a `[sinks.NAME]` table."""

    async def run(self, outbox: Outbox) -> None:
        """Publishes until cancelled. If it raises, it is run again after a pause."""


class Decoder(Protocol):
    """Group `fusion.formats`, built as `Decoder(sensor)` for each sensor whose `format` names it.

    One that remembers anything between messages keeps it in an attribute `state`, a bounded `dict` of JSON data that
    depends on the messages alone. The daemon saves it, and assigns it after a restart.
    """

    def __init__(self, sensor: "SensorInput") -> None: ...

    @property
    def topics(self) -> Sequence[str]:
        """The topic filters that it needs to hear."""

    def decode(self, message: Message) -> Iterable[Sample]:
        """The sensor's readings in a message, if any. Raises `ValueError` for a malformed one."""


@dataclass(frozen=True, slots=True)
class Readings:
    """Many samples of a log as parallel columns, which is far quicker than a `Sample` for each.

    `lines` says where each stood in the file, and `units` holds the units that are known, by name.
    """

    times: Sequence[float]
    names: Sequence[str]
    values: Sequence[Any]
    lines: Sequence[int]
    units: Mapping[str, str]
    sds: Sequence[float | None] | None = None
    trusts: Sequence[float] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LogOptions:
    """What settles a log that is ambiguous. `None` leaves it to the log, and a time with no zone to UTC.

    `wanted` and `topics` are the configured columns and topic filters, and `keys` each fleet's placeholders.
    `notice` tells the user of a choice that a reader made.
    """

    zone: tzinfo | None = None
    date_order: Literal["dmy", "mdy", "ymd", "serial"] | None = None
    repeated_hour: Literal["first", "second"] | None = None
    decimal: Literal["point", "comma"] | None = None
    time_column: str | None = None
    period: float | None = None
    sheet: str | None = None
    by_file: bool = False
    wanted: Collection[str] = ()
    topics: Collection[str] = ()
    keys: Sequence[Sequence[str]] = ()
    notice: Callable[[str], None] = log.info


class LogReader(Protocol):
    """Group `fusion.logs`, built with no arguments."""

    def recognises(self, head: bytes) -> float:
        """From 0 to 1, how sure it is that a file that starts so is its own. The surest reader gets the file."""

    def read(
        self, file: BinaryIO, name: str, options: LogOptions, tally: Tally
    ) -> Iterator[Readings | Sample | Message]:
        """Skips a bad line through `tally`, and raises `InputError` for a file that cannot be read at all.

        The file can seek and is already decompressed. It may be read more than once, and must give the same each time.
        """
