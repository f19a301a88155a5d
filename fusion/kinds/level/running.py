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


def clip(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


def square(value: float) -> float:
    return value * value


def bell(error: float, variance: float) -> float:
    return math.exp(-0.5 * min(error * error / variance, _FAR_TAIL))


def normal(error: float, variance: float) -> float:
    return bell(error, variance) / math.sqrt(math.tau * variance)
