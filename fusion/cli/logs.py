"""The options of the commands that read logs."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fusion.runtime.errors import InputError

if TYPE_CHECKING:
    from datetime import tzinfo

    from fusion.runtime.adapters import LogOptions

_PANEL = "Where a log is ambiguous"


class Order(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"
    SERIAL = "serial"


class Occurrence(StrEnum):
    FIRST = "first"
    SECOND = "second"


class Mark(StrEnum):
    POINT = "point"
    COMMA = "comma"


Timezone = Annotated[
    str | None,
    typer.Option(help="For times with no zone: Europe/Paris or +01:00. Default: UTC.", rich_help_panel=_PANEL),
]
DateOrder = Annotated[
    Order | None,
    typer.Option(help="How to read 03/04/2026. serial: a spreadsheet's day numbers.", rich_help_panel=_PANEL),
]
RepeatedHour = Annotated[
    Occurrence | None, typer.Option(help="Which is meant of the hour that autumn repeats.", rich_help_panel=_PANEL)
]
Decimal = Annotated[Mark | None, typer.Option(help="The decimal mark: how to read 1,234.", rich_help_panel=_PANEL)]
TimeColumn = Annotated[str | None, typer.Option(help="The column or key that holds the time.", rich_help_panel=_PANEL)]
Period = Annotated[
    str | None, typer.Option(help="The time between rows, such as 5s, in a log with no times.", rich_help_panel=_PANEL)
]
Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet to read.", rich_help_panel=_PANEL)]
ByFile = Annotated[
    bool, typer.Option("--by-file", help="Each file has its own sensors, named FILE:COLUMN.", rich_help_panel=_PANEL)
]


def log_options(
    timezone: str | None = None,
    date_order: Order | None = None,
    repeated_hour: Occurrence | None = None,
    decimal: Mark | None = None,
    time_column: str | None = None,
    period: str | None = None,
    sheet: str | None = None,
    by_file: bool = False,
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
        by_file=by_file,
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
    from fusion.runtime.config.inputs import zone_named

    try:
        return zone_named(name)
    except ValueError as error:
        raise InputError(f"--timezone: {error}") from None
