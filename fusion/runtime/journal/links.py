"""What is known of each source's link: its outages, the packets that it may deliver again, and who depends on it."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Final

from fusion.engine.record import Event, Record, SensorReport, SensorStatus, Status
from fusion.runtime.adapters import Message
from fusion.runtime.journal.clocks import MOST_CLOCKS
from fusion.runtime.journal.inputs import LinkState
from fusion.trust import wording

BROKER: Final = "mqtt"
# Only an unacknowledged packet comes again. A broker is asked for at most this many at a time.
MOST_UNACKNOWLEDGED: Final = 1_000
# After an outage, sensors need about as long again to be heard, and seldom longer than this.
LONGEST_RECOVERY: Final = 300.0
# A wait of this long is told. It is well within the default `lateness`, and above a snapshot's pause.
BEHIND: Final = 2.0
# A broker sends again only what it sent just before an outage, or until its keepalive showed one.
LONGEST_RESENT: Final = 60.0
# Such messages are spaced like about this many before them. A longer gap than this was a pause, which need not recur.
PACE_MEMORY: Final = 20
LONGEST_GAP: Final = 2.0
SHORTEST_GAP: Final = 1e-4  # which keeps their order
_OUT: Final = ("stopped", "down")


def cannot_keep_up(behind: float) -> str:
    return f"the daemon cannot keep up, and is up to {wording.duration(behind)} behind its input"


@dataclass(slots=True)
class Link:
    state: LinkState = "up"
    heard: float = 0.0
    lost: float = 0.0  # the start of the last outage
    back: float = 0.0  # and its end
    packets: dict[int, int] = field(default_factory=dict)  # a checksum of each recent one, oldest first
    was_stopped: bool = False  # whether that outage was the daemon's own
    read_until: float = 0.0  # while it is not `up`: all that was sent before this has arrived
    lagged_until: float = 0.0  # before this, a silence may be of readings that the daemon was too slow for
    has_misdated: bool = False  # whether readings of an outage's backlog have had to take their arrival time
    gap: float = 0.0  # the usual one between messages
    resent: float | None = None  # about when the last message that came again had first come, if that can be told

    def change(self, state: LinkState, time: float) -> None:
        is_out, was_out = state in _OUT, self.state in _OUT
        if is_out and not was_out:  # an outage that cuts a backlog short leaves messages of any age
            self.resent = max(time, self.heard) if self.state == "up" and self.heard else None
        if self.state in ("up", "behind") and state not in ("up", "behind"):
            self.lost, self.was_stopped = max(time, self.heard), False
            self.read_until = self.lost if self.state == "up" else self.read_until
        if state == "behind":
            self.read_until = time
        if is_out:
            self.was_stopped = state == "stopped"
        elif was_out:
            self.back = time
        self.state, self.has_misdated = state, self.has_misdated and state != "up"

    def hear(self, time: float, count: int) -> None:
        if self.state == "up":
            gap = min(max(0.0, time - self.heard) / count, LONGEST_GAP)
            self.gap += (gap - self.gap) * min(1.0, count / PACE_MEMORY)
        self.heard = time
        if self.state == "behind":
            self.lagged_until = max(self.lagged_until, time + min(self.waited(time), LONGEST_RECOVERY))

    def waited(self, now: float) -> float:
        """How long a queue may have held a message that arrives now."""
        return max(0.0, now - self.read_until) if self.state in ("catching up", "behind") else 0.0

    def first_arrival(self, message: Message, now: float) -> float | None:
        """For one that comes again and that the journal lacks, as after a power cut. It followed those that it has."""
        if not message.redelivered or self.resent is None or self.state != "catching up":
            return None
        self.resent += max(self.gap, SHORTEST_GAP)
        return min(self.resent, now) if self.resent <= self.lost + LONGEST_RESENT else None

    def has_delivered(self, message: Message) -> bool:
        """Remembers the packet, and tells whether this is a second delivery of it."""
        checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode("utf-8", "surrogatepass")))
        known = self.packets.pop(message.packet, None)
        self.packets[message.packet] = checksum
        if len(self.packets) > 2 * MOST_UNACKNOWLEDGED:
            self.packets = dict(list(self.packets.items())[-MOST_UNACKNOWLEDGED:])
        return message.redelivered and known == checksum

    def cause_of_silence(self, peer: str, now: float) -> str | None:
        if self.state in ("up", "behind") and now >= self.back + min(self.back - self.lost, LONGEST_RECOVERY):
            return "the daemon could not keep up" if self.state == "behind" or now < self.lagged_until else None
        if self.was_stopped:
            return "the daemon was not running"
        return f"the link to {peer} {'is' if self.state == 'down' else 'was'} down"


def _has_silence(record: Record) -> bool:
    return record.status is Status.STALE or any(r.status is SensorStatus.STALE for r in record.sensors.values())


class Links:
    def __init__(self) -> None:
        self.by_source: dict[str, Link] = {}
        self._local: dict[str, str] = {}  # the source of each sensor that is not heard through the broker

    def __getitem__(self, source: str) -> Link:
        if source not in self.by_source:
            self.by_source[source] = Link()
        return self.by_source[source]

    def carries(self, source: str, sensor: str) -> None:
        if len(self._local) < MOST_CLOCKS:
            self._local[sensor] = source

    def behind(self, now: float) -> float:
        """How far the daemon may be behind its slowest source."""
        return max([link.waited(now) for link in self.by_source.values() if link.state == "behind"], default=0.0)

    def caveat(self, now: float) -> str | None:
        """Why records may show the past as the present."""
        if behind := self.behind(now):
            return cannot_keep_up(behind)
        if any(link.has_misdated for link in self.by_source.values()):
            return "readings with no time waited out an outage, and newer ones are still to come"
        return None

    def explain_outages(self, outputs: list[Record | Event], now: float) -> list[Record | Event]:
        """Rewords staleness that an outage or a lag explains. The status stays: the readings are missing anyway."""
        causes = {}
        for source, link in self.by_source.items():
            if why := link.cause_of_silence("the broker" if source == BROKER else source, now):
                causes[source] = why
        if not causes:
            return outputs

        def cause(estimate: str, sensor: str) -> str | None:
            return causes.get(self._local.get(f"{estimate}.{sensor}", BROKER))

        def reworded(estimate: str, sensor: str, report: SensorReport) -> SensorReport:
            why = report.status is SensorStatus.STALE and cause(estimate, sensor)
            return replace(report, reason=f"has not been heard because {why}") if why else report

        explained: list[Record | Event] = []
        reasons: dict[str, str | None] = {}
        for item in outputs:
            if isinstance(item, Record) and _has_silence(item):
                sensors = {name: reworded(item.estimate, name, report) for name, report in item.sensors.items()}
                reason = item.reason
                if item.status is Status.STALE:
                    reason = next(filter(None, (cause(item.estimate, name) for name in sensors)), reason)
                reasons[item.estimate] = reason
                item = replace(item, sensors=sensors, reason=reason)
            elif isinstance(item, Event) and item.status == Status.STALE:
                if item.sensor is None:
                    item = replace(item, reason=reasons.get(item.estimate) or item.reason)
                elif why := cause(item.estimate, item.sensor):
                    item = replace(item, reason=f"has not been heard because {why}")
            explained.append(item)
        return explained

    def save(self) -> dict[str, Any]:
        links = {
            source: [
                link.state,
                link.heard,
                link.lost,
                link.back,
                list(link.packets.items()),
                link.was_stopped,
                link.read_until,
                link.lagged_until,
                link.has_misdated,
                link.gap,
                link.resent,
            ]
            for source, link in self.by_source.items()
        }
        return {"sources": links, "local": dict(self._local)}

    def load(self, saved: dict[str, Any]) -> None:
        self._local = dict(saved["local"])
        self.by_source = {
            source: Link(state, heard, lost, back, dict(packets), *(later or (False, lost)))
            for source, (state, heard, lost, back, packets, *later) in saved["sources"].items()
        }
