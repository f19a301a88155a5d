"""Readings of several numbers, as payloads and table cells give them."""

import math
import re
from typing import Any, Final

from fusion.engine.observation import Value
from fusion.runtime.values import parse_value

_SEPARATORS: Final = re.compile(r"\s*[,;|]\s*|\s+")


def parse_vector(value: Any, names: tuple[tuple[str, ...], ...] = ()) -> list[float] | None:
    """From a number, a list, text such as "1.5 2.5" or "[1.5, 2.5]", or an object with one of each of `names`.

    `None` if a part is marked as having no value. Raises `ValueError` for anything else.
    """
    if isinstance(value, dict):
        lowered = {str(key).lower(): part for key, part in value.items()}
        keys = [next((name for name in spellings if name in lowered), None) for spellings in names]
        if len(keys) < 2 or None in keys[:2]:
            raise ValueError(f"{value!r} is not a list of numbers; pick one with `field`")
        parts = [lowered[key] for key in keys if key is not None]
    elif isinstance(value, str):
        parts = _SEPARATORS.split(value.strip("[]() \t"))
    else:
        parts = list(value) if isinstance(value, list | tuple) else [value]
    parts = [parse_value(part) if isinstance(part, str) else part for part in parts]
    if None in parts:
        return None
    if any(isinstance(part, bool) or not isinstance(part, float | int) or not math.isfinite(part) for part in parts):
        raise ValueError(f"{value!r} is not a finite number or a list of them")
    return [float(part) for part in parts]


def as_value(numbers: list[float] | None) -> Value:
    return None if numbers is None else numbers[0] if len(numbers) == 1 else tuple(numbers)
