"""Every estimate that has sensors, and when each is next due. Where they are many, the idle ones are held packed."""

import heapq
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Final

from fusion.engine.channel import Channel
from fusion.engine.declarations import declarations
from fusion.engine.fleet import fleet_of
from fusion.engine.packed import Form, Packed, form_of, pack, unpack
from fusion.engine.pauses import Pauses
from fusion.engine.record import Event, Output, Record
from fusion.engine.spec import Estimate

# Live, this many estimates stay at hand, in about 5 MB. A daemon with no more than these never packs.
AT_HAND: Final = 200
# Unpacking and packing again costs ten readings' work. So only an estimate whose readings are this many seconds apart
# is packed, or more where that would unpack over `MOST_UNPACKED` a second, which can be half a core.
SELDOM: Final = 10.0
MOST_UNPACKED: Final = 600.0
# Nor is one whose `lateness` spans more readings than this, since unpacking applies them again.
MOST_OPEN: Final = 16.0
# To catch up with its input, a daemon leaves estimates of up to this many sensors unpacked, in 100 to 250 MB.
MOST_SPARED: Final = 15_000
# They are packed again after a grace. A machine that falls behind once more within this many graces is too slow for
# that, and doubles its grace.
RELAPSE: Final = 10
# Unpacking this many takes under a second, for which readings and the broker's keepalive can wait.
MOST_WOKEN: Final = 500
# Far more than a shift of the clock can round a time by, in seconds.
_JUST_AFTER: Final = 1e-3


class Roster:
    """Packing changes no output. An entry of `None` is an estimate to which nothing has happened yet."""

    def __init__(self, specs: Mapping[str, Estimate], pauses: Pauses, is_live: bool) -> None:
        self.specs, self.pauses, self.is_live = dict(specs), pauses, is_live
        distinct = {id(spec): spec for spec in specs.values()}  # many estimates may share one
        outlines = {key: declarations(spec) for key, spec in distinct.items()}
        self.declared: dict[str, Any] = {name: outlines[id(spec)] for name, spec in specs.items()}
        self.fleets = {name: spec.fleet for name, spec in specs.items() if spec.fleet is not None}
        self.sizes: Counter[str] = Counter()  # of each fleet
        self.entries: dict[str, Channel | Packed | None] = {}
        self.is_hurried = False
        self.holding: set[str] = set()  # the estimates that have gathered readings
        self.untold: list[Event] = []  # of estimates that were dropped or restarted on saving or loading
        self._alarms: list[tuple[float, str]] = []
        self._alarm_at: dict[str, float] = {}
        self._forms: dict[str, Form] = {}  # of each spec, and each member of a fleet
        self._spared: dict[str, None] = {}
        self._calm = self._grace = 0  # in uses of any estimate, since the daemon was last behind
        self._recent: OrderedDict[str, None] = OrderedDict()
        forms: dict[int, Form] = {}
        for name, spec in specs.items():
            if fleet_of(name, self.fleets) is not None:
                raise ValueError(f"{name!r} could also be a member of the fleet {fleet_of(name, self.fleets)!r}")
            if spec.inputs():
                continue
            if id(spec) not in forms:
                forms[id(spec)] = form_of(Channel(name, spec, is_live))  # which checks the declarations
            self._forms[name] = forms[id(spec)]
            if spec.fleet is None:
                self.entries[name] = None

    def spec(self, name: str) -> Estimate:
        return self.specs.get(name) or self.specs[fleet_of(name, self.fleets) or name]

    def form(self, name: str) -> Form:
        return self._forms[name]

    def packs(self) -> bool:
        return self.is_live and len(self.entries) > AT_HAND

    def enrol(self, name: str, fleet: str) -> None:
        self.entries[name], self._forms[name] = None, self._forms[fleet]
        self.sizes[fleet] += 1

    def latest(self, name: str) -> Record | None:
        entry = self.entries[name]
        return None if entry is None else entry.latest

    def channel(self, name: str) -> Channel:
        """It must be given to `settle` before another is."""
        entry = self.entries[name]
        if isinstance(entry, Channel):
            return entry
        channel = self.entries[name] = Channel(name, self.spec(name), self.is_live)
        if entry is None:
            channel.adopt_pauses(self.pauses.of(name), self.pauses.singles_out(name))
            return channel
        try:
            unpack(entry, channel, self.pauses.singles_out(name))
        except Exception as error:
            out: list[Output] = []
            channel.restart(error, entry.heard, out)
            self.tell_later(out)
        return channel

    def adopt(self, name: str, packed: Packed) -> bool:
        """Takes it as it is, if its form is the estimate's own."""
        form = self.form(name)
        if packed.form.version != form.version or packed.form.table != form.table:
            return False
        self.entries[name], packed.form = packed, form
        if packed.latest is not None:
            packed.latest.fields = form.fields
        self._set_alarm(name, packed.due)
        return True

    def tell_later(self, out: list[Output]) -> None:
        self.untold += [item for item in out if isinstance(item, Event)]

    def contained(
        self, name: str, work: Callable[[Channel, list[Output]], None], out: list[Output], time: float = -math.inf
    ) -> None:
        channel = self.channel(name)
        try:
            work(channel, out)
        except Exception as error:
            channel.restart(error, max(time, channel.timeline.newest), out)
        self.settle(channel)

    def settle(self, channel: Channel) -> None:
        """Follows any change to a channel: sets its alarm, or frees the place of a member that is gone."""
        name = channel.name
        if channel.gathering.held:
            self.holding.add(name)
        elif self.holding:
            self.holding.discard(name)
        if channel.is_vacant():
            del self.entries[name], self._forms[name]
            self._alarm_at.pop(name, None)
            self._spared.pop(name, None)
            self.sizes[fleet_of(name, self.fleets) or ""] -= 1
            return
        self._set_alarm(name, channel.due)
        if self.packs():
            self._recent[name] = None
            self._recent.move_to_end(name)
            if len(self._recent) > AT_HAND:
                self._pack_if_seldom_used(self._recent.popitem(last=False)[0])
            if self._grace and not self.is_hurried:
                self._calm += 1
                if self._spared and self._calm > self._grace:
                    spared = self._spared.popitem()[0]
                    if spared not in self._recent:
                        self._pack_if_seldom_used(spared)

    def hurry(self, is_behind: bool) -> None:
        if is_behind:
            if self._calm >= RELAPSE * self._grace:
                self._grace = len(self.entries)
            elif self._calm > self._grace:
                self._grace *= 2
            self._calm = 0
        self.is_hurried = is_behind

    def _pack_if_seldom_used(self, name: str) -> None:
        channel = self.entries.get(name)
        if not isinstance(channel, Channel):
            return
        if self.is_hurried and len(self._spared) * len(channel.estimator.members) < MOST_SPARED:
            self._spared[name] = None
        if name in self._spared:
            return
        rate = 0.0
        for member in channel.estimator.members:
            period = member.presence.period()
            rate += 1 / period if period else 0.0
        if rate * max(SELDOM, len(self.entries) / MOST_UNPACKED, channel.spec.lateness / MOST_OPEN) <= 1:
            self.entries[name] = pack(channel, self.form(name)) or channel

    def _set_alarm(self, name: str, due: float) -> None:
        # Readings nearly always put a timeout off, so an early alarm is left to ring and be set again.
        if due < self._alarm_at.get(name, math.inf):
            self._alarm_at[name] = due
            heapq.heappush(self._alarms, (due, name))

    def due(self) -> float:
        if self.untold or self.holding:
            return -math.inf
        return self._alarms[0][0] if self._alarms else math.inf

    def horizon(self, now: float) -> float:
        """How far towards `now` time can pass in one step, where an outage has silenced thousands at once."""
        entries = list(self.entries.values()) if self.packs() else []
        dues = [entry.due for entry in entries if isinstance(entry, Packed) and entry.due < now]
        return min(now, sorted(dues)[MOST_WOKEN] + _JUST_AFTER) if len(dues) > MOST_WOKEN else now

    def ring_alarms(self, now: float, gathering: Mapping[str, object], out: list[Output]) -> None:
        """An estimate that is `gathering` an instant has not been silent; applying the instant sets its alarm again."""
        while self._alarms and self._alarms[0][0] < now:
            time, name = heapq.heappop(self._alarms)
            if self._alarm_at.get(name) == time:
                del self._alarm_at[name]
                entry = self.entries[name]
                if entry is not None and name not in gathering:
                    if entry.due == time:
                        self.contained(name, Channel.ring, out, time)
                    else:
                        self._set_alarm(name, entry.due)
