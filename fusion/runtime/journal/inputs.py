"""Everything that can change a daemon's state, and its bytes in the journal. See docs/reference/journal.md."""

import json
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Final, Literal, TypeAlias

from fusion.runtime.adapters import Message

LinkState: TypeAlias = Literal["stopped", "down", "catching up", "behind", "up"]
# Jumps are multiples of this power of two, so that shifting a time there and back is exact.
JUMP_STEP: Final = 2.0**-10


@dataclass(frozen=True, slots=True)
class Batch:
    """Messages that are fused in one step. Where a batch ends decides which records are published."""

    source: str
    messages: Sequence[Message]


@dataclass(frozen=True, slots=True)
class Tick:
    time: float


@dataclass(frozen=True, slots=True)
class Expect:
    """From this time the daemon listens for the estimates that it has."""

    time: float


@dataclass(frozen=True, slots=True)
class Jump:
    """The host's clock was moved by this much."""

    seconds: float


def jump_of(seconds: float) -> Jump:
    return Jump(seconds // JUMP_STEP * JUMP_STEP)


@dataclass(frozen=True, slots=True)
class LinkChange:
    """A source is `catching up` while it delivers what was queued while it was `down` or the daemon was `stopped`.

    It is `behind` while the daemon is too slow for it, and then `time` is that up to which all has been read.
    """

    source: str
    state: LinkState
    time: float


@dataclass(frozen=True, slots=True)
class Reload:
    declarations: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Command:
    """What a user asks of a running daemon about one sensor.

    A subclass with a tag below is taken from the transports and journalled. `Core.apply` gives it its effect.
    """

    name: ClassVar[str]
    outcome: ClassVar[str]  # as the one who asked is told
    consequence: ClassVar[str]  # which the log adds
    estimate: str
    sensor: str


class Reset(Command):
    name, outcome, consequence = "reset", "was reset", "is being learned afresh"


class Pause(Command):
    name, outcome, consequence = "pause", "was paused", "what was learned of it is kept"


class Resume(Command):
    name, outcome, consequence = "resume", "was resumed", "counts from its next reading"


Input: TypeAlias = Batch | Tick | Expect | Jump | LinkChange | Reload | Command

_BATCH: Final = b"B"
_TYPES: Final[dict[bytes, Any]] = {
    **{b"T": Tick, b"E": Expect, b"J": Jump, b"L": LinkChange, b"C": Reload},
    **{b"R": Reset, b"P": Pause, b"U": Resume},
}
_TAGS: Final = {kind: tag for tag, kind in _TYPES.items()}
COMMANDS: Final[dict[str, type[Command]]] = {kind.name: kind for kind in _TAGS if issubclass(kind, Command)}
_FRAME: Final = struct.Struct("<cI")  # tag, length of the body
_NAME: Final = struct.Struct("<I")
_MESSAGE: Final = struct.Struct("<dQ??II")  # received, packet, retained, redelivered, lengths of topic and payload


def encode(entry: Input) -> bytes:
    if isinstance(entry, Batch):
        source = entry.source.encode()
        parts = [_NAME.pack(len(source)), source]
        for m in entry.messages:
            topic = m.topic.encode("utf-8", "surrogatepass")
            head = _MESSAGE.pack(m.received, m.packet, m.retained, m.redelivered, len(topic), len(m.payload))
            parts += (head, topic, m.payload)
        tag, body = _BATCH, b"".join(parts)
    else:
        tag, body = _TAGS[type(entry)], json.dumps({f.name: getattr(entry, f.name) for f in fields(entry)}).encode()
    return _FRAME.pack(tag, len(body)) + body


def decode(data: bytes) -> Iterator[Input]:
    at = 0
    while at < len(data):
        tag, length = _FRAME.unpack_from(data, at)
        at += _FRAME.size + length
        body = data[at - length : at]
        yield _decode_batch(body) if tag == _BATCH else _TYPES[tag](**json.loads(body))


def _decode_batch(body: bytes) -> Batch:
    at = _NAME.size + _NAME.unpack_from(body)[0]
    source, messages = body[_NAME.size : at].decode(), []
    while at < len(body):
        received, packet, retained, redelivered, topic_length, length = _MESSAGE.unpack_from(body, at)
        start = at + _MESSAGE.size + topic_length
        topic, at = body[start - topic_length : start].decode("utf-8", "surrogatepass"), start + length
        messages.append(Message(topic, body[start:at], received, retained, packet, redelivered))
    return Batch(source, messages)
