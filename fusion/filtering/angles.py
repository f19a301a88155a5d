"""An angle is a level on an unwound line: each reading is moved by whole turns to where it was expected."""

import math


def nearest_turn(value: float, expected: float, circle: float) -> float:
    """`value` plus the whole turns that bring it nearest `expected`. A `circle` of 0 is a line."""
    return value - circle * math.floor((value - expected) / circle + 0.5) if circle else value


def wrapped(value: float, circle: float) -> float:
    """In [0, circle)."""
    if not circle:
        return value
    inside = value % circle
    return inside if inside < circle else 0.0  # a tiny negative number rounds up to the whole turn


def most_central(values: list[float], circle: float) -> float:
    """The value nearest all the others, from which to unwind them."""
    ranked = [(sum([abs(nearest_turn(other, value, circle) - value) for other in values]), value) for value in values]
    return min(ranked)[1]
