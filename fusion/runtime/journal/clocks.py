"""Decides whether to believe the time that a device puts on a reading."""

import logging
import math
from dataclasses import astuple, dataclass
from typing import Any, Final

from fusion.engine.spec import DEFAULT_LATENESS
from fusion.runtime.tally import Tally
from fusion.trust import wording

# No delay explains a time in the future. This much is forgiven, since it leaves a peer's readings within `lateness`.
AHEAD: Final = 2.0
# The smallest step between time zones. A time this far before any that a queue could explain is wrong at once.
FAR_BEHIND: Final = 15 * 60.0
# A backlog catches up; a slow clock does not. A lag is the clock's if it lasts this long, over this many readings,
# and shrinks by less than this share of the time that passes.
PATIENCE: Final = 2 * DEFAULT_LATENESS
LAGGING_READINGS: Final = 3
CATCHING_UP: Final = 0.1
# Names in a fleet come from messages, so their number needs a bound.
MOST_CLOCKS: Final = 100_000
# The longest delay of a reading is remembered for one to two of these.
DELAY_MEMORY: Final = 60.0


@dataclass(slots=True)
class _Clock:
    believed: float  # the newest time that was believed
    wrong: bool = False
    warned: bool = False
    lagging: int = 0  # readings in a row that came later than `lateness`
    lagging_since: float = 0.0
    first_lag: float = 0.0
    too_slow: float | None = None  # a lag within `lateness` that proved too long for this sensor's timeout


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


class DeviceClocks:
    def __init__(self, tally: Tally) -> None:
        self.delay = Delay()
        self._tally = tally
        self._clocks: dict[str, _Clock] = {}

    def believes(
        self, name: str, time: float, arrival: float, lateness: float, outage_began: float | None, is_outrun: bool
    ) -> bool:
        """`outage_began` is given while the backlog of an outage is arriving.

        A sensor `is_outrun` if it counts as stale because its lag puts it so far behind its peers.
        """
        clock = self._clocks.get(name)
        if clock is None:
            if len(self._clocks) >= MOST_CLOCKS:
                del self._clocks[next(iter(self._clocks))]
            clock = self._clocks[name] = _Clock(arrival)
        lag = arrival - time
        if -AHEAD <= lag <= (clock.too_slow or max(lateness, DEFAULT_LATENESS)) and not is_outrun:
            clock.wrong, clock.lagging = False, 0
        elif lag < 0 or time < min(clock.believed, outage_began or arrival) - FAR_BEHIND:
            clock.wrong = True
        elif outage_began is not None:
            clock.lagging = 0
        elif not clock.wrong:
            clock.wrong = self._keeps_lagging(clock, lag, arrival)
            if clock.wrong and is_outrun:
                clock.too_slow = min(lag / 2, DEFAULT_LATENESS)
        if not clock.wrong:
            self.delay.note(lag, arrival)
            clock.believed = max(clock.believed, time)
            return True
        self._tally.retimed += 1
        if not clock.warned:
            clock.warned = True
            off = f"{wording.duration(abs(lag))} {'behind' if lag > 0 else 'ahead of'} this host's"
            self._tally.say(
                logging.WARNING, "clock", f"{name}: its clock is {off}; using arrival times while it is off"
            )
        return False

    def believes_retained(self, name: str, time: float, arrival: float) -> bool:
        """Whether a retained reading's time can be taken. Its age is unknown, so it says nothing of the clock."""
        clock = self._clocks.get(name)
        return -AHEAD <= arrival - time <= FAR_BEHIND and not (clock and clock.wrong)

    @staticmethod
    def _keeps_lagging(clock: _Clock, lag: float, arrival: float) -> bool:
        elapsed = arrival - clock.lagging_since
        if not clock.lagging or (elapsed >= PATIENCE and clock.first_lag - lag > CATCHING_UP * elapsed):
            clock.lagging, clock.lagging_since, clock.first_lag, elapsed = 0, arrival, lag, 0.0
        clock.lagging += 1
        return elapsed >= PATIENCE and clock.lagging >= LAGGING_READINGS

    def doubt_all(self) -> None:
        """After the host's clock has moved, no device's is believed until it is seen to agree with it."""
        for clock in self._clocks.values():
            clock.wrong = True

    def forget(self, name: str) -> None:
        self._clocks.pop(name, None)

    def save(self) -> dict[str, Any]:
        return {name: astuple(clock) for name, clock in self._clocks.items()}

    def load(self, saved: dict[str, Any]) -> None:
        self._clocks = {name: _Clock(*clock) for name, clock in saved.items()}
