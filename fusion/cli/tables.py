"""Records as a table for people."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from rich.table import Table
from rich.text import Text

from fusion.runtime.errors import printable

_COLOURS: Final = {"ok": "green", "starting": "cyan", "degraded": "yellow"}


def _number(value: Any, digits: int) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(_number(part, digits) for part in value)
    return "" if value is None else f"{value:.{digits}g}" if isinstance(value, float | int) else str(value)


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _status(status: str) -> Text:
    return _text(status, _COLOURS.get(status, "red"))


def records_table(records: Iterable[Mapping[str, Any]]) -> Table:
    """One row for each estimate and for each of its sensors, from records in their JSON form."""
    table = Table("", "value", "status", "trust", "noise", "bias", "why", box=None)
    for record in records:
        value = _number(record["value"], 4)
        if record["sd"] is not None:
            value += f" ± {_number(record['sd'], 2)}"
        if value and record["unit"]:
            value += f" {record['unit']}"
        table.add_row(_text(record["estimate"], "bold"), _text(value, "bold"), _status(record["status"]))
        for name, sensor in record["sensors"].items():
            sizes = (f"{sensor['trust']:.2f}", _number(sensor["noise"], 2), _number(sensor["bias"], 2))
            table.add_row(_text(f"  {name}"), "", _status(sensor["status"]), *sizes, _text(sensor.get("reason", "")))
    return table
