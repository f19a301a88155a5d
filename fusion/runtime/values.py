"""Reads numbers and times from text, for payloads and logs alike."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, Final

from fusion.engine.observation import EARLIEST_TIME, LATEST_TIME

NO_VALUE: Final = frozenset({"", "nan", "-nan", "+nan", "null", "none", "na", "n/a", "unknown", "unavailable"})
# Unix seconds stay below 1e11 until the year 5138, and milliseconds have been above it since 1973.
_LARGEST_SECONDS: Final = 1e11
_SUBSECOND_UNITS: Final = (1, 10**3, 10**6, 10**9)


def parse_value(text: str) -> float | str | None:
    """A number, `None` for a mark that means "no value", or else the text itself."""
    text = text.strip()
    try:
        number = float(text)
    except ValueError:
        return None if text.lower() in NO_VALUE else text
    if "_" in text:  # Python reads 1_0 as ten
        return text
    return None if math.isnan(number) else number


def leaves(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested JSON objects, with its keys joined by dots."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, parse_value(value) if isinstance(value, str) else value


def epoch_unit(number: float) -> float:
    """How many of a Unix time's units make a second, or NaN for a number too large to be one."""
    return next((unit for unit in _SUBSECOND_UNITS if abs(number) < _LARGEST_SECONDS * unit), math.nan)


def parse_time(raw: object, zone: tzinfo = UTC) -> float:
    """Unix seconds from an ISO 8601 date, or from Unix seconds, ms, µs or ns. `zone` serves a date that has none."""
    number = parse_value(raw) if isinstance(raw, str) else raw
    time = math.nan
    if isinstance(number, str):
        try:
            moment = datetime.fromisoformat(number.upper())
            time = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        except (ValueError, OverflowError):
            pass
    elif isinstance(number, int | float) and not isinstance(number, bool):
        unit = epoch_unit(number)
        time = math.nan if math.isnan(unit) else number / unit
    if not EARLIEST_TIME <= time <= LATEST_TIME:
        raise ValueError(f"{raw!r} is not a time; write it like 2026-03-10T12:00:00Z, or as Unix seconds")
    return time
