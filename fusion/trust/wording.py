"""Sizes and durations as a technician would say them."""

import math

_UNITS_OF_TIME = (("d", 86400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0))


def duration(seconds: float) -> str:
    for name, length in _UNITS_OF_TIME:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {name}"
    return f"{seconds:.2g} s"


def size(amount: float, unit: str | None) -> str:
    """A difference, to two significant digits."""
    decimals = 1 - math.floor(math.log10(abs(amount))) if amount else 0
    return reading(round(abs(amount), decimals), unit)


def reading(value: float, unit: str | None) -> str:
    return f"{value:.6g}{'' if unit in (None, '', '°') else ' '}{unit or ''}"
