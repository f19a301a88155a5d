"""Guesses from a sensor's name what it measures, so that different quantities are not fused by accident."""

import fnmatch
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Final

from fusion.runtime.errors import InputError
from fusion.runtime.units import conversion

_WORDS: Final = {
    "temperature": ("temperature", "temp", "ta", "degc", "degf"),
    "humidity": ("humidity", "hum", "rh"),
    "pressure": ("pressure", "press", "baro", "hpa"),
    "light": ("light", "lux", "illuminance"),
    "co2": ("co2",),
    "battery": ("battery", "batt"),
    "voltage": ("voltage", "volt"),
    "signal": ("rssi", "linkquality"),
}
_QUANTITY_OF_WORD: Final = {word: quantity for quantity, words in _WORDS.items() for word in words}


def quantity(name: str) -> str | None:
    words = re.findall(r"co2|[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    return next((_QUANTITY_OF_WORD[word] for word in reversed(words) if word in _QUANTITY_OF_WORD), None)


def _shared_start(names: list[str]) -> str:
    return "".join(same[0] for same in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False)))


def _pattern(wanted: list[str], others: list[str]) -> str:
    prefix = _shared_start(wanted)
    suffix = _shared_start([name[::-1] for name in wanted])[::-1]
    candidates = (f"*{suffix}", f"{prefix}*", f"{prefix}*{suffix}") if len(wanted) > 1 else ()
    return next((c for c in candidates if not fnmatch.filter(others, c)), wanted[0])


def require_one_quantity(units: Mapping[str, str | None]) -> None:
    """Raises `InputError`, with a pattern to try, where names or units show different quantities."""
    groups: dict[str, list[str]] = {}
    for name in units:
        if (found := quantity(name)) is not None:
            groups.setdefault(found, []).append(name)
    if len(groups) <= 1:
        groups = {}
        for name, unit in units.items():
            if unit is not None:
                groups.setdefault(next((known for known in groups if _convertible(unit, known)), unit), []).append(name)
    if len(groups) > 1:
        choices = "; ".join(
            f"--sensors '{_pattern(names, [name for name in units if name not in names])}' for {found}"
            for found, names in groups.items()
        )
        raise InputError(f"the log mixes different quantities. Choose one: {choices}")


def _convertible(source: str, target: str) -> bool:
    try:
        conversion(source, target)
    except InputError:
        return False
    return True
