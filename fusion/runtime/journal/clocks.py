"""Decides when a reading was taken, from the time that its device put on it and the time that it arrived.

An old stamp may be a slow clock, a buffer that is being emptied, or a dead value that is sent again. Only the next
readings tell them apart: a clock keeps pace with the arrivals, a buffer gains on them, and a dead value stands still.
"""

import logging
import math
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, Final

from fusion.engine.observation import Observation
from fusion.engine.spec import DEFAULT_LATENESS
from fusion.engine.stored import ENGINE
from fusion.runtime.tally import Tally
from fusion.trust import wording

# No delay explains a time in the future. This much is forgiven, since it leaves a peer's readings within `lateness`.
AHEAD: Final = 2.0
# The smallest step between time zones. A time this far before any that the sensor gave is held until it is explained.
FAR_BEHIND: Final = 15 * 60.0
# No buffer is this old: the clock counts from the device's start, or from the default of 1970 or 2000.
UNSET: Final = 10 * 365 * 86_400.0
# A lag is the clock's if it lasts this long, over this many readings. Held readings must stay within `lateness`.
PATIENCE: Final = 2 * DEFAULT_LATENESS
LAGGING_READINGS: Final = 3
HOLDING_TIME: Final = DEFAULT_LATENESS / 2
# A lag is a buffer's if it shrinks by this share of the time that passes, beyond the rounding of stamps to seconds.
CATCHING_UP: Final = 0.1
ROUNDING: Final = 1.0
# Above the rounding of differences between Unix times.
SAME_STAMP: Final = 1e-5
# Names in a fleet come from messages, so their number needs a bound.
MOST_CLOCKS: Final = 100_000
# The holding time, at the default limit on a topic's rate.
MOST_HELD: Final = 2_500
# The longest delay of a reading is remembered for one to two of these.
DELAY_MEMORY: Final = 60.0


@dataclass(frozen=True, slots=True)
class Arrival:
    """In steady time, which is the host's clock less `skew`. A queue on the way may have held it for `waited`."""

    time: float
    skew: float
    waited: float
    may_be_old: bool  # so that its arrival is no time for it


@dataclass(slots=True)
class _Clock:
    believed: float  # the newest time that was given to a reading
    offset: float  # steady time less the device's, which no jump of the host's clock changes
    wrong: bool = False  # whether that differs from the host's
    warned: bool = False
    is_known: bool = False  # whether it has been heard with no queue between, so that `offset` is more than a guess
    lagging: int = 0  # readings in a row that came later than `lateness`
    lagging_since: float = 0.0
    first_lag: float = 0.0
    last: str = ""  # the stamp and value of the last reading, if that was old
    held: list[tuple[Observation, float]] = field(default_factory=list)  # each with its arrival


class Delay:
    """The longest that readings have lately taken to arrive. A shorter silence may be readings on their way."""

    def __init__(self) -> None:
        self._since, self._longest, self._longest_before = -math.inf, 0.0, 0.0

    def note(self, lag: float, arrival: float) -> None:
        if arrival > self._since + DELAY_MEMORY:
            self._since, self._longest, self._longest_before = arrival, 0.0, self._longest
        if lag > self._longest:
            self._longest = min(lag, DEFAULT_LATENESS)

    def longest(self) -> float:
        return max(self._longest, self._longest_before)


def at(reading: Observation, time: float) -> Observation:
    return reading if time == reading.time else replace(reading, time=time)


class DeviceClocks:
    def __init__(self, tally: Tally) -> None:
        self.delay = Delay()
        self._tally = tally
        self._clocks: dict[str, _Clock] = {}

    def dated(self, name: str, reading: Observation, arrival: Arrival, lateness: float) -> list[Observation] | None:
        """The readings to fuse now, in steady time: this one, none, or some that were held too.

        `None` says that this one may be old and nothing tells how old.
        """
        clock, now = self._clock(name, arrival), arrival.time
        clock.is_known |= not arrival.waited
        allowed = max(lateness, DEFAULT_LATENESS) + arrival.waited
        by_host, by_own = reading.time - arrival.skew, reading.time + clock.offset
        if arrival.waited and -AHEAD <= now - by_own <= allowed:
            return self._believed(clock, reading, by_own, arrival)
        if -AHEAD <= now - by_host <= allowed:
            clock.offset, clock.wrong = -arrival.skew, False
            return self._believed(clock, reading, by_host, arrival)

        said, last = repr((reading.time, reading.value)), clock.last
        clock.last = said
        if said == last:
            self._tally.skip("sent again", name, f"the same value and time as before, {_off(now - by_host)}")
            return []
        lag = now - by_own
        if allowed < lag < UNSET:
            is_far = bool(clock.held) or by_own < min(clock.believed, now - arrival.waited) - FAR_BEHIND
            if _is_a_buffer(clock, lag, now) or not (is_far or _has_kept_lagging(clock, now)):
                return self._released(clock, reading, by_own)
            if is_far and not arrival.may_be_old and (not clock.held or now - clock.held[0][1] < HOLDING_TIME):
                self._hold(name, clock, reading, arrival)
                return []
        return None if arrival.may_be_old else self._retimed(name, clock, reading, arrival)

    def _clock(self, name: str, arrival: Arrival) -> _Clock:
        if name not in self._clocks:
            if len(self._clocks) >= MOST_CLOCKS:
                del self._clocks[next(iter(self._clocks))]
            self._clocks[name] = _Clock(arrival.time, -arrival.skew)
        return self._clocks[name]

    def _believed(self, clock: _Clock, reading: Observation, time: float, arrival: Arrival) -> list[Observation]:
        clock.lagging, clock.last = 0, ""
        clock.believed = max(clock.believed, time)
        if not arrival.waited:
            self.delay.note(arrival.time - time, arrival.time)
        return self._released(clock, reading, time) if clock.held else [at(reading, time)]

    @staticmethod
    def _released(clock: _Clock, reading: Observation, time: float) -> list[Observation]:
        """It, and those that were held, are as old as they say."""
        held, clock.held, clock.believed = clock.held, [], time
        return [*(at(old, old.time + clock.offset) for old, _ in held), at(reading, time)]

    def _hold(self, name: str, clock: _Clock, reading: Observation, arrival: Arrival) -> None:
        if not clock.held:
            off = _off(arrival.time + arrival.skew - reading.time)
            self._tally.say(logging.INFO, "clock", f"{name}: a reading's time is {off}; it waits for the next")
        if len(clock.held) < MOST_HELD:
            clock.held.append((reading, arrival.time))
        else:
            self._tally.skip("too frequent", name, "while its clock is in doubt")

    def _retimed(self, name: str, clock: _Clock, reading: Observation, arrival: Arrival) -> list[Observation]:
        held, clock.held = [*clock.held, (reading, arrival.time)], []
        clock.offset, clock.wrong = arrival.time - reading.time, True
        clock.believed, clock.lagging = arrival.time, 0
        self._tally.retimed += len(held)
        if not clock.warned:
            clock.warned = True
            line = f"{name}: its clock is {_off(clock.offset + arrival.skew)}; using arrival times while it is off"
            self._tally.say(logging.WARNING, "clock", line)
        return [at(old, time) for old, time in held]

    def believes_retained(self, name: str, time: float, arrival: float) -> bool:
        """Whether a retained reading's time can be taken. Its age is unknown, so it says nothing of the clock."""
        clock = self._clocks.get(name)
        return -AHEAD <= arrival - time <= FAR_BEHIND and not (clock and clock.wrong)

    def lead(self, name: str, stamp: float, arrival: float, skew: float) -> float:
        """For a stamp in the host's future, how far it lies beyond its arrival by its clock as last heard. Else 0."""
        clock = self._clocks.get(name)
        if clock is None or not clock.is_known or stamp - skew - arrival <= AHEAD:
            return 0.0
        lead = stamp + clock.offset - arrival
        return lead if AHEAD < lead < UNSET else 0.0

    def doubt_all(self) -> None:
        """After the host's clock has moved, no device's is taken for the same until it is seen to agree with it."""
        for clock in self._clocks.values():
            clock.wrong = True

    def forget(self, name: str) -> None:
        self._clocks.pop(name, None)

    def save(self) -> list[list[Any]]:
        """As columns: the names, and then each field. A table for each clock would be five times the size."""
        clocks = self._clocks.values()
        plain = [list(map(attrgetter(each.name), clocks)) for each in fields(_Clock)[:-1]]
        return [list(self._clocks), *plain, [ENGINE.encode(clock.held) if clock.held else None for clock in clocks]]

    def load(self, saved: list[list[Any]] | dict[str, Any], skew: float) -> None:
        if isinstance(saved, dict):  # from journal 1
            self._clocks = {name: _loaded(clock, skew) for name, clock in saved.items()}
            return
        names, *plain, held = saved
        held = [ENGINE.decode(readings) if readings else [] for readings in held]
        self._clocks = dict(zip(names, map(_Clock, *plain, held), strict=True))


def _loaded(saved: Any, skew: float) -> _Clock:
    if isinstance(saved, list):  # the first release's, which kept no offset
        return _Clock(saved[0], -skew, wrong=saved[1], warned=saved[2], is_known=not saved[1])
    return _Clock(**{key: ENGINE.decode(value) for key, value in saved.items()})


def _off(lag: float) -> str:
    return f"{wording.duration(abs(lag))} {'behind' if lag > 0 else 'ahead of'} this host's"


def _is_a_buffer(clock: _Clock, lag: float, now: float) -> bool:
    """Counts a lagging reading. A lag that moves unlike any clock's, even one that has stopped, starts a new count."""
    elapsed, shrunk = now - clock.lagging_since, clock.first_lag - lag
    has_stopped = abs(shrunk + elapsed) < SAME_STAMP
    has_moved = clock.lagging > 0 and not has_stopped and abs(shrunk) > ROUNDING + CATCHING_UP * elapsed
    if has_moved or not clock.lagging:
        clock.lagging, clock.lagging_since, clock.first_lag = 0, now, lag
    clock.lagging += 1
    return has_moved


def _has_kept_lagging(clock: _Clock, now: float) -> bool:
    return now - clock.lagging_since >= PATIENCE and clock.lagging >= LAGGING_READINGS
