"""The memories and small statistics that every stage of a level's trust uses."""

import math
from typing import Final

# Readings that make up "just now", "the present regime" and "usually". Time is counted in readings, so that no
# constant depends on the clock.
RECENT: Final = 10.0
MEMORY: Final = 60.0
LONG: Final = 600.0
# Guards a division, and is nothing beside any real variance. Its square is still above 0.
TINY: Final = 1e-150
# A sensor is there to judge another, or is sound, if it has this much of a vote.
HALF: Final = 0.5
# A squared standard score beyond this has no density that a double can tell from 0.
_FAR_TAIL: Final = 1000.0
# The middle share of the votes that a median averages, so that it moves smoothly as votes change.
MIDDLE: Final = 0.2


def clip(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


def square(value: float) -> float:
    return value * value


def bell(error: float, variance: float) -> float:
    return math.exp(-0.5 * min(error * error / variance, _FAR_TAIL))


def normal(error: float, variance: float) -> float:
    return bell(error, variance) / math.sqrt(math.tau * variance)


class Ballot:
    """Values, each with a vote."""

    def __init__(self) -> None:
        self.entries: list[tuple[float, float]] = []
        self.total = 0.0

    def add(self, value: float, vote: float) -> None:
        if vote > 0:
            self.entries.append((value, vote))
            self.total += vote

    def median(self, band: float = MIDDLE) -> float:
        """The mean over the middle `band` of the votes, or 0 with no votes."""
        self.entries.sort()
        low, high = self.total * (1 - band) / 2, self.total * (1 + band) / 2
        below = mean = taken = 0.0
        for value, vote in self.entries:
            share = min(below + vote, high) - max(below, low)
            if share > 0:
                taken += share
                mean += (value - mean) * (share / taken)
            below += vote
        return mean

    def scatter(self, centre: float) -> float:
        """The mean square distance from `centre`."""
        total = 0.0
        for value, vote in self.entries:
            total += vote * square(value - centre)
        return total / self.total if self.entries else 0.0
