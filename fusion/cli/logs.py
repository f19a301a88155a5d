"""The options of the commands that read logs."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fusion.runtime.errors import InputError, suggestion

if TYPE_CHECKING:
    from datetime import tzinfo

    from fusion.runtime.adapters import LogOptions

_PANEL = "Where a log is ambiguous"


class Order(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class Occurrence(StrEnum):
    FIRST = "first"
    SECOND = "second"


class Mark(StrEnum):
    POINT = "point"
    COMMA = "comma"


Timezone = Annotated[
    str | None,
    typer.Option(help="For times with no zone: Europe/Paris, +01:00 or local. Default: UTC.", rich_help_panel=_PANEL),
]
DateOrder = Annotated[Order | None, typer.Option(help="How to read 03/04/2026.", rich_help_panel=_PANEL)]
RepeatedHour = Annotated[
    Occurrence | None, typer.Option(help="Which is meant of the hour that autumn repeats.", rich_help_panel=_PANEL)
]
Decimal = Annotated[Mark | None, typer.Option(help="The decimal mark: how to read 1,234.", rich_help_panel=_PANEL)]
TimeColumn = Annotated[str | None, typer.Option(help="The column or key that holds the time.", rich_help_panel=_PANEL)]
Period = Annotated[
    str | None, typer.Option(help="The time between rows, such as 5s, in a log with no times.", rich_help_panel=_PANEL)
]
Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet to read.", rich_help_panel=_PANEL)]


def log_options(
    timezone: str | None = None,
    date_order: Order | None = None,
    repeated_hour: Occurrence | None = None,
    decimal: Mark | None = None,
    time_column: str | None = None,
    period: str | None = None,
    sheet: str | None = None,
) -> "LogOptions":
    from fusion.runtime.adapters import LogOptions

    return LogOptions(
        zone=None if timezone is None else _zone(timezone),
        date_order=None if date_order is None else date_order.value,
        repeated_hour=None if repeated_hour is None else repeated_hour.value,
        decimal=None if decimal is None else decimal.value,
        time_column=time_column,
        period=None if period is None else _period(period),
        sheet=sheet,
    )


def _period(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from fusion.runtime.config.fields import PositiveDuration
    from fusion.runtime.values import parse_value

    try:
        return float(TypeAdapter(PositiveDuration).validate_python(parse_value(text)))
    except ValidationError:
        raise InputError(f"--period: {text!r} is not a duration; write it like 250ms, 5s or 1m") from None


def _zone(name: str) -> "tzinfo":
    import os
    import zoneinfo
    from datetime import UTC, datetime
    from pathlib import Path

    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if name.lstrip("UTCGM").startswith(("+", "-")):
            offset = name.lstrip("UTCGM")
            hours, colon, minutes = offset[1:].partition(":")
            return datetime.strptime(f"{offset[0]}{hours:0>2}{colon}{minutes}".ljust(5, "0"), "%z").tzinfo or UTC
        if name == "local":
            name = os.environ.get("TZ", "").lstrip(":") or str(Path("/etc/localtime").resolve())
            name = name.rpartition("zoneinfo/")[2]
        return zoneinfo.ZoneInfo(name)
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        if name.lower() in known:
            return zoneinfo.ZoneInfo(known[name.lower()])
        hint = suggestion(name, known.values())
        hint = hint if hint.startswith("did you") else "write it like Europe/Paris or +01:00"
        raise InputError(f"--timezone: {name!r} is not a known zone; {hint}") from None
