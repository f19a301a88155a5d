"""Reads a column's heading as a person would: its unit apart, and its letter case and spacing no matter."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Final

# A short list and not pint's, in which (in), (a) and (bar) are all units, and so is nearly any room's abbreviation.
_UNIT_LIST: Final = """
    °C °F K C F degC degF Cel celsius fahrenheit kelvin % %RH percent ppm ppb µg/m³ µg/m3 ug/m3 mg/m3 mg/l g/kg g/m3
    Pa hPa kPa MPa mbar psi mmHg inHg lx lux W/m² W/m2 V mV mA W kW Wh kWh Hz rpm dB dBm m cm mm km ft m/s km/h mph
    m/s² m/s2 ° deg degrees rad rad/s kg g l ml l/min m³ m3 m³/h m3/h s ms µs us ns min h
"""
_UNITS: Final = {unit: unit for unit in _UNIT_LIST.split()} | {"μs": "µs", "μg/m³": "µg/m³"}
# Where a sheet has changed the letter case. mV and MV differ, and one letter is too little to go by.
_ANY_CASE: Final = {unit.lower(): unit for unit in _UNITS if len(unit) > 1 and unit not in ("MPa", "mV", "mA")}
_BRACKETED: Final = re.compile(r"(.+)[(\[（]([^()\[\]]{1,12})[)\]）]", re.DOTALL)
_TRAILING: Final = re.compile(r"(.*[^,/ ])[,/ ]{0,3}([°º˚] ?[CFcf]|[℃℉]|%(?:RH)?)", re.DOTALL)
_SPACING: Final = re.compile(r"[\s_-]+")
# No heading is longer, and the patterns above need not try a whole page of text.
_LONGEST: Final = 200
_MOST_LISTED: Final = 20


def known_unit(text: str) -> str | None:
    text = text.replace("º", "°").replace("˚", "°").replace("℃", "°C").replace("℉", "°F").replace(" ", "")
    return _UNITS.get(text) or _ANY_CASE.get(text.lower())


def split_unit(heading: str) -> tuple[str, str | None]:
    """`Air (°C)`, `Air [°C]` and `Air, °C` are all ("Air", "°C")."""
    found = len(heading) <= _LONGEST and (_BRACKETED.fullmatch(heading) or _TRAILING.fullmatch(heading))
    if found and (unit := known_unit(found[2])):
        return found[1].strip(), unit
    return heading, None


def without_brackets(heading: str) -> str:
    found = len(heading) <= _LONGEST and _BRACKETED.fullmatch(heading)
    return found[1].strip() if found else heading


def folded(name: str) -> str:
    """What is the same in `North Bench`, `north_bench` and `northBench`."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
