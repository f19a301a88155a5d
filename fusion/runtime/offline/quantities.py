"""Guesses from a sensor's name what it measures, so that different quantities are not fused by accident."""

import fnmatch
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import pairwise, takewhile
from typing import Final

from fusion.runtime.errors import InputError
from fusion.runtime.offline.headings import folded, listed
from fusion.runtime.units import conversion, measured_in

_WORDS: Final = {
    "temperature": ("temperature", "temperatur", "temp", "ta", "airtemp"),
    "humidity": ("humidity", "hum", "humid", "rh", "feuchte"),
    "pressure": ("pressure", "press", "pres", "baro"),
    "light": ("light", "lux", "illuminance"),
    "co2": ("co2",),
    "battery": ("battery", "batt"),
    "voltage": ("voltage", "volt"),
    "power": ("power",),
    "energy": ("energy",),
    "signal": ("rssi", "linkquality", "lqi", "snr"),
    "speed": ("speed",),
    "direction": ("direction", "heading", "course", "bearing"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng"),
    "altitude": ("altitude", "elevation"),
    "rain": ("rain", "precipitation"),
    "moisture": ("moisture",),
    "occupancy": ("occupancy",),
}
# These share a word or a unit with another quantity, and so are looked for first.
_PHRASES: Final = {
    "dewpoint": "dew point",
    "humidityratio": "humidity ratio",
    "mixingratio": "humidity ratio",
    "vapourpressure": "vapour pressure",
    "vaporpressure": "vapour pressure",
    "deficit": "vapour pressure deficit",
    "setpoint": "set point",
}
# Units that end a name. They count only where no word says more.
_UNIT_WORDS: Final = {"degc": "temperature", "degf": "temperature", "hpa": "pressure"}
_QUANTITY_OF_WORD: Final = {word: quantity for quantity, words in _WORDS.items() for word in words}
_MOST_NAMES_SUGGESTED: Final = 30


def quantity(name: str) -> str | None:
    words = re.findall(r"co2|[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    phrases = words + [first + second for first, second in pairwise(words)]
    for table, candidates in ((_PHRASES, phrases), (_QUANTITY_OF_WORD, words), (_UNIT_WORDS, words)):
        if found := next((table[word] for word in reversed(candidates) if word in table), None):
            return found
    return None


def matching(names: Iterable[str], patterns: str) -> list[str]:
    """The names that match any of the comma-separated globs.

    Letter case counts only where it picks some. Failing all else, `rh` finds `device.rh` and `file:rh`.
    """
    names = list(names)
    chosen: set[str] = set()
    for glob in (patterns, *(part.strip() for part in patterns.split(","))):
        found = [name for name in names if name == glob or fnmatch.fnmatchcase(name, glob)]
        for loose in (folded(glob), f"*[.:]{folded(glob)}"):
            found = found or [name for name in names if fnmatch.fnmatchcase(folded(name), loose)]
        chosen.update(found)
    return sorted(chosen)


def _shared_start(names: list[str]) -> str:
    return "".join(same[0] for same in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False)))


def _pattern(wanted: list[str], names: Iterable[str]) -> str:
    prefix = _shared_start(wanted)
    suffix = _shared_start([name[::-1] for name in wanted])[::-1]
    words = [f"*{word}*" for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]{2,}", wanted[0])]
    ends = sorted([f"*{suffix}", f"{prefix}*"], key=len, reverse=True)
    candidates = (*ends, f"{prefix}*{suffix}", *words) if len(wanted) > 1 else ()
    each = ",".join(wanted[:_MOST_NAMES_SUGGESTED])
    return next((glob for glob in candidates if matching(names, glob) == sorted(wanted)), each)


def require_one_quantity(units: Mapping[str, str | None]) -> None:
    """Raises `InputError`, with a pattern to try, where names or units show different quantities."""
    groups: dict[str, list[str]] = {}
    for name, unit in units.items():
        if found := quantity(name) or (unit and measured_in(unit) in _WORDS and measured_in(unit)):
            groups.setdefault(found, []).append(name)
    if len(groups) <= 1:
        groups = {}
        for name, unit in units.items():
            if unit is not None:
                groups.setdefault(next((known for known in groups if _convertible(unit, known)), unit), []).append(name)
    if len(groups) > 1:
        choices = [f"  --sensors {shlex.quote(_pattern(names, units))} for {found}" for found, names in groups.items()]
        unknown = sorted(set(units).difference(*groups.values()))
        rest = [f"Nothing shows what these measure; add any after a comma: {listed(unknown)}"] if unknown else []
        raise InputError("\n".join(["the log mixes different quantities. Choose one:", *choices, *rest]))


def _convertible(source: str, target: str) -> bool:
    try:
        conversion(source, target)
    except InputError:
        return False
    return True
