"""Takes what sources deliver: the host's clock, the limits on messages, and one bounded queue in order of arrival."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final

from fusion.runtime.adapters import Acknowledgement, Message
from fusion.runtime.config.operation import LimitsConfig
from fusion.runtime.journal.inputs import Batch, Input, Jump, LinkChange, LinkState
from fusion.runtime.tally import Tally

# What may wait for the engine before sources are made to wait.
MOST_MESSAGES: Final = 1_000
MOST_BYTES: Final = 2 * 2**20
# A topic may send this many seconds' worth at once, as a device does that empties its buffer.
BURST: Final = 10.0
# A smaller change of the host's clock passes for jitter.
SMALLEST_JUMP: Final = 0.25
# Jumps are multiples of this power of two, so that shifting a time there and back is exact.
JUMP_STEP: Final = 2.0**-10
# For this long, a sign of life shows that a link is not the cause of a sensor's silence.
CONFIRMATION_LIFE: Final = 0.5


def steady() -> float:
    """Seconds that no setting of the clock changes. On Linux they include time spent suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


def jump_of(seconds: float) -> Jump:
    return Jump(seconds // JUMP_STEP * JUMP_STEP)


class Intake:
    def __init__(self, limits: LimitsConfig, tally: Tally) -> None:
        self.limits = limits
        self.received = 0
        self.links: dict[str, tuple[LinkState, float]] = {}  # each source's state, and since when in `steady` time
        self.ready = asyncio.Event()
        self._tally = tally
        self._room = asyncio.Event()
        self._queue: list[tuple[Input | None, list[Acknowledgement]]] = []
        self._batch: list[Message] = []
        self._batch_source: str | None = None
        self._count = self._bytes = 0
        self._offset = time.time() - steady()
        self._due_until: dict[str, float] = {}  # by topic: when its messages so far would have been due
        self._held: dict[str, tuple[str, Message]] = {}

    def now(self) -> float:
        """The host's clock. If it has been moved, the jump is queued first."""
        now = time.time()
        if abs(now - steady() - self._offset) > SMALLEST_JUMP:
            # The process may just have been paused between the two readings: a jump must show on both sides.
            before, now, after = steady(), time.time(), steady()
            moved = now - after - self._offset, now - before - self._offset
            if moved[0] > SMALLEST_JUMP or moved[1] < -SMALLEST_JUMP:
                jump = jump_of(moved[0])
                self._offset += jump.seconds
                self.add(jump)
        return now

    def add(self, entry: Input) -> None:
        self._queue.append((entry, []))
        self._batch_source = None
        self.ready.set()

    def link(self, source: str, state: LinkState, ago: float = 0.0) -> None:
        if source not in self.links or self.links[source][0] != state:
            self.links[source] = (state, steady())
            self.add(LinkChange(source, state, self.now() - ago))

    async def put(self, source: str, message: Message, acknowledge: Acknowledgement | None) -> None:
        while self._count >= MOST_MESSAGES or self._bytes >= MOST_BYTES:
            self._room.clear()
            await self._room.wait()
        self.received += 1
        self._count += 1
        now = self.now()
        if abs(message.received - now) > SMALLEST_JUMP:  # it was stamped before a jump, or has waited long
            message = replace(message, received=now)
        if self._admits(source, message, now - self._offset):
            self._enqueue(source, message)
        if acknowledge is not None:
            self.acknowledge_in_turn(acknowledge)
        self.ready.set()

    def acknowledge_in_turn(self, acknowledge: Acknowledgement) -> None:
        """MQTT wants acknowledgements in the order of the messages, whether or not they were used."""
        if not self._queue:
            self._queue.append((None, []))
            self.ready.set()
        self._queue[-1][1].append(acknowledge)

    def _admits(self, source: str, message: Message, now: float) -> bool:
        topic, size = message.topic, len(message.payload)
        if size > self.limits.payload:
            self._tally.skip("too large", topic, f"{size:,} bytes; `limits.payload` is {self.limits.payload:,}")
            return False
        if topic in self._held:
            del self._held[topic]
            self._tally.skip("too frequent", topic, f"`limits.rate` is {self.limits.rate:g} a second")
        # A backlog comes as fast as it is read, which says nothing of how fast it was sent.
        if (source in self.links and self.links[source][0] == "catching up") or self._is_within_rate(topic, now):
            return True
        # The newest message of a flood waits for its turn, so that the flood's last word is never lost.
        self._held[topic] = (source, message)
        return False

    def _is_within_rate(self, topic: str, now: float) -> bool:
        due = max(self._due_until.get(topic, now), now)
        if due - now >= BURST:
            return False
        self._due_until[topic] = due + 1 / self.limits.rate
        return True

    def _enqueue(self, source: str, message: Message) -> None:
        if source != self._batch_source:
            self._batch, self._batch_source = [], source
            self._queue.append((Batch(source, self._batch), []))
        self._batch.append(message)
        self._bytes += len(message.payload) + len(message.topic)

    def release_held(self) -> None:
        now = self.now()
        for topic in [topic for topic in self._held if self._is_within_rate(topic, now - self._offset)]:
            source, message = self._held.pop(topic)
            self._enqueue(source, replace(message, received=now))
        self._due_until = {topic: due for topic, due in self._due_until.items() if due > now - self._offset}

    def take(self) -> Iterator[tuple[Input | None, list[Acknowledgement]]]:
        """All that waits. `None` stands for messages that were refused, and only need acknowledging."""
        queue, self._queue, self._batch_source, self._count, self._bytes = self._queue, [], None, 0, 0
        self.ready.clear()
        self._room.set()
        return iter(queue)


class SourceInbox:
    """One source's way in. Beyond `put`, it serves the built-in sources only."""

    def __init__(self, source: str, intake: Intake, dispatch: Callable[[str, Message], str | None]) -> None:
        self.dispatch = dispatch  # takes a command's name and its request, and gives the answer to carry back
        self.acknowledge_in_turn = intake.acknowledge_in_turn
        self.retired_topics: set[str] = set()  # those that an earlier configuration subscribed to
        self._source, self._intake = source, intake
        self._up = False
        self.doubted: asyncio.Event | None = None  # given by a source that can test its link when this is set
        self._confirmed = -math.inf

    async def put(self, message: Message, acknowledge: Acknowledgement | None = None) -> None:
        if not self._up:
            self.link("up" if self.doubted is None else "catching up")
        self._confirmed = steady()
        await self._intake.put(self._source, message, acknowledge)

    def link(self, state: LinkState, ago: float = 0.0) -> None:
        self._up = state != "down"
        self._confirmed = steady()
        self._intake.link(self._source, state, ago)

    def is_in_doubt(self) -> bool:
        """Whether a silence may be the link's. If so, the source is asked to find out, and to answer with `link`."""
        if self.doubted is None or not self._up or steady() - self._confirmed < CONFIRMATION_LIFE:
            return False
        self.doubted.set()
        return True
