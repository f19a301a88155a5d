"""The one owner of every belief."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Final

from mypy_extensions import mypyc_attr

from fusion.engine.channel import Channel
from fusion.engine.declarations import change_between, declarations
from fusion.engine.derived import Derived
from fusion.engine.fleet import fleet_of, key_objection
from fusion.engine.observation import Observation
from fusion.engine.pauses import Pauses
from fusion.engine.record import FORGOTTEN, Event, Output, Record, Skipped, log_order
from fusion.engine.saving import heard, last_told, load_channel, save_channel
from fusion.engine.spec import Estimate
from fusion.engine.stored import ENGINE, STATE_VERSION, NewerStateError
from fusion.engine.timeline import cell_of
from fusion.engine.version1 import upgraded

_by_time: Final = attrgetter("time")


def _seniority(reading: Observation) -> tuple[str, bool]:
    return reading.estimate or "", reading.value is None


def _by_instant(observations: Iterable[Observation]) -> Iterator[list[Observation]]:
    simultaneous: list[Observation] = []
    for reading in observations:
        if simultaneous and reading.time != simultaneous[0].time:
            yield simultaneous
            simultaneous = []
        simultaneous.append(reading)
    if simultaneous:
        yield simultaneous


class _Cell:
    """A cell of a window that is still open in a replay, and the estimates that gather readings in it."""

    def __init__(self, window: float, opened: float) -> None:
        self.window = window
        self.opened = opened
        self.names: list[str] = []


def _cell_for(cells: list[_Cell], window: float, now: float) -> _Cell:
    for cell in cells:
        if cell.window == window:
            return cell
    cells.append(_Cell(window, now))
    return cells[-1]


def _take_before(out: list[Output], time: float) -> list[Output]:
    if len(out) > 1:
        out.sort(key=log_order)
    count = len(out)
    while count and out[count - 1].time >= time:
        count -= 1
    taken = out[:count]
    del out[:count]
    return taken


@mypyc_attr(allow_interpreted_subclasses=True)
class BeliefManager:
    """Fuses observations into estimates. It has no I/O and no clock: time is always an argument.

    `saved` is the result of an earlier `save`, under the same declarations or others. `skipped` counts the readings
    that were not used, by cause. An error in one estimate restarts it, and touches no other.

    `live` allows for a network: learned timeouts have a floor, a sensor is not stale for being late, and
    readings that are late or join an instant may wait a little for further ones, so `advance` must be called.
    """

    def __init__(
        self, estimates: Mapping[str, Estimate], saved: Mapping[str, Any] | None = None, *, live: bool = False
    ) -> None:
        self._is_live = live
        self.skipped: Counter[str] = Counter()
        self._specs = dict(estimates)
        self._declared = {name: declarations(spec) for name, spec in estimates.items()}
        self._fleets = {name: spec.fleet for name, spec in estimates.items() if spec.fleet is not None}
        self._sizes: Counter[str] = Counter()  # of each fleet
        self._pauses = Pauses(self._specs, {} if saved is None else saved.get("paused", {}))
        self._channels: dict[str, Channel] = {}
        self._users: dict[str, list[str]] = {}  # the estimates that have a sensor of each name
        self._alarms: list[tuple[float, str]] = []
        self._alarm_at: dict[str, float] = {}
        self._holding: set[str] = set()  # the estimates that have gathered readings
        self._untold: list[Event] = []  # of estimates that were dropped or restarted on saving or loading
        self._derived = Derived(estimates)
        self._derives = bool(self._derived.specs)
        for name, spec in estimates.items():
            if fleet_of(name, self._fleets) is not None:
                raise ValueError(f"{name!r} could also be a member of the fleet {fleet_of(name, self._fleets)!r}")
            if spec.inputs():
                continue
            channel = self._channel(name, spec)  # for a fleet, this only checks the declarations
            if spec.fleet is None:
                self._channels[name] = channel
                for sensor in spec.sensors:
                    self._users.setdefault(sensor, []).append(name)
        if saved is not None:
            self._restore(saved)

    def _channel(self, name: str, spec: Estimate) -> Channel:
        channel = Channel(name, spec, self._is_live)
        channel.adopt_pauses(self._pauses.of(name), self._pauses.singles_out(name))
        return channel

    def observe(self, *observations: Observation) -> list[Output]:
        """Takes readings in any order. Returns the records, events and skipped readings that follow from them."""
        out = self._take_untold()
        batches: dict[str, list[Observation]] = {}
        for simultaneous in _by_instant(sorted(observations, key=_by_time)):
            self._address(simultaneous, batches, out)
        for name in sorted(batches):
            self._apply(name, batches[name], out, False)
        return self._with_derived(self._counted(out))

    def advance(self, now: float) -> list[Output]:
        """Lets time pass with no reading. Returns the records and events of the timeouts before `now`."""
        out = self._take_untold()
        for name in sorted(self._holding):
            if self._channels[name].gathering.has_waited(float(now)):
                self._contained(name, Channel.release, out)
        self._ring_alarms(float(now), {}, out)
        return self._with_derived(self._counted(out))

    def expect(self, now: float) -> None:
        """Readings can come from `now` on. An estimate that never gets one then turns stale as time passes."""
        for name, channel in list(self._channels.items()):
            channel.expect(float(now))
            self._settle(name)

    def revise(self) -> list[Output]:
        """Applies the readings that wait, which a change of declarations would otherwise lose."""
        out: list[Output] = []
        for name in sorted(self._channels):
            self._contained(name, Channel.revise, out)
        return self._with_derived(self._counted(out))

    def _contained(
        self, name: str, work: Callable[[Channel, list[Output]], None], out: list[Output], time: float = -math.inf
    ) -> None:
        channel = self._channels[name]
        try:
            work(channel, out)
        except Exception as error:
            channel.restart(error, max(time, channel.timeline.newest), out)
        self._settle(name)

    def due(self) -> float:
        """Up to this time, `advance` has nothing to give."""
        if self._untold or self._holding or (self._derives and bool(self._derived.owed)):
            return -math.inf
        return self._alarms[0][0] if self._alarms else math.inf

    def replay(self, observations: Iterable[Observation]) -> Iterator[Output]:
        """Takes a log in order of time, and gives each instant's final record only, by time and then by name.

        Afterwards, only the log's last instant is still open to late readings.
        """
        return self._derived.through(self._replayed(observations))

    def _replayed(self, observations: Iterable[Observation]) -> Iterator[Output]:
        out = self._take_untold()
        gathering: dict[str, list[Observation]] = {}
        cells: list[_Cell] = []
        now = released = -math.inf
        for simultaneous in _by_instant(observations):
            now = settled = simultaneous[0].time
            cells = self._close_cells(cells, now, gathering, out)
            for cell in cells:
                settled = min(settled, cell.opened)
            self._ring_alarms(now, gathering, out)
            if out and settled > released:
                released = settled
                for output in self._counted(_take_before(out, settled)):  # noqa: UP028, compiles to a plain loop
                    yield output
            for name in self._address(simultaneous, gathering, out):
                _cell_for(cells, self._channels[name].timeline.window, now).names.append(name)
        for name, readings in gathering.items():
            self._apply(name, readings, out, False)
        self._ring_alarms(now, {}, out)
        yield from self._counted(sorted(out, key=log_order))

    def _close_cells(
        self, cells: list[_Cell], now: float, gathering: dict[str, list[Observation]], out: list[Output]
    ) -> list[_Cell]:
        """Applies the cells that `now` is past. Returns the others."""
        still_open = []
        for cell in cells:
            if cell_of(now, cell.window) == cell_of(cell.opened, cell.window):
                still_open.append(cell)
            else:
                for name in cell.names:
                    self._apply(name, gathering.pop(name), out, True)
        return still_open

    def latest(self, estimate: str) -> Record | None:
        """The estimate's last record, or `None` before its first reading."""
        is_member = estimate not in self._channels and fleet_of(estimate, self._fleets) is not None
        if is_member or estimate in self._derived.specs:
            return self._derived.latest.get(estimate)
        return self._channels[estimate].latest

    def records(self) -> list[Record]:
        """The last record of every estimate that has one, members of fleets too, by name."""
        latest = [self.latest(name) for name in sorted([*self._channels, *self._derived.latest])]
        return [record for record in latest if record is not None]

    def reset(self, estimate: str, sensor: str) -> list[Output]:
        """Forgets all that was learned of a sensor, as after a probe is replaced. The past can no longer be revised.

        A fleet's name stands for all its members. Returns the revised records and their events.
        """
        out: list[Output] = []
        for name in self._named(estimate, sensor):
            self._contained(name, lambda channel, out: channel.reset(sensor, out), out)
        return self._with_derived(out)

    def pause(self, estimate: str, sensor: str) -> list[Output]:
        """Leaves a sensor's readings out, with no alarm, and keeps what was learned of it. Otherwise like `reset`.

        A fleet's name stands for its later members too.
        """
        return self._set_paused(estimate, sensor, True)

    def resume(self, estimate: str, sensor: str) -> list[Output]:
        """Ends a pause. The sensor's silence counts from the estimate's next reading, or the next `expect`."""
        return self._set_paused(estimate, sensor, False)

    def _set_paused(self, estimate: str, sensor: str, is_paused: bool) -> list[Output]:
        names = self._named(estimate, sensor)
        self._pauses.note(estimate, sensor, is_paused)
        out: list[Output] = []
        for name in names:
            self._contained(name, self._follow_pauses, out)
        return self._with_derived(out)

    def _follow_pauses(self, channel: Channel, out: list[Output]) -> None:
        channel.change_pauses(self._pauses.of(channel.name), self._pauses.singles_out(channel.name), out)

    def _named(self, estimate: str, sensor: str) -> list[str]:
        """The channels that a command is for."""
        spec = self._channels[estimate].spec if estimate in self._channels else self._specs.get(estimate)
        if spec is None or sensor not in spec.sensors:
            raise ValueError(f"there is no sensor {sensor!r} in an estimate {estimate!r}")
        if estimate not in self._fleets:
            return [estimate]
        return sorted(name for name in self._channels if fleet_of(name, (estimate,)))

    def save(self) -> dict[str, Any]:
        """All state, as strict JSON data."""
        estimates = {name: self._saved(name) for name in self._channels}
        return {
            "version": STATE_VERSION,
            "skipped": dict(self.skipped),
            "declared": self._declared,
            "farewells": ENGINE.encode(self._untold),
            "paused": self._pauses.save(),
            "estimates": estimates,
            **({"derived": self._derived.save()} if self._derives else {}),
        }

    def _saved(self, name: str) -> dict[str, Any]:
        channel = self._channels[name]
        try:
            return save_channel(channel)
        except Exception as error:
            out: list[Output] = []
            channel.restart(error, channel.timeline.newest, out)
            self._tell_later(name, out)
            return save_channel(channel)

    def _tell_later(self, name: str, out: list[Output]) -> None:
        self._untold += [item for item in out if isinstance(item, Event)]
        self._settle(name)

    def _restore(self, saved: Mapping[str, Any]) -> None:
        version = saved.get("version")
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"`saved` must be a result of `save()`, but its version is {version!r}")
        if version > STATE_VERSION:
            raise NewerStateError("learned state", version, STATE_VERSION)
        if version == 1:
            saved = upgraded(saved)
        self.skipped.update(saved["skipped"])
        self._untold = ENGINE.decode(saved["farewells"])
        declared = saved["declared"]
        changes = {
            name: change_between(declared[name], new, self._specs[name])
            for name, new in self._declared.items()
            if name in declared
        }
        # Where a limit was lowered, the members that spoke last are the ones kept.
        for name, state in sorted(saved["estimates"].items(), key=lambda item: (-heard(item[1]), item[0])):
            fleet = None if name in declared else fleet_of(name, declared)
            if fleet in self._fleets and not self._fleets[fleet].keeps(fleet, name):
                continue
            change = changes.get(fleet or name)
            fits = (fleet or name) in changes and (change is None or change.fits)
            if fits and fleet in self._fleets and self._sizes[fleet] < self._fleets[fleet].limit:
                self._enrol(name, fleet)
            if fits and name in self._channels:
                out: list[Output] = []
                load_channel(self._channels[name], state, change, out)
                self._tell_later(name, out)
            elif name not in self._channels:
                time, status = last_told(state)
                reason = "it is no longer declared" if fleet is None else "its fleet's configuration changed"
                if status is not None:
                    self._untold.append(Event(time, name, None, FORGOTTEN, status, reason))
        changed = {name for name in self._derived.specs if name not in changes or changes[name] is not None}
        self._untold += self._derived.load(saved.get("derived", {}), self.records(), changed)

    def _with_derived(self, out: list[Output]) -> list[Output]:
        if self._derives:
            out += self._derived.after(out)
        return out

    def _take_untold(self) -> list[Output]:
        out: list[Output] = []
        for event in self._untold:
            channel = self._channels.get(event.estimate)
            out += [event] if channel is None or channel.latest is None else [channel.latest, event]
        self._untold.clear()
        return out

    def _address(
        self, simultaneous: list[Observation], batches: dict[str, list[Observation]], out: list[Output]
    ) -> list[str]:
        """Adds each reading to its estimates' batches. Returns the estimates that had no batch before."""
        opened: list[str] = []
        strangers: list[Observation] = []
        for reading in simultaneous:
            if reading.estimate is None or reading.estimate in self._channels:
                self._deliver(reading, batches, opened, out)
            else:
                strangers.append(reading)
        # By name, so that the order of arrival does not choose who gets a fleet's last place.
        for reading in sorted(strangers, key=_seniority) if strangers else strangers:
            if reading.estimate in self._channels or self._admit(reading, out):
                self._deliver(reading, batches, opened, out)
        return opened

    def _deliver(
        self, reading: Observation, batches: dict[str, list[Observation]], opened: list[str], out: list[Output]
    ) -> None:
        if reading.estimate is None:
            names = self._users.get(reading.sensor) or []
        else:
            names = [reading.estimate] if reading.sensor in self._channels[reading.estimate].estimator.member else []
        if not names:
            out.append(Skipped(reading.time, reading.estimate, reading.sensor, "unknown sensor"))
        for name in names:
            batch = batches.get(name)
            if batch is not None:
                batch.append(reading)
            else:
                batches[name] = [reading]
                opened.append(name)

    def _admit(self, reading: Observation, out: list[Output]) -> bool:
        """Makes the member that a reading names, or says why not."""
        name = reading.estimate or ""
        fleet = fleet_of(name, self._fleets)
        if fleet is None or reading.sensor not in self._specs[fleet].sensors:
            out.append(Skipped(reading.time, name, reading.sensor, "unknown sensor"))
            return False
        limit = self._fleets[fleet].limit
        objections = [why for why in map(key_objection, name[len(fleet) + 1 :].split("/")) if why]
        if objections:
            out.append(Skipped(reading.time, fleet, reading.sensor, "bad key", objections[0]))
        elif not self._fleets[fleet].keeps(fleet, name):
            pass
        elif reading.value is None:
            if not reading.offline:
                out.append(Skipped(reading.time, name, reading.sensor, "no value"))
        elif self._sizes[fleet] >= limit:
            detail = f"{fleet} has {limit:,} members; raise its `limit`, or shorten its `idle`"
            out.append(Skipped(reading.time, name, reading.sensor, "fleet is full", detail))
        else:
            self._enrol(name, fleet)
        return name in self._channels

    def _enrol(self, name: str, fleet: str) -> None:
        self._channels[name] = self._channel(name, self._specs[fleet])
        self._sizes[fleet] += 1

    def _apply(self, name: str, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        self._channels[name].observe(readings, out, is_final)
        self._settle(name)

    def _settle(self, name: str) -> None:
        """Follows any change to a channel: sets its alarm, or frees the place of a member that is gone."""
        channel = self._channels[name]
        if channel.gathering.held:
            self._holding.add(name)
        elif self._holding:
            self._holding.discard(name)
        if channel.is_vacant():
            del self._channels[name]
            self._alarm_at.pop(name, None)
            self._sizes[fleet_of(name, self._fleets) or ""] -= 1
        # Readings nearly always put a timeout off, so an early alarm is left to ring and be set again.
        elif channel.due < self._alarm_at.get(name, math.inf):
            self._alarm_at[name] = channel.due
            heapq.heappush(self._alarms, (channel.due, name))

    def _ring_alarms(self, now: float, gathering: dict[str, list[Observation]], out: list[Output]) -> None:
        """An estimate that is `gathering` an instant has not been silent; applying the instant sets its alarm again."""
        while self._alarms and self._alarms[0][0] < now:
            time, name = heapq.heappop(self._alarms)
            if self._alarm_at.get(name) == time:
                del self._alarm_at[name]
                if name not in gathering:
                    if self._channels[name].due == time:
                        self._contained(name, Channel.ring, out, time)
                    else:
                        self._settle(name)

    def _counted(self, out: list[Output]) -> list[Output]:
        for item in out:
            if isinstance(item, Skipped):
                self.skipped[item.cause] += 1
        return out
