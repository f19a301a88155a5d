"""The daemon's state as a function of its inputs alone, so that a journal of them replays bit for bit.

The engine runs on steady time, which never jumps: the host's clock minus `skew`, the sum of its jumps so far. Times
are shifted on the way in and back on the way out.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from fusion.engine.channel import NEVER_HEARD
from fusion.engine.manager import DaemonManager
from fusion.engine.observation import LATEST_TIME, Observation
from fusion.engine.record import FORGOTTEN, Event, Output, Record, Skipped, Status
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.journal.clocks import Arrival, DeviceClocks, at
from fusion.runtime.journal.inputs import (
    Batch,
    Expect,
    Input,
    Jump,
    LinkChange,
    LinkState,
    Pause,
    Reset,
    Resume,
    Tick,
    jump_of,
)
from fusion.runtime.journal.links import BEHIND, BROKER, Link, Links
from fusion.runtime.journal.recorded import declarations_of, origins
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
        self.config, self.router = config, Router(config, tally)

    @cached_property
    def manager(self) -> DaemonManager:
        """A restart loads another before this one is asked for."""
        return DaemonManager(self.config.to_engine())

    def apply(self, entry: Input) -> list[Record | Event]:
        """Only a command can raise, and then nothing has changed. A reload goes through `reconfigure`."""
        match entry:
            case Batch() | Tick():
                try:
                    return self._publishable(self._fuse(entry) if isinstance(entry, Batch) else self._tick(entry))
                except Exception as error:
                    # The input is journalled and would be redelivered, so a crash here would repeat at every start.
                    self.tally.skip("internal error", "a step of the engine", f"{error!r}; please report this")
            case Expect(time):
                self.now = max(self.now, time - self.skew)
                self.manager.expect(time - self.skew)
            case Jump(seconds):
                self.skew += seconds
                self._clocks.doubt_all()
                moved = f"{wording.duration(abs(seconds))} {'forward' if seconds > 0 else 'back'}"
                self.tally.say(logging.WARNING, "clock", f"this host's clock moved {moved}; the estimates carry on")
            case LinkChange(source, state, time):
                return self._change_link(self.links[source], state, time - self.skew)
            case Reset(estimate, sensor):
                self._clocks.forget(f"{estimate}.{sensor}")
                return self._publishable(self.manager.reset(estimate, sensor))
            case Pause(estimate, sensor):
                return self._publishable(self.manager.pause(estimate, sensor))
            case Resume(estimate, sensor):
                return self._publishable(self.manager.resume(estimate, sensor))
        return []

    def _change_link(self, link: Link, state: LinkState, time: float) -> list[Record | Event]:
        """The records that had a caveat are given again once it no longer holds."""
        self.now, had_caveat = max(self.now, time), link.state == "behind" or link.has_misdated
        link.change(state, time)
        behind = self.links.behind(self.now)
        if not 0 < behind <= self.config.limits.backlog / 2:  # a slow write is not worth the memory, but a loss is
            self.manager.hurry(behind > 0)
        if state == "stopped":
            return self._publishable(self.manager.revise())
        if not had_caveat or state != "up" or self.links.caveat(self.now):
            return []
        return self._publishable(list(self.manager.records()))

    def tick_at(self, now: float) -> Tick | None:
        """A tick up to the time from which readings may still be on their way, if it could change anything."""
        tick = Tick(now - self._clocks.delay.longest() - self.links.behind(now - self.skew))
        steady = tick.time - self.skew
        if not self.manager.due() < steady:
            return None
        horizon = self.manager.horizon(steady)
        return Tick(horizon + self.skew) if horizon < steady else tick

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
            first = link.first_arrival(message, message.received - self.skew)
            for observation in self.router.from_message(message):
                if link.was_stopped and link.state == "catching up":
                    self.skew += self._time_lost(observation, message)
                observations += self._dated(observation, message, link, first)
        link.hear(batch.messages[-1].received - self.skew, len(batch.messages))
        self.now = max(self.now, link.heard)
        if batch.source != BROKER:
            for observation in observations:
                self.links.carries(batch.source, f"{observation.estimate}.{observation.sensor}")
        if self.hear is not None:
            self.hear([replace(o, time=o.time + self.skew) for o in observations] if self.skew else observations)
        return self.manager.observe(*observations)

    def _time_lost(self, reading: Observation, message: Message) -> float:
        """A host with no clock battery does not know how long it was off. The stamps of its backlog show it."""
        if reading.time == message.received or message.retained:
            return 0.0
        name = f"{reading.estimate or ''}.{reading.sensor}"
        return jump_of(-self._clocks.lead(name, reading.time, message.received - self.skew, self.skew)).seconds

    def _dated(self, reading: Observation, message: Message, link: Link, first: float | None) -> list[Observation]:
        """In steady time. One that may be old is left out, unless its stamp or its `first` arrival tells how old."""
        estimate, is_stamped = reading.estimate or "", reading.time != message.received
        name = f"{estimate}.{reading.sensor}"
        if is_stamped and message.retained:
            if self._clocks.believes_retained(name, reading.time - self.skew, message.received - self.skew):
                return [at(reading, reading.time - self.skew)]
            self.tally.skip("retained, of unknown age")
            return []
        now = message.received - self.skew
        waited = link.waited(now)
        may_be_old = waited > self.config.limits.backlog
        if is_stamped:
            arrival = Arrival(now, self.skew, waited, may_be_old)
            dated = self._clocks.dated(name, reading, arrival, self.config.lateness_of(estimate))
            if dated is not None:
                return dated
        elif not may_be_old:
            link.has_misdated |= waited > BEHIND and link.state == "catching up"
            return [at(reading, now)]
        if first is not None:
            return [at(reading, first)]
        why = "waited for this daemon, which is behind" if link.state == "behind" else "waited out an outage"
        self.tally.skip("queued, of unknown age", message.topic, f"it {why}, and has no usable time")
        return []

    def _explained(self, output: Record | Event, caveat: str | None) -> Record | Event:
        """Adds what the engine cannot know: the topics, and that the daemon is behind."""
        if output.reason == NEVER_HEARD:
            sensors = self.config.estimate_of(output.estimate).sensors.values()
            topics = ", ".join(dict.fromkeys(sensor.topic for sensor in sensors if sensor.topic))
            advice = "check the topics, the fields and the broker's access list"
            return replace(output, reason=f"{NEVER_HEARD} on {topics}; {advice}") if topics else output
        if caveat and isinstance(output, Record) and output.status is not Status.STALE:
            status = Status.DEGRADED if output.status is Status.OK else output.status
            return replace(output, status=status, reason="; ".join(filter(None, [caveat, output.reason])))
        return output

    def _has_moved(self, output: Event) -> bool:
        """An estimate that this shard no longer has, but another does, must keep its retained record."""
        if output.status != FORGOTTEN:
            return False
        return self.config.find_estimate(output.estimate) is not None and not self.config.owns(output.estimate)

    def _publishable(self, outputs: list[Output]) -> list[Record | Event]:
        if not outputs:
            return []
        published: list[Record | Event] = []
        caveat = self.links.caveat(self.now)
        for output in outputs:
            if isinstance(output, Skipped):
                self.tally.note(replace(output, time=output.time + self.skew) if self.skew else output)
            elif isinstance(output, Record) or not self._has_moved(output):
                published.append(self._explained(output, caveat) if caveat or output.reason else output)
        published = self.links.explain_outages(published, self.now)
        return [self._on_the_hosts_clock(output) for output in published] if self.skew else published

    def _on_the_hosts_clock(self, output: Record | Event) -> Record | Event:
        if isinstance(output, Event):
            return replace(output, time=output.time + self.skew)
        expires = None if output.expires is None else min(output.expires + self.skew, LATEST_TIME)
        return replace(output, time=output.time + self.skew, expires=expires)

    def records(self) -> list[Record]:
        """Each estimate's latest."""
        return [item for item in self._publishable(list(self.manager.records())) if isinstance(item, Record)]

    def reconfigure(self, config: Config) -> list[Record | Event]:
        """Keeps what was learned of every sensor that still reads the same device."""
        router = Router(config, self.tally)
        router.load(self.router.save())
        outputs = self.manager.revise()
        self.manager = DaemonManager(config.to_engine(), self.manager.snapshot())
        for name in config.own_estimates():
            before = origins(self.config, name)
            for sensor, now in origins(config, name).items():
                if before.get(sensor, now) != now:
                    outputs += self.manager.reset(name, sensor)
        self.config, self.router = config, router
        return self._publishable(outputs)

    def save(self) -> dict[str, Any]:
        """As strict JSON data. `learned` has the engine's version. The rest has the journal's."""
        return self._with(self.manager.save()) | {"declarations": declarations_of(self.config)}

    def snapshot(self) -> dict[str, Any]:
        """The same with no declarations, and with many estimates left packed."""
        return self._with(self.manager.snapshot())

    def _with(self, learned: dict[str, Any]) -> dict[str, Any]:
        return {
            "skew": self.skew,
            "now": self.now,
            "links": self.links.save(),
            "clocks": self._clocks.save(),
            "router": self.router.save(),
            "learned": learned,
        }

    def load(self, saved: dict[str, Any], learned: bool = True) -> None:
        """Takes over what still fits of a saved state, with or without what was `learned`."""
        if learned:
            self.manager = DaemonManager(self.config.to_engine(), saved["learned"])
        self.skew, self.now = saved["skew"], saved["now"]
        self.links.load(saved["links"])
        self._clocks.load(saved["clocks"], self.skew)
        self.router.load(saved["router"])
