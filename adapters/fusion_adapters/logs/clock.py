"""Turns a log's times into Unix seconds, and stops where they could mean two things."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import repeat
from operator import add, sub
from typing import Final

from fusion.engine.observation import EARLIEST_TIME, LATEST_TIME
from fusion.runtime.adapters import LogOptions
from fusion.runtime.errors import InputError
from fusion.runtime.offline.headings import folded, split_unit, without_brackets
from fusion.runtime.values import epoch_unit, parse_time
from fusion_adapters.logs import dates

# In order of preference, where a log has several.
_TIME_NAMES: Final = """
    time timestamp datetime date/time date&time date+time lastchanged lastupdated ts @timestamp unixtime unixtimestamp
    unix epoch createdat recordedat receivedat measuredat utc date zeit zeitstempel uhrzeit datum heure horodatage fecha
    hora tijd elapsed elapsedtime seconds millis t
"""
_TIME_RANK: Final = {name: rank for rank, name in enumerate(_TIME_NAMES.split())}
_TIME_SUFFIX: Final = re.compile(r"(?<=\w)[\s,_]+(s|secs?|ms|us|ns|local|(?:utc|gmt)(?:[-+][\d:]+)?)$", re.IGNORECASE)
_ZONE_IN_HEADING: Final = re.compile(r"(?<![a-z])(?:utc|gmt)(?: ?[-+](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?", re.IGNORECASE)
_PER_SECOND: Final = {"ms": 1e3, "µs": 1e6, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
_PLAIN_NUMBER: Final = re.compile(r"[-+]?(?:\d++[.,]?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_ISO_CLOCK: Final = re.compile(r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?")
# A spreadsheet shows 1773144000 so, and saves what it shows.
_ROUNDED_EPOCH: Final = re.compile(r"1[.,]\d{1,5}E\+(?:09|12|15|18)")
# Spreadsheets count days from 1899-12-30. These are the years 2000 to 2064.
_SERIAL_ZERO: Final = datetime(1899, 12, 30)
_SERIAL_DAYS: Final = (36_526, 60_000)
_DAY: Final = timedelta(days=1)
_EPOCH: Final = datetime(1970, 1, 1)
_EPOCH_UTC: Final = datetime(1970, 1, 1, tzinfo=UTC)


def time_rank(heading: str, options: LogOptions) -> int | None:
    """How surely a heading names the time, 0 being surest. `None` if it does not."""
    if options.time_column is not None:
        return 0 if folded(options.time_column) in (folded(heading), folded(without_brackets(heading))) else None
    return _TIME_RANK.get(folded(_TIME_SUFFIX.sub("", without_brackets(heading.strip()[:80]))))


class Clock:
    """`sample` is the first times of the log, and `every` gives all of them, where the sample leaves doubt.

    `one_row_each` says that no two rows should share a time.
    """

    def __init__(
        self,
        name: str,
        options: LogOptions,
        heading: str = "",
        sample: Sequence[str] = (),
        every: Callable[[], Iterable[str]] = tuple,
        one_row_each: bool = False,
    ) -> None:
        self._name, self._notice = name, options.notice
        self._order: str | None = options.date_order
        self._serial = options.date_order == "serial"
        stated = _ZONE_IN_HEADING.search(heading)
        self._zone: tzinfo = (stated and dates.offset_zone(stated[0])) or options.zone or UTC
        self._zone_notice = f"{name}: the times have no zone, so took them as {self._zone}" + (
            ", as their heading says" if stated else "" if options.zone else "; --timezone changes that"
        )
        suffix = _TIME_SUFFIX.search(heading)
        unit = "ms" if folded(heading) == "millis" else suffix[1].lower() if suffix else split_unit(heading)[1]
        self._per_second = _PER_SECOND.get(unit or "")
        self._local = _LocalTimes(name, self._zone, options.repeated_hour, one_row_each)
        self._last_text, self._last_time = "", math.nan
        self._study([text.strip() for text in sample if text.strip()], every)

    def _study(self, sample: list[str], every: Callable[[], Iterable[str]]) -> None:
        example = next((text for text in sample if dates.needs_order(text)), None)
        if example is not None and self._order is None:
            self._order = dates.order_shown(sample) or dates.order_shown(every())
            if self._order is not None:
                first = {"dmy": "day", "mdy": "month", "ymd": "year"}[self._order]
                self._notice(f"{self._name}: took {example!r} with the {first} first; --date-order changes that")
        if len(sample) > 1 and all(map(_ROUNDED_EPOCH.fullmatch, sample)) and len(set(sample)) <= len(sample) / 2:
            raise InputError(
                f"{self._name}: times such as {sample[0]} have lost their last digits in a spreadsheet; "
                "format that column as a whole number, and save it again"
            )
        numbers = [float(text.replace(",", ".")) for text in sample if _PLAIN_NUMBER.fullmatch(text)]
        if numbers and not self._serial and _SERIAL_DAYS[0] <= min(numbers) <= max(numbers) <= _SERIAL_DAYS[1]:
            self._notice(
                f"{self._name}: took times such as {sample[0]} as seconds; "
                "if they are a spreadsheet's day numbers, add --date-order serial"
            )

    def plain(self, texts: Sequence[str]) -> list[float] | None:
        """The quick way, for a column that is all numbers of one unit, or all dates with 24-hour times."""
        try:
            # A long table gives each time once for each sensor.
            if len(texts) > 1 and (texts[0] == texts[1] or texts[-1] == texts[-2]):
                distinct = list(dict.fromkeys(texts))
                return list(map(dict(zip(distinct, self._plain(distinct), strict=True)).__getitem__, texts))
            return self._plain(texts)
        except (ValueError, TypeError, OverflowError):
            return None

    def _plain(self, texts: Sequence[str]) -> list[float]:
        if texts[0][4:5] == "-":
            times = self._plain_dates(texts)
        else:
            times = self._plain_dates(self._as_iso(texts)) if ":" in texts[0] else self._plain_numbers(texts)
        if not (math.isfinite(sum(times)) and min(times) >= EARLIEST_TIME and max(times) <= LATEST_TIME):
            raise ValueError("out of range")
        return times

    def _plain_numbers(self, texts: Sequence[str]) -> list[float]:
        if self._serial or "_" in "".join(texts) or dates.shape(texts[0]):
            raise ValueError("not plain numbers")
        numbers = list(map(float, texts))
        least = min(numbers)
        unit = self._per_second or epoch_unit(least)
        if self._per_second is None and (least < 0 or unit != epoch_unit(max(numbers))):
            raise ValueError("not all of one unit")
        return numbers if unit == 1 else [number / unit for number in numbers]

    def _as_iso(self, texts: Sequence[str]) -> list[str]:
        """Works out each day once, however it is spelled."""
        days, _, clocks = zip(*map(str.rpartition, texts, repeat(" ")), strict=True)
        if not all(map(_ISO_CLOCK.fullmatch, clocks)) or any(dates.shape(day) != "date" for day in set(days)):
            raise ValueError("not a date and a 24-hour time")
        iso = {day: f"{dates.parse_date(day, self._order)[0].date()}T" for day in set(days)}
        return list(map(add, map(iso.__getitem__, days), clocks))

    def _plain_dates(self, texts: Sequence[str]) -> list[float]:
        if texts[0][13:14] == ".":
            raise ValueError("not ISO 8601")
        moments = list(map(datetime.fromisoformat, texts))
        epoch = _EPOCH_UTC
        if moments[0].tzinfo is None:
            epoch = _EPOCH + self._local.steady_offset(moments)
            self._tell_zone()
        # Subtraction refuses to mix times that have a zone with times that have none.
        return list(map(timedelta.total_seconds, map(sub, moments, repeat(epoch))))

    def read(self, raw: object, line: int) -> float:
        """Raises `ValueError` for what is no time, and `InputError` for one that is ambiguous."""
        text = "" if raw is None else str(raw).strip()
        if not text:
            raise ValueError("it has no time")
        if text != self._last_text or self._local.in_repeated_hour:
            try:
                time = self._seconds(text, line)
            except dates.AmbiguousDateError as error:
                raise InputError(f"{self._name} line {line}: {error}") from None
            except OverflowError:
                time = math.nan
            if not EARLIEST_TIME <= time <= LATEST_TIME:
                raise ValueError(f"{text!r} is not a time within the years 1 to 9999")
            self._last_text, self._last_time = text, time
        return self._last_time

    def finish(self) -> None:
        self._local.leave_repeated_hour()

    def _seconds(self, text: str, line: int) -> float:
        abbreviation = None
        if _PLAIN_NUMBER.fullmatch(text) and not (len(text) in (12, 14) and dates.shape(text)):
            number = float(text.replace(",", "."))
            if not self._serial:
                return parse_time(number) if self._per_second is None else number / self._per_second
            moment = _SERIAL_ZERO + timedelta(milliseconds=round(number * 86_400_000))
        else:
            try:
                # Python would take the 12.30 of 2026-03-10 12.30 for a fraction of a second past noon.
                moment = datetime.fromisoformat(text if text[13:14] != "." else "")
            except ValueError:
                moment, abbreviation = dates.parse_date(text, self._order)
        if moment.tzinfo is not None:
            return moment.timestamp()
        if abbreviation is not None:
            for fold in (0, 1):
                if (local := moment.replace(tzinfo=self._zone, fold=fold)).tzname() == abbreviation:
                    return local.timestamp()
            raise dates.AmbiguousDateError(
                f"{abbreviation} is not a time of {self._zone}; name its zone with --timezone, such as Europe/Paris"
            )
        self._tell_zone()
        return self._local.seconds(moment, line)

    def _tell_zone(self) -> None:
        if self._zone_notice:
            self._notice(self._zone_notice)
            self._zone_notice = ""


class _LocalTimes:
    """When clocks go back an hour comes twice. A log in order shows both passes, by the step back between them."""

    def __init__(self, name: str, zone: tzinfo, choice: str | None, one_row_each: bool) -> None:
        self._name, self._zone, self._choice, self._one_row_each = name, zone, choice, one_row_each
        self._previous, self._step = math.nan, 0.0
        self._passes: set[int] = set()
        self._entered = ""

    @property
    def in_repeated_hour(self) -> bool:
        return bool(self._passes)

    def seconds(self, moment: datetime, line: int) -> float:
        first = moment.replace(tzinfo=self._zone).timestamp()
        second = moment.replace(tzinfo=self._zone, fold=1).timestamp()
        if first > second:
            raise InputError(
                f"{self._name} line {line}: {moment} never came in {self._zone}, where the clocks went forward; "
                "if the logger keeps one offset all year, give that to --timezone, such as +01:00"
            )
        if first == second:
            self.leave_repeated_hour()
            time = first
        elif self._choice is not None:
            time = first if self._choice == "first" else second
        else:
            if not self._passes:
                self._entered = f"line {line}: {moment}"
            time = self._by_order(first, second)
            self._passes.add(time == second)
        if time != self._previous:
            self._step, self._previous = 0.0 if math.isnan(self._previous) else time - self._previous, time
        return time

    def steady_offset(self, moments: Sequence[datetime]) -> timedelta:
        """Raises `ValueError` if the clocks change within a day of the moments, which must then be read one by one."""
        if isinstance(self._zone, timezone):
            return self._zone.utcoffset(None)
        start, end = min(moments) - _DAY, max(moments) + _DAY
        days = (end - start).days + 2
        if days > len(moments):
            raise ValueError("too sparse to be worth it")
        (offset,) = {self._zone.utcoffset(start + n * _DAY) for n in range(days)}
        for moment in moments[-2:]:  # a repeated hour that follows is read by the last step
            self.seconds(moment, 0)
        return offset or timedelta()

    def _by_order(self, first: float, second: float) -> float:
        direction = -1 if self._step < 0 else 1
        hourly = self._one_row_each and abs(self._step) >= second - first
        for time in (first, second)[::direction]:
            ahead = (time - self._previous) * direction
            if math.isnan(ahead) or ahead > 0 or (ahead == 0 and not hourly):
                return time
        raise self._ambiguous()

    def leave_repeated_hour(self) -> None:
        if len(self._passes) == 1:
            raise self._ambiguous()
        self._passes.clear()

    def _ambiguous(self) -> InputError:
        return InputError(
            f"{self._name} {self._entered} came twice in {self._zone}, where the clocks went back, and the order of "
            "the rows does not show which is meant; say so with --repeated-hour first or --repeated-hour second"
        )
