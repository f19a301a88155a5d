"""The one owner of every belief."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Final

from mypy_extensions import mypyc_attr

from fusion.engine.channel import Channel
from fusion.engine.derived import Derived
from fusion.engine.fleet import fleet_of, key_objection
from fusion.engine.observation import Observation
from fusion.engine.packed import Packed
from fusion.engine.pauses import Pauses
from fusion.engine.record import Output, Record, Skipped, log_order
from fusion.engine.restoring import restore, saved_state
from fusion.engine.roster import Roster
from fusion.engine.spec import Estimate
from fusion.engine.timeline import cell_of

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


def _add(reading: Observation, name: str, batches: dict[str, list[Observation]], opened: list[str]) -> None:
    batch = batches.get(name)
    if batch is not None:
        batch.append(reading)
    else:
        batches[name] = [reading]
        opened.append(name)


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
        self.skipped: Counter[str] = Counter()
        pauses = Pauses(dict(estimates), {} if saved is None else saved.get("paused", {}))
        self._roster = Roster(estimates, pauses, live)
        self._derived = Derived(estimates)
        self._users: dict[str, list[str]] = {}  # the estimates that have a sensor of each name
        for name in self._roster.entries:
            for sensor in estimates[name].sensors:
                self._users.setdefault(sensor, []).append(name)
        if saved is not None:
            restore(self._roster, self._derived, self.skipped, saved)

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
        for name in sorted(self._roster.holding):
            if self._roster.channel(name).gathering.has_waited(float(now)):
                self._roster.contained(name, Channel.release, out)
        self._roster.ring_alarms(float(now), {}, out)
        return self._with_derived(self._counted(out))

    def expect(self, now: float) -> None:
        """Readings can come from `now` on. An estimate that never gets one then turns stale as time passes."""
        roster = self._roster
        for name in list(roster.entries):
            entry = roster.entries[name]
            if not isinstance(entry, Packed) or entry.awaits:
                channel = roster.channel(name)
                channel.expect(float(now))
                roster.settle(channel)

    def revise(self) -> list[Output]:
        """Applies the readings that wait, which a change of declarations would otherwise lose."""
        out: list[Output] = []
        for name in sorted(self._roster.entries):
            if isinstance(self._roster.entries[name], Channel):
                self._roster.contained(name, Channel.revise, out)
        return self._with_derived(self._counted(out))

    def due(self) -> float:
        """Up to this time, `advance` has nothing to give."""
        return -math.inf if self._derived.owed else self._roster.due()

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
            self._roster.ring_alarms(now, gathering, out)
            if out and settled > released:
                released = settled
                for output in self._counted(_take_before(out, settled)):  # noqa: UP028, compiles to a plain loop
                    yield output
            for name in self._address(simultaneous, gathering, out):
                _cell_for(cells, self._roster.form(name).window, now).names.append(name)
        for name, readings in gathering.items():
            self._apply(name, readings, out, False)
        self._roster.ring_alarms(now, {}, out)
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
        is_member = estimate not in self._roster.entries and fleet_of(estimate, self._roster.fleets) is not None
        if is_member or estimate in self._derived.specs:
            return self._derived.latest.get(estimate)
        return self._roster.latest(estimate)

    def records(self) -> list[Record]:
        """The last record of every estimate that has one, members of fleets too, by name."""
        latest = [self.latest(name) for name in sorted([*self._roster.entries, *self._derived.latest])]
        return [record for record in latest if record is not None]

    def reset(self, estimate: str, sensor: str) -> list[Output]:
        """Forgets all that was learned of a sensor, as after a probe is replaced. The past can no longer be revised.

        A fleet's name stands for all its members. Returns the revised records and their events.
        """
        out: list[Output] = []
        for name in self._named(estimate, sensor):
            self._roster.contained(name, lambda channel, out: channel.reset(sensor, out), out)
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
        self._roster.pauses.note(estimate, sensor, is_paused)
        out: list[Output] = []
        for name in names:
            self._roster.contained(name, self._follow_pauses, out)
        return self._with_derived(out)

    def _follow_pauses(self, channel: Channel, out: list[Output]) -> None:
        channel.change_pauses(self._roster.pauses.of(channel.name), self._roster.pauses.singles_out(channel.name), out)

    def _named(self, estimate: str, sensor: str) -> list[str]:
        """The channels that a command is for."""
        spec = self._roster.spec(estimate) if estimate in self._roster.entries else self._roster.specs.get(estimate)
        if spec is None or sensor not in spec.sensors:
            raise ValueError(f"there is no sensor {sensor!r} in an estimate {estimate!r}")
        if estimate not in self._roster.fleets:
            return [estimate]
        return sorted(name for name in self._roster.entries if fleet_of(name, (estimate,)))

    def save(self) -> dict[str, Any]:
        """All state, as strict JSON data."""
        return saved_state(self._roster, self._derived, self.skipped, may_pack=False)

    def _with_derived(self, out: list[Output]) -> list[Output]:
        if self._derived.specs:
            out += self._derived.after(out)
        return out

    def _take_untold(self) -> list[Output]:
        out: list[Output] = []
        for event in self._roster.untold:
            latest = self._roster.latest(event.estimate) if event.estimate in self._roster.entries else None
            out += [event] if latest is None else [latest, event]
        self._roster.untold.clear()
        return out

    def _address(
        self, simultaneous: list[Observation], batches: dict[str, list[Observation]], out: list[Output]
    ) -> list[str]:
        """Adds each reading to its estimates' batches. Returns the estimates that had no batch before."""
        opened: list[str] = []
        strangers: list[Observation] = []
        for reading in simultaneous:
            if reading.estimate is None or reading.estimate in self._roster.entries:
                self._deliver(reading, batches, opened, out)
            else:
                strangers.append(reading)
        # By name, so that the order of arrival does not choose who gets a fleet's last place.
        for reading in sorted(strangers, key=_seniority) if strangers else strangers:
            if reading.estimate in self._roster.entries or self._admit(reading, out):
                self._deliver(reading, batches, opened, out)
        return opened

    def _deliver(
        self, reading: Observation, batches: dict[str, list[Observation]], opened: list[str], out: list[Output]
    ) -> None:
        estimate = reading.estimate
        if estimate is not None and reading.sensor in self._roster.form(estimate).sensors:
            _add(reading, estimate, batches, opened)
        elif estimate is None and reading.sensor in self._users:
            for name in self._users[reading.sensor]:
                _add(reading, name, batches, opened)
        else:
            out.append(Skipped(reading.time, estimate, reading.sensor, "unknown sensor"))

    def _admit(self, reading: Observation, out: list[Output]) -> bool:
        """Makes the member that a reading names, or says why not."""
        name = reading.estimate or ""
        fleet = fleet_of(name, self._roster.fleets)
        if fleet is None or reading.sensor not in self._roster.specs[fleet].sensors:
            out.append(Skipped(reading.time, name, reading.sensor, "unknown sensor"))
            return False
        limit = self._roster.fleets[fleet].limit
        objections = [why for why in map(key_objection, name[len(fleet) + 1 :].split("/")) if why]
        if objections:
            out.append(Skipped(reading.time, fleet, reading.sensor, "bad key", objections[0]))
        elif not self._roster.fleets[fleet].keeps(fleet, name):
            pass
        elif reading.value is None:
            if not reading.offline:
                out.append(Skipped(reading.time, name, reading.sensor, "no value"))
        elif self._roster.sizes[fleet] >= limit:
            detail = f"{fleet} has {limit:,} members; raise its `limit`, or shorten its `idle`"
            out.append(Skipped(reading.time, name, reading.sensor, "fleet is full", detail))
        else:
            self._roster.enrol(name, fleet)
        return name in self._roster.entries

    def _apply(self, name: str, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        channel = self._roster.channel(name)
        channel.observe(readings, out, is_final)
        self._roster.settle(channel)

    def _counted(self, out: list[Output]) -> list[Output]:
        for item in out:
            if isinstance(item, Skipped):
                self.skipped[item.cause] += 1
        return out


class DaemonManager(BeliefManager):
    """Adds what only the daemon asks of it."""

    def __init__(self, estimates: Mapping[str, Estimate], saved: Mapping[str, Any] | None = None) -> None:
        super().__init__(estimates, saved, live=True)

    def hurry(self, is_behind: bool) -> None:
        """While the daemon is behind its input, memory is spent to save time. No output changes."""
        self._roster.hurry(is_behind)

    def horizon(self, now: float) -> float:
        """The time to `advance` to, so that it does not take long. Further calls get to `now`."""
        return self._roster.horizon(now)

    def snapshot(self) -> dict[str, Any]:
        """Like `save`, with many estimates left packed. A manager that restores it takes them over."""
        return saved_state(self._roster, self._derived, self.skipped, may_pack=True)
