"""The daemon's state as a function of its inputs alone, so that a journal of them replays bit for bit.

The engine runs on steady time, which never jumps: the host's clock minus `skew`, the sum of its jumps so far. Times
are shifted on the way in and back on the way out.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from fusion.engine.manager import BeliefManager
from fusion.engine.observation import LATEST_TIME, Observation
from fusion.engine.record import Event, Output, Record, SensorStatus, Skipped
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.journal.clocks import DeviceClocks
from fusion.runtime.journal.inputs import Batch, Input, Jump, LinkChange, Reset, Tick
from fusion.runtime.journal.links import BROKER, Link, Links
from fusion.runtime.journal.recorded import ORIGIN, declarations_of
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally
from fusion.trust import wording

Listener: TypeAlias = Callable[[Sequence[Observation]], object]


class Core:
    """`hear`, if set, is shown each batch's observations."""

    def __init__(self, config: Config, tally: Tally) -> None:
        self.tally = tally
        self.hear: Listener | None = None
        self.links = Links()
        self.skew = 0.0
        self.now = 0.0  # the steady time of the last input
        self._clocks = DeviceClocks(tally)
        self._adopt(config, BeliefManager(config.to_engine()), Router(config, tally))

    def _adopt(self, config: Config, manager: BeliefManager, router: Router) -> None:
        self.config, self.manager, self.router = config, manager, router
        self.declarations = declarations_of(config)

    def apply(self, entry: Input) -> list[Record | Event]:
        """Only a command can raise, and then nothing has changed. A reload goes through `reconfigure`."""
        match entry:
            case Batch() | Tick():
                try:
                    return self._publishable(self._fuse(entry) if isinstance(entry, Batch) else self._tick(entry))
                except Exception as error:
                    # The input is journalled and would be redelivered, so a crash here would repeat at every start.
                    self.tally.skip("internal error", "a step of the engine", f"{error!r}; please report this")
            case Jump(seconds):
                self.skew += seconds
                self._clocks.doubt_all()
                moved = f"{wording.duration(abs(seconds))} {'forward' if seconds > 0 else 'back'}"
                self.tally.say(logging.WARNING, "clock", f"this host's clock moved {moved}; the estimates carry on")
            case LinkChange(source, state, time):
                self.now = max(self.now, time - self.skew)
                self.links[source].change(state, time - self.skew)
            case Reset(estimate, sensor):
                self._clocks.forget(f"{estimate}.{sensor}")
                return self._publishable(self.manager.reset(estimate, sensor))
        return []

    def tick_at(self, now: float) -> Tick | None:
        """A tick up to the time from which readings may still be on their way, if it could change anything."""
        tick = Tick(now - self._clocks.delay.longest())
        return tick if self.manager.due() < tick.time - self.skew else None

    def _tick(self, tick: Tick) -> list[Output]:
        self.now = max(self.now, tick.time - self.skew)
        return self.manager.advance(tick.time - self.skew)

    def _fuse(self, batch: Batch) -> list[Output]:
        link = self.links[batch.source]
        observations: list[Observation] = []
        for message in batch.messages:
            if message.packet and link.has_delivered(message):
                self.tally.read += 1
                self.tally.skip("redelivered")
                continue
            for observation in self.router.from_message(message):
                time = self._steady_time(observation, message, link)
                if time is not None:
                    observations.append(observation if time == observation.time else replace(observation, time=time))
        link.heard = batch.messages[-1].received - self.skew
        self.now = max(self.now, link.heard)
        if batch.source != BROKER:
            for observation in observations:
                self.links.carries(batch.source, f"{observation.estimate}.{observation.sensor}")
        if self.hear is not None:
            self.hear([replace(o, time=o.time + self.skew) for o in observations] if self.skew else observations)
        return self.manager.observe(*observations)

    def _steady_time(self, observation: Observation, message: Message, link: Link) -> float | None:
        """When the reading was taken, or `None` if it may be old and nothing tells how old."""
        arrival = message.received - self.skew
        outage_began = link.lost if link.state == "catching up" else None
        if observation.time != message.received:
            estimate = observation.estimate or ""
            name, time = f"{estimate}.{observation.sensor}", observation.time - self.skew
            if message.retained:
                if self._clocks.believes_retained(name, time, arrival):
                    return time
                self.tally.skip("retained, of unknown age")
                return None
            lateness = self.config.estimate_of(estimate).lateness
            is_outrun = self._is_outrun(estimate, observation.sensor, time, arrival)
            if self._clocks.believes(name, time, arrival, lateness, outage_began, is_outrun):
                return time
        if outage_began is not None and arrival - outage_began > self.config.limits.backlog:
            self.tally.skip("queued, of unknown age", message.topic, "it waited out an outage and has no usable time")
            return None
        return arrival

    def _is_outrun(self, estimate: str, sensor: str, time: float, arrival: float) -> bool:
        latest = self.manager.latest(estimate)
        if latest is None or not 0 < latest.time - time < 2 * (arrival - time):  # its own lag must explain most of it
            return False
        return sensor in latest.sensors and latest.sensors[sensor].status is SensorStatus.STALE

    def _publishable(self, outputs: list[Output]) -> list[Record | Event]:
        published: list[Record | Event] = []
        for output in self.links.explain_outages(outputs, self.now) if outputs else ():
            if isinstance(output, Skipped):
                self.tally.note(replace(output, time=output.time + self.skew) if self.skew else output)
            elif not self.skew:
                published.append(output)
            elif isinstance(output, Record):
                published.append(self._on_the_hosts_clock(output))
            else:
                published.append(replace(output, time=output.time + self.skew))
        return published

    def _on_the_hosts_clock(self, record: Record) -> Record:
        expires = None if record.expires is None else min(record.expires + self.skew, LATEST_TIME)
        return replace(record, time=record.time + self.skew, expires=expires)

    def records(self) -> list[Record]:
        """Each estimate's latest."""
        return [item for item in self._publishable(list(self.manager.records())) if isinstance(item, Record)]

    def reconfigure(self, config: Config) -> list[Record | Event]:
        """Keeps what was learned of every sensor that still reads the same device."""
        manager = BeliefManager(config.to_engine(), self.manager.save())
        outputs: list[Output] = []
        for name, estimate in config.own_estimates().items():
            before = self.config.estimates[name].inputs() if name in self.config.estimates else {}
            for sensor, now in estimate.inputs().items():
                if sensor in before and any(getattr(before[sensor], key) != getattr(now, key) for key in ORIGIN):
                    outputs += manager.reset(name, sensor)
        router = Router(config, self.tally)
        router.load(self.router.save())
        self._adopt(config, manager, router)
        return self._publishable(outputs)

    def save(self) -> dict[str, Any]:
        """`learned` has the engine's version. The rest has the journal's."""
        return {
            "declarations": self.declarations,
            "skew": self.skew,
            "now": self.now,
            "links": self.links.save(),
            "clocks": self._clocks.save(),
            "router": self.router.save(),
            "learned": self.manager.save(),
        }

    def load(self, saved: dict[str, Any], learned: bool = True) -> None:
        """Takes over what still fits of a saved state, with or without what was `learned`."""
        if learned:
            self.manager = BeliefManager(self.config.to_engine(), saved["learned"])
        self.skew, self.now = saved["skew"], saved["now"]
        self.links.load(saved["links"])
        self._clocks.load(saved["clocks"])
        self.router.load(saved["router"])
