"""Writes records as JSON Lines or CSV."""

import contextlib
import csv
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, Protocol, TextIO

from fusion.engine.record import Record, rfc3339
from fusion.runtime.adapters import Outbox
from fusion.runtime.config import Config
from fusion.runtime.config.fields import Section
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError

_COLUMNS: Final = ("time", "estimate", "value", "sd", "status")
# Where a spreadsheet would see a formula start: in a cell, or in a part of one if it splits at semicolons or tabs.
_FORMULA: Final = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@＝＋－＠])")
_TEXTS_REMEMBERED: Final = 2**14


class Writer(Protocol):
    def write(self, record: Record) -> None: ...


class JsonLinesWriter:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, record: Record) -> None:
        self._file.write(record.to_json() + "\n")


@lru_cache(_TEXTS_REMEMBERED)
def _text_cell(text: str) -> str:
    text = _FORMULA.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


class CsvWriter:
    """A vector or a map of probabilities gets a column for each part, added when a record first needs it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._further: dict[str, None] = {}
        self._headed: int | None = None  # how many further columns the header has

    def write(self, record: Record) -> None:
        value, sd, further = record.value, record.sd, ""
        if record.details or self._further or isinstance(value, tuple):
            cells = dict(_further_cells(record))
            self._further.update(dict.fromkeys(cells))
            further = "".join([f",{cells.get(column, '')}" for column in self._further])
        if self._headed is None:
            self._write_header()
        shown = (
            _text_cell(value) if isinstance(value, str) else "" if value is None or isinstance(value, tuple) else value
        )
        spread = "" if sd is None or isinstance(sd, tuple) else sd
        self._file.write(
            f"{rfc3339(record.time)},{_text_cell(record.estimate)},{shown},{spread},{record.status}{further}\n"
        )

    def finish(self, path: Path) -> None:
        """Widens the header and the earlier rows, if later records brought new columns."""
        if self._headed is None:
            self._write_header()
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
            rows, width = csv.reader(copy), len(_COLUMNS) + len(self._further)
            next(rows)
            csv.writer(self._file, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)

    def _write_header(self) -> None:
        self._file.write(",".join(map(_text_cell, (*_COLUMNS, *self._further))) + "\n")
        self._headed = len(self._further)


def _further_cells(record: Record) -> Iterator[tuple[str, float]]:
    value, details = record.value, record.details
    if isinstance(value, tuple):
        names: Sequence[str] = [f"value_{n + 1}" for n in range(len(value))]
        axes: Sequence[str] = [str(n + 1) for n in range(len(value))]
        if details.get("frame") == "geodetic":
            names, axes = ("latitude", "longitude", "altitude"), ("east", "north", "up")
        elif record.kind == "position":
            names = axes = "xyz"
        yield from zip(names, value, strict=False)
        for prefix, parts in (("sd", record.sd), ("velocity", details.get("velocity"))):
            if isinstance(parts, tuple | list):
                yield from ((f"{prefix}_{axis}", part) for axis, part in zip(axes, parts, strict=False))
    for state, probability in (details.get("probabilities") or {}).items():
        yield f"p_{state}", probability


def check_output_name(path: Path) -> None:
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise InputError(f"{path}: the output's name must end in .jsonl or .csv")


@contextlib.contextmanager
def open_writer(path: Path | None) -> Iterator[Writer]:
    """With no path, JSON Lines go to standard output."""
    if path is None:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 in any locale
        yield JsonLinesWriter(sys.stdout)
        return
    check_output_name(path)
    try:
        file = path.open("w", encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with file:
        if path.suffix.lower() == ".jsonl":
            yield JsonLinesWriter(file)
            return
        writer = CsvWriter(file)
        try:
            yield writer
        finally:
            writer.finish(path)


class _FileOptions(Section):
    path: Path


class FileSink:
    """Appends each live record to a JSON Lines file."""

    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._path = validate(_FileOptions, options).path

    async def run(self, outbox: Outbox) -> None:
        import asyncio  # a replay has no use for it

        while True:
            await asyncio.to_thread(self._append, [item for item in await outbox.take() if isinstance(item, Record)])

    def _append(self, records: Iterable[Record]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(record.to_json() + "\n" for record in records)
