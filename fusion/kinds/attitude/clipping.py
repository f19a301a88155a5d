"""Notices a gyro at the end of its range: an axis rises to a value and stays exactly there, while others change."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.kinds.attitude.rotation import DEGREE, Vector, scaled, square

# No gyro has a smaller range than this.
SMALLEST_RANGE: Final = 100 * DEGREE
# A smooth peak or a steady spin repeats a rounded value too. So clipping takes FEW_REPEATS after a rise by the share
# STEEP over two readings, which is many times the rounding, and MANY_REPEATS after a gentler one.
STEEP: Final = 0.005
FEW_REPEATS: Final = 2
MANY_REPEATS: Final = 20
# After these seconds at its limit, a gyro may be missing as much again.
RISE_TIME: Final = 0.1


@dataclass(slots=True)
class Clipping:
    peak: float = 0.0  # of any axis, since all were last slow
    rise: float = 0.0  # with the last change, and with the last two
    approach: float = 0.0
    repeats: int = 0
    limit: float = 0.0  # of the latest run of clipped readings, and its times
    began: float = -math.inf
    ended: float = -math.inf
    excess: Vector = (0.0, 0.0, 0.0)  # the rate that its last reading may have missed

    def watch(self, time: float, last_time: float, rate: Vector, last: Vector) -> None:
        largest = _largest(rate)
        if largest < SMALLEST_RANGE:
            self.peak, self.repeats = 0.0, 0
            return
        held = (_held(rate[0], last[0]), _held(rate[1], last[1]), _held(rate[2], last[2]))
        if _largest(held) < max(self.peak, largest):
            rise = largest - _largest(last)
            self.rise, self.approach, self.repeats = rise, self.rise + rise, 0
        elif rate != last:
            self.repeats += 1
        self.peak = max(self.peak, largest)
        if not self.limit or self.ended != last_time:
            if self.repeats < (FEW_REPEATS if self.approach > STEEP * largest else MANY_REPEATS):
                return
            self.limit, self.began = largest, time - (self.repeats + 1) * (time - last_time)
        if square(held):
            self.ended, self.excess = time, scaled(held, min(1.0, (time - self.began) / RISE_TIME))


def _largest(rate: Vector) -> float:
    return max(abs(rate[0]), max(abs(rate[1]), abs(rate[2])))


def _held(part: float, last: float) -> float:
    return part if part == last and abs(part) >= SMALLEST_RANGE else 0.0
