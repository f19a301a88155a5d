"""Writes records as CSV that a spreadsheet opens safely."""

import csv
import re
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Final, TextIO

from fusion.engine.record import Record, rfc3339
from fusion.runtime.offline.rows import COLUMNS, STATUS_TEXTS, Cells, further_cells

# Where a spreadsheet would see a formula start: in a cell, or in a part of one if it splits at semicolons or tabs.
_FORMULA: Final = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@＝＋－＠])")
_TEXTS_REMEMBERED: Final = 2**14
_SECONDS: Final = tuple(f"{second:02}" for second in range(60))
# Rows are written this many at a time. Nearly every column has appeared by the end of the first page.
_PAGE: Final = 5_000
_MICROS: Final = 1_000_000


@lru_cache(_TEXTS_REMEMBERED)
def _text_cell(text: str) -> str:
    text = _FORMULA.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _cell(part: object) -> str:
    if type(part) is float:
        return repr(part)
    return _text_cell(part) if isinstance(part, str) else "" if part is None or isinstance(part, tuple) else f"{part}"


class CsvWriter:
    """Each field of a kind gets a column, added when a record first has a value for it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._further: dict[str, None] = {}
        self._headed: int | None = None  # how many further columns the header has
        self._page: list[str] = []
        self._estimate = self._estimate_cell = ""
        self._minute, self._minute_text = 1, ""  # no minute starts at that second

    def write(self, record: Record, sensors: Cells | None = None) -> None:
        further = ""
        if sensors or record.details or self._further or isinstance(record.value, tuple):
            cells = further_cells(record, sensors)
            if not cells.keys() <= self._further.keys():
                self._widen(cells)
            further = ",".join(["", *[_cell(cells.get(column)) for column in self._further]])
        if record.estimate != self._estimate:
            self._estimate, self._estimate_cell = record.estimate, _text_cell(record.estimate)
        time, status = self._time_cell(record.time), STATUS_TEXTS[record.status]
        self._page.append(f"{time},{self._estimate_cell},{_cell(record.value)},{_cell(record.sd)},{status}{further}")
        if len(self._page) == _PAGE:
            self._write_page()

    def _widen(self, cells: Cells) -> None:
        before = len(self._further)
        self._further.update(dict.fromkeys(cells))
        empty = "," * (len(self._further) - before)
        self._page = [row + empty for row in self._page]

    def _write_page(self) -> None:
        if self._headed is None:
            self._write_header()
        self._file.write("\n".join([*self._page, ""]))
        self._page = []

    def finish(self, path: Path) -> None:
        """A column that appeared after the first page takes a second pass, to widen the earlier rows."""
        self._write_page()
        if self._headed == len(self._further) or not path.is_file():
            return
        self._file.flush()
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy:
            with path.open(encoding="utf-8", newline="") as written:
                shutil.copyfileobj(written, copy)
            copy.seek(0)
            self._file.seek(0)
            self._file.truncate()
            self._write_header()
            rows, width = csv.reader(copy), len(COLUMNS) + len(self._further)
            next(rows)
            csv.writer(self._file, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)

    def _time_cell(self, time: float) -> str:
        """Working out the date costs as much as all the rest of a row, so it is done once a minute."""
        whole = int(time)
        second, micros = whole % 60, round((time - whole) * _MICROS)
        if not 0 <= micros < _MICROS:
            return rfc3339(time)
        if whole - second != self._minute:
            self._minute, self._minute_text = whole - second, rfc3339(float(whole - second)).removesuffix("00Z")
        fraction = "." + str(_MICROS + micros)[1:] if micros else ""
        return f"{self._minute_text}{_SECONDS[second]}{fraction}Z"

    def _write_header(self) -> None:
        self._file.write(",".join(map(_text_cell, (*COLUMNS, *self._further))) + "\n")
        self._headed = len(self._further)
