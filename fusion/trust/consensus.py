"""The centre of several sensors' figures, in which each has one vote."""

from typing import Final

# The standard deviation of a Gaussian, per median absolute deviation.
SD_PER_MAD: Final = 1.4826


def median(values: list[float]) -> float:
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
