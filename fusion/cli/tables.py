"""Records as a table for people."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Final

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fusion.engine.fields import Fields, Role, headlines
from fusion.runtime.errors import printable
from fusion.trust import wording

_COLOURS: Final = {"ok": "green", "starting": "cyan", "degraded": "yellow"}
# With more estimates than this, only those in trouble are listed.
MOST_IN_FULL: Final = 30
MOST_LISTED: Final = 200
# A pipe has no edge, so nothing is wrapped in one and `grep` sees whole rows.
_PIPE_WIDTH: Final = 10_000
# A millionth of a degree is 11 cm.
_DEGREE_DECIMALS: Final = 6


def _number(value: Any, doubt: Any) -> str:
    """To the second digit of `doubt`."""
    if isinstance(value, list | tuple):
        doubts = doubt if isinstance(doubt, list | tuple) and len(doubt) == len(value) else [doubt] * len(value)
        return ", ".join(map(_number, value, doubts))
    if not isinstance(value, float | int):
        return "" if value is None else str(value)
    if isinstance(doubt, float | int) and 1e-6 < abs(doubt) < 1e12:
        return f"{value:z.{max(1 - math.floor(math.log10(abs(doubt))), 0)}f}"
    return f"{value:.{2 if doubt == value else 6}g}"


def _headline(line: Mapping[str, Any]) -> str:
    values, sds, unit, chance = line["values"], line["sds"], line["unit"], line["probability"]
    words = _number(values, sds)
    if isinstance(chance, float | int):
        words += " (p > 0.999)" if chance > 0.999 else f" (p = {chance:.3f})"
    if line["role"] is Role.LATITUDE and all(isinstance(value, float) for value in values):
        words = ", ".join(f"{angle:.{_DEGREE_DECIMALS}f}°" for angle in values[:2])
        words += f", {_number(values[2:], 1.0)} m" if values[2:] else ""
        unit = sds and "m"
    return " ".join(str(part) for part in (line["title"], words, sds and f"± {_number(sds, sds)}", unit) if part)


def _text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)), style)


def _status(status: str) -> Text:
    return _text(status, _COLOURS.get(status, "red"))


def records_table(
    records: Iterable[Mapping[str, Any]], fields: Mapping[str, Fields], now: float | None = None
) -> Table:
    """One row for each estimate and for each of its sensors, from records in their JSON form.

    An estimate that `fields` lacks is shown as its record alone suggests.
    """
    sizes = [Column(title, justify="right", overflow="fold") for title in ("trust", "noise", "bias")]
    name, value, status, why = (Column(title, overflow="fold") for title in ("", "value ± sd", "status", "why"))
    status.no_wrap = True
    table = Table(name, value, status, *sizes, why, box=None, pad_edge=False)
    for record in records:
        remarks = [str(record["reason"])] if record.get("reason") else []
        if now is not None:
            age = max(now - datetime.fromisoformat(record["time"]).timestamp(), 0.0)
            remarks.append(f"updated {wording.duration(round(age))} ago")
        said = "; ".join(map(_headline, headlines(fields.get(record["estimate"], ()), record)))
        heading = (_text(record["estimate"], "bold"), _text(said, "bold"), _status(record["status"]))
        table.add_row(*heading, "", "", "", _text("; ".join(remarks)))
        for sensor, report in record["sensors"].items():
            trust, noise, bias = report["trust"], report["noise"], report["bias"]
            learned = (_number(trust, 0.1), _number(noise, noise), _number(bias, noise or bias))
            table.add_row(
                _text(f"  {sensor}"), "", _status(report["status"]), *learned, _text(report.get("reason", ""))
            )
    return table


def print_records(records: Sequence[Mapping[str, Any]], now: float, fields: Mapping[str, Fields] | None = None) -> None:
    """A few estimates in full; of a fleet, the counts and those that need a look."""
    listed = records
    if len(records) > MOST_IN_FULL:
        troubled = [record for record in records if record["status"] != "ok"]
        listed = sorted(troubled, key=lambda record: record["status"] in ("stale", "starting"))[:MOST_LISTED]
    if listed:
        console = Console()
        if not console.is_terminal:
            console.width = _PIPE_WIDTH
        console.print(records_table(listed, fields or {}, now))
    if len(listed) < len(records):
        counts = ", ".join(f"{n:,} {status}" for status, n in Counter(r["status"] for r in records).most_common())
        print(printable(f"{counts}; --estimates or --json shows the {len(records) - len(listed):,} not listed"))
    elif not records:
        print("no estimate has a record yet")
