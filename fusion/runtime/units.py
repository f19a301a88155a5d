"""Resolves a pair of units to a scale and an offset, once."""

import math
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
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
    "knot": ("kn", "kt", "kts", "knots"),
    "lx": ("lux",),
}
_ALIASES: Final = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_LONGEST_UNIT: Final = 40
# Payloads name units too, so the number of pairs that are remembered needs a bound.
_PAIRS_REMEMBERED: Final = 1024
# What devices send, each as a multiple of its quantity's first. pint knows the rest, but is slow to load.
_COMMON: Final[dict[str, dict[str, float]]] = {
    "temperature": {"degC": 1, "degF": 5 / 9, "K": 1},
    "pressure": {"Pa": 1, "hPa": 100, "mbar": 100, "kPa": 1e3, "bar": 1e5, "psi": 6894.757293168, "mmHg": 133.3223874},
    "speed": {"m/s": 1, "km/h": 1 / 3.6, "mph": 0.44704, "knot": 1852 / 3600},
    "length": {"m": 1, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "in": 0.0254, "ft": 0.3048},
    "angle": {"degree": 1, "rad": 180 / math.pi},
    "ratio": {"percent": 1, "ppm": 1e-4},
    "voltage": {"V": 1, "mV": 1e-3},
    "current": {"A": 1, "mA": 1e-3},
    "power": {"W": 1, "mW": 1e-3, "kW": 1e3},
    "energy": {"J": 1, "Wh": 3600, "kWh": 3.6e6},
    "illuminance": {"lx": 1},
}
# The reading at 0 °C.
_ZEROS: Final = {"degF": 32.0, "K": 273.15}


@dataclass(frozen=True, slots=True)
class Conversion:
    """target = scale · source + offset. A difference, such as a standard deviation, takes the scale alone."""

    scale: float = 1.0
    offset: float = 0.0


def canonical(unit: str) -> str:
    # º (the ordinal mark) and ˚ (the ring) are often typed for the degree sign.
    unit = unit.strip().replace("º", "°").replace("˚", "°").replace("℃", "°C").replace("℉", "°F")
    unit = unicodedata.normalize("NFC", unit).replace("° ", "°")
    return _ALIASES.get(unit, unit)


def measured_in(unit: str) -> str | None:
    """The quantity that a common unit measures."""
    name = canonical(unit)
    return next((quantity for quantity, units in _COMMON.items() if name in units), None)


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _parse(unit: str) -> Any:
    name = canonical(unit)
    try:
        # pint evaluates powers, so a tower of them from a payload would never finish.
        if len(name) > _LONGEST_UNIT or any(part.count("^") > 1 for part in name.replace("**", "^").split("/")):
            raise ValueError(name)
        return _registry().Unit(name)
    except Exception:  # pint raises many unrelated types for text that it cannot parse
        raise InputError(f"{unit!r} is not a known unit; write it like °C, hPa, m/s or %") from None


@lru_cache(_PAIRS_REMEMBERED)
def conversion(source: str | None, target: str | None) -> Conversion:
    """Where either unit is missing, values pass unchanged. Raises `InputError` for incompatible units."""
    if source is None or target is None or canonical(source) == canonical(target):
        return Conversion()
    measured, wanted = measured_in(source), measured_in(target)
    if measured is None or wanted is None:
        return _any_conversion(source, target)
    if measured != wanted:
        raise _incompatible(source, target)
    old, new = canonical(source), canonical(target)
    scale = _COMMON[measured][old] / _COMMON[measured][new]
    return Conversion(scale, _ZEROS.get(new, 0.0) - scale * _ZEROS.get(old, 0.0))


def whole_turn(unit: str | None) -> float:
    """A full circle in this unit, or in degrees. Raises `InputError` for a unit that is no angle."""
    return 360 * conversion("°", unit).scale


def _incompatible(source: str, target: str) -> InputError:
    return InputError(f"{source} cannot be converted to {target}; they measure different things")


def _any_conversion(source: str, target: str) -> Conversion:
    quantity, old, new = _registry().Quantity, _parse(source), _parse(target)
    try:
        zero, one, two = (float(quantity(value, old).to(new).magnitude) for value in (0.0, 1.0, 2.0))
    except TypeError:
        raise _incompatible(source, target) from None
    # Rounding removes what the subtraction adds, so that 68 °F is 20 °C to the last digits.
    scale = float(f"{one - zero:.13g}") if zero else one
    if abs(two - zero - 2 * scale) > 1e-9 * abs(scale):
        raise InputError(f"{source} is not linear in {target}; convert it before it reaches fusion")
    return Conversion(scale, zero)
