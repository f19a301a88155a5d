"""Resolves a pair of units to a scale and an offset, once."""

import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any, Final

from fusion.runtime.errors import InputError

# As devices and people write them. pint would read C as coulomb and F as farad.
_SPELLINGS: Final = {
    "degC": ("C", "°C", "°c", "Cel", "celsius", "Celsius", "deg C", "degc"),
    "degF": ("F", "°F", "°f", "fahrenheit", "Fahrenheit", "deg F", "degf"),
    "percent": ("%", "%RH", "% RH", "RH%", "%rh"),
    "degree": ("°", "deg"),
    "km/h": ("kph", "kmh"),
    "mmHg": ("mm Hg",),
}
_ALIASES: Final = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_LONGEST_UNIT: Final = 40


@dataclass(frozen=True, slots=True)
class Conversion:
    """target = scale · source + offset. A difference, such as a standard deviation, takes the scale alone."""

    scale: float = 1.0
    offset: float = 0.0


def _canonical(unit: str) -> str:
    # º (the ordinal mark) and ˚ (the ring) are often typed for the degree sign.
    unit = unit.strip().replace("º", "°").replace("˚", "°").replace("℃", "°C").replace("℉", "°F")
    unit = unicodedata.normalize("NFC", unit).replace("° ", "°")
    return _ALIASES.get(unit, unit)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _parse(unit: str) -> Any:
    name = _canonical(unit)
    try:
        # pint evaluates powers, so a tower of them from a payload would never finish.
        if len(name) > _LONGEST_UNIT or any(part.count("^") > 1 for part in name.replace("**", "^").split("/")):
            raise ValueError(name)
        return _registry().Unit(name)
    except Exception:  # pint raises many unrelated types for text that it cannot parse
        raise InputError(f"{unit!r} is not a known unit; write it like °C, hPa, m/s or %") from None


@cache
def conversion(source: str | None, target: str | None) -> Conversion:
    """Where either unit is missing, values pass unchanged. Raises `InputError` for incompatible units."""
    if source is None or target is None or _canonical(source) == _canonical(target):
        return Conversion()
    quantity, old, new = _registry().Quantity, _parse(source), _parse(target)
    try:
        zero, one, two = (float(quantity(value, old).to(new).magnitude) for value in (0.0, 1.0, 2.0))
    except TypeError:
        raise InputError(f"{source} cannot be converted to {target}; they measure different things") from None
    # Rounding removes what the subtraction adds, so that 68 °F is 20 °C to the last digits.
    scale = float(f"{one - zero:.13g}") if zero else one
    if abs(two - zero - 2 * scale) > 1e-9 * abs(scale):
        raise InputError(f"{source} is not linear in {target}; convert it before it reaches fusion")
    return Conversion(scale, zero)
