"""The one owner of every belief."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Final

from fusion.engine.channel import Channel
from fusion.engine.level import Level
from fusion.engine.observation import Observation
from fusion.engine.record import Output, Record, Skipped
from fusion.engine.spec import Estimate

# The layout of `save`. It changes whenever the method's state does.
STATE_VERSION: Final = 1

_by_time: Final = attrgetter("time")


class BeliefManager:
    """Fuses observations into estimates. It has no I/O and no clock: time is always an argument.

    `saved` is the result of an earlier `save`. `skipped` counts the readings that were not used, by cause.
    """

    def __init__(self, estimates: Mapping[str, Estimate], saved: Mapping[str, Any] | None = None) -> None:
        self.skipped: Counter[str] = Counter()
        self._channels: dict[str, Channel] = {}
        self._users: dict[str, list[str]] = {}  # the estimates that have a sensor of each name
        self._alarms: list[tuple[float, str]] = []
        self._alarm_at: dict[str, float] = {}
        for name, spec in estimates.items():
            self._add(name, spec)
        if saved is not None:
            self._restore(saved)

    def observe(self, *observations: Observation) -> list[Output]:
        """Takes readings in any order. Returns the records, events and skipped readings that follow from them."""
        out: list[Output] = []
        batches: dict[str, list[Observation]] = {}
        for observation in sorted(observations, key=_by_time):
            for name in self._addressees(observation, out):
                batches.setdefault(name, []).append(observation)
        for name in sorted(batches):
            self._apply(name, batches[name], out)
        return self._counted(out)

    def advance(self, now: float) -> list[Output]:
        """Lets time pass with no reading. Returns the records and events of the timeouts before `now`."""
        out: list[Output] = []
        self._ring_alarms(now, out)
        return out

    def replay(self, observations: Iterable[Observation]) -> Iterator[Output]:
        """Takes a log in order of time, and gives each instant's final record only."""
        out: list[Output] = []
        gathering: dict[str, list[Observation]] = {}
        now = -math.inf
        for observation in observations:
            if observation.time != now:
                now = observation.time
                self._close_instants(gathering, now, out)
                self._ring_alarms(min([now] + [readings[0].time for readings in gathering.values()]), out)
                yield from self._counted(out)
                out = []
            for name in self._addressees(observation, out):
                gathering.setdefault(name, []).append(observation)
        for name in sorted(gathering):
            self._apply(name, gathering[name], out)
        yield from self._counted(out)

    def latest(self, estimate: str) -> Record | None:
        """The estimate's last record, or `None` before its first reading."""
        return self._channels[estimate].latest

    def reset(self, estimate: str, sensor: str) -> None:
        """Forgets all that was learned of a sensor, as after a probe is replaced. The past can no longer be revised."""
        channel = self._channels.get(estimate)
        if channel is None or sensor not in channel.estimator.spec.sensors:
            raise ValueError(f"there is no sensor {sensor!r} in an estimate {estimate!r}")
        channel.timeline.seal()
        channel.estimator.forget(sensor)

    def save(self) -> dict[str, Any]:
        """All state, as strict JSON data."""
        return {
            "version": STATE_VERSION,
            "skipped": dict(self.skipped),
            "estimates": {name: channel.save() for name, channel in self._channels.items()},
        }

    def _restore(self, saved: Mapping[str, Any]) -> None:
        if saved.get("version") != STATE_VERSION:
            raise ValueError(f"the saved state has version {saved.get('version')}; this release reads {STATE_VERSION}")
        self.skipped.update(saved["skipped"])
        for name, state in saved["estimates"].items():
            channel = self._channels.get(name)
            if channel is not None and channel.estimator.kind == state["kind"]:
                channel.load(state)
                self._set_alarm(name)

    def _add(self, name: str, spec: Estimate) -> None:
        self._channels[name] = Channel((spec.kind or Level()).estimator(name, spec))
        for sensor in spec.sensors:
            self._users.setdefault(sensor, []).append(name)

    def _addressees(self, observation: Observation, out: list[Output]) -> list[str]:
        name = observation.estimate
        if name is None:
            if observation.sensor in self._users:
                return self._users[observation.sensor]
        elif name in self._channels and observation.sensor in self._channels[name].estimator.spec.sensors:
            return [name]
        out.append(Skipped(observation.time, name, observation.sensor, "unknown sensor"))
        return []

    def _apply(self, name: str, readings: list[Observation], out: list[Output]) -> None:
        self._channels[name].observe(readings, out)
        self._set_alarm(name)

    def _close_instants(self, gathering: dict[str, list[Observation]], now: float, out: list[Output]) -> None:
        for name in sorted(gathering):
            timeline = self._channels[name].timeline
            if timeline.cell(now) != timeline.cell(gathering[name][0].time):
                self._apply(name, gathering.pop(name), out)

    def _set_alarm(self, name: str) -> None:
        # Readings nearly always put a timeout off, so an early alarm is left to ring and be set again.
        due = self._channels[name].due
        if due < self._alarm_at.get(name, math.inf):
            self._alarm_at[name] = due
            heapq.heappush(self._alarms, (due, name))

    def _ring_alarms(self, now: float, out: list[Output]) -> None:
        while self._alarms and self._alarms[0][0] < now:
            time, name = heapq.heappop(self._alarms)
            if self._alarm_at.get(name) == time:
                del self._alarm_at[name]
                channel = self._channels[name]
                if channel.due == time:
                    channel.publish(time, out, always=False)
                self._set_alarm(name)

    def _counted(self, out: list[Output]) -> list[Output]:
        for item in out:
            if isinstance(item, Skipped):
                self.skipped[item.cause] += 1
        return out
