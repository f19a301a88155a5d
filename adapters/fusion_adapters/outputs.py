"""Writes records as JSON Lines or CSV."""

import asyncio
import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, TextIO

from fusion.engine.record import Record, rfc3339
from fusion.runtime.adapters import Outbox
from fusion.runtime.config import Config
from fusion.runtime.config.fields import Section
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError


class Writer(Protocol):
    def write(self, record: Record) -> None: ...


class JsonLinesWriter:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, record: Record) -> None:
        self._file.write(record.to_json() + "\n")


class CsvWriter:
    def __init__(self, file: TextIO) -> None:
        self._rows = csv.writer(file, lineterminator="\n")
        self._rows.writerow(("time", "estimate", "value", "sd", "status"))

    def write(self, record: Record) -> None:
        self._rows.writerow((rfc3339(record.time), record.estimate, record.value, record.sd, record.status.value))


def writer_for(path: Path) -> type[JsonLinesWriter] | type[CsvWriter]:
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise InputError(f"{path}: the output's name must end in .jsonl or .csv")
    return CsvWriter if path.suffix.lower() == ".csv" else JsonLinesWriter


class _FileOptions(Section):
    path: Path


class FileSink:
    """Appends each live record to a JSON Lines file."""

    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._path = validate(_FileOptions, options).path

    async def run(self, outbox: Outbox) -> None:
        while True:
            await asyncio.to_thread(self._append, [item for item in await outbox.take() if isinstance(item, Record)])

    def _append(self, records: Iterable[Record]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(record.to_json() + "\n" for record in records)
