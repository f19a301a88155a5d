"""CSV tables: wide (a time, then a column per sensor) or long (time, sensor, value, and perhaps sd and trust)."""

import csv
import io
from collections.abc import Iterator
from typing import BinaryIO

from fusion.runtime.adapters import LogOptions, Sample
from fusion.runtime.errors import InputError
from fusion.runtime.tally import Tally
from fusion.runtime.values import parse_time, parse_value
from fusion_adapters.payloads import annotated


class TableReader:
    def recognises(self, head: bytes) -> float:
        return 0.1  # the last resort

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Sample]:
        rows = csv.reader(io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline=""))
        try:
            header = [cell.strip() for cell in next(rows, [])]
            keys = [cell.lower() for cell in header]
            if "time" not in keys:
                raise InputError(f"{name} line 1: no column is named `time`")
            for row in rows:
                place = f"{name} line {rows.line_num}"
                try:
                    if any(row):
                        yield from _samples(header, keys, row, options, place)
                except ValueError as error:
                    tally.skip("malformed", place, str(error))
        except csv.Error as error:
            raise InputError(f"{name} line {rows.line_num}: {error}") from None


def _samples(header: list[str], keys: list[str], row: list[str], options: LogOptions, place: str) -> Iterator[Sample]:
    if any(row[len(header) :]):
        raise ValueError(f"{len(row)} cells under {len(header)} headings")
    cells = dict(zip(keys, row, strict=False))
    time = parse_time(cells.get("time", ""))
    if "sensor" in keys and "value" in keys:
        yield annotated({"value": "", **cells, "time": time}, cells.get("sensor", "").strip(), place)
        return
    for sensor, key, cell in zip(header, keys, row, strict=False):
        if key != "time" and cell.strip():
            yield Sample(parse_value(cell), time, name=sensor, place=place)
