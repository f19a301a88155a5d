"""The SQLite file in a state folder. docs/reference/journal.md gives the format. Every call here may block."""

import contextlib
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Final, NamedTuple, Protocol

from fusion.runtime.errors import InputError
from fusion.runtime.journal import tail, wal

FILE_NAME: Final = "journal.db"
_LOG_NAME: Final = f"{FILE_NAME}-wal"
JOURNAL_VERSION: Final = 2
_APPLICATION_ID: Final = int.from_bytes(b"FUSN")
# The write-ahead log is folded into the file, and cut back, at about this many pages of 4 KiB.
_LOG_PAGES: Final = 256
# Rows are read in short queries of about this size, since an open one keeps the write-ahead log growing.
_READ_BYTES: Final = 2**20
_SCHEMA: Final = f"""
BEGIN;
CREATE TABLE identity (client_id TEXT NOT NULL);
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, kind INTEGER NOT NULL, time REAL NOT NULL, crc INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE INDEX snapshots ON journal (seq, time) WHERE kind > 0;
INSERT INTO identity VALUES ('{{client_id}}');
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {JOURNAL_VERSION};
COMMIT;
"""


class Kind(IntEnum):
    PART = -1  # goes on with the snapshot before it
    INPUTS = 0
    SNAPSHOT = 1  # follows from the rows before it
    FRESH_SNAPSHOT = 2  # does not: it is the first, or the rows before it are incomplete or were read otherwise


class Row(NamedTuple):
    kind: Kind
    time: float
    data: bytes


class Rows(Protocol):
    def rows(self) -> Iterator[Row]:
        """Those that are to be stored all or not at all."""


class DamagedError(InputError):
    def __init__(self, path: Path, how: object) -> None:
        super().__init__(
            f"{path} is damaged ({how}) and has been left as it is; restore the folder from a backup, "
            "or move it away to start afresh"
        )


def _cut_short(path: Path, sound_bytes: int) -> DamagedError:
    return DamagedError(path, f"only its first {sound_bytes} bytes can be read, and finished writes follow")


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def lock(folder: Path) -> int:
    """Makes the folder and holds it until the returned descriptor is closed, or the process ends in any way."""
    if sys.platform == "win32":
        raise InputError("a state folder needs Linux, macOS or BSD; leave it out, or use WSL")
    import fcntl

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the state needs a folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)  # the folder itself, which can be locked on a read-only disk too
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{folder} is in use by another daemon; stop it, or give each its own folder") from None
    return descriptor


def unlock(descriptor: int) -> None:
    os.close(descriptor)


def is_locked(folder: Path, descriptor: int) -> bool:
    """False if the folder that was locked has since been deleted or moved."""
    return folder.exists() and os.path.samestat(folder.stat(), os.fstat(descriptor))


def _check_log(folder: Path) -> bool:
    """Whether the write-ahead log ends in an unfinished write. Raises where SQLite would drop finished ones."""
    path, log = folder / FILE_NAME, folder / _LOG_NAME
    try:
        content = log.read_bytes()
        verdict = wal.examine(content)
        # A log that a daemon is writing can be read half old and half new.
        is_damaged = verdict.is_damaged and content == log.read_bytes()
    except OSError:  # there is none, or SQLite will say why it cannot be read
        return False
    if len(content) > wal.HEADER_BYTES and not (path.exists() and path.stat().st_size):
        raise DamagedError(path, f"it is empty or missing, though {_LOG_NAME} beside it is not")
    if is_damaged:
        raise _cut_short(log, verdict.sound_bytes)
    return verdict.is_torn


def _last_row(database: sqlite3.Connection) -> tuple[int, int]:
    """Its place, and the mark of a tail that follows it."""
    found = database.execute("SELECT seq, crc FROM journal ORDER BY seq DESC LIMIT 1").fetchall()
    return found[0][0] if found else 0, zlib.crc32(" ".join(map(str, found[0] if found else ())).encode())


def _rows_in_tail(folder: Path, mark: int) -> list[Row]:
    """One row, or none."""
    path = folder / tail.FILE_NAME
    try:
        content = path.read_bytes()
        found = tail.examine(content, mark)
        if found.is_damaged and content == path.read_bytes():
            raise _cut_short(path, found.sound_bytes)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check its owner and permissions") from None
    return [Row(Kind.INPUTS, found.time, found.frames)] if found.frames else []


def _holds_a_journal(database: sqlite3.Connection, path: Path) -> bool:
    """False for an empty file. Raises for anything that must not be written to."""
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return False
    if application != _APPLICATION_ID:
        raise InputError(f"{path} belongs to another program; choose another state folder")
    if version > JOURNAL_VERSION:
        raise newer(path, "journal", version, JOURNAL_VERSION)
    return True


def newer(path: Path, part: str, found: int, known: int) -> InputError:
    return InputError(
        f"{path} was written by a newer release: its {part} has version {found}, and this release reads up to "
        f"{known}. It has been left as it is; upgrade fusion, or choose another state folder"
    )


class Reader:
    """Never changes the journal, and may run beside the daemon. Raises `InputError` if it cannot be read."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.is_torn = _check_log(folder)
        self._database: sqlite3.Connection | None = None
        if not os.path.exists(self.path):  # noqa: PTH110 - `Path.exists` raises where the folder is closed to us
            return
        with self._explained():
            try:
                self._open("mode=ro")
            except sqlite3.OperationalError:
                # A full or read-only disk has no room for the index that SQLite shares between processes.
                log = folder / _LOG_NAME
                if log.exists() and log.stat().st_size:
                    self._open("mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")
                else:
                    self._open("immutable=1")

    def _open(self, options: str, setting: str = "") -> None:
        database = sqlite3.connect(f"{self.path.resolve().as_uri()}?{options}", uri=True)
        try:
            database.execute(setting)
            if _holds_a_journal(database, self.path):
                self._database = database
        finally:
            if self._database is None:
                database.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if is_damage(error):
                raise DamagedError(self.path, error) from None
            raise InputError(f"{self.path} cannot be read: {error}; check its owner and permissions") from None

    def _value(self, query: str) -> Any:
        with self._explained():
            row = self._database and self._database.execute(query).fetchone()
        return row[0] if row else None

    def client_id(self) -> str | None:
        found: str | None = self._value("SELECT client_id FROM identity")
        return found

    def snapshot(self, newest: bool) -> int | None:
        """The place of the oldest or newest snapshot."""
        found: int | None = self._value(f"SELECT {'max' if newest else 'min'}(seq) FROM journal WHERE kind > 0")
        if found is None and self._value("SELECT max(seq) FROM journal") is not None:
            raise DamagedError(self.path, "it has no snapshot")
        return found

    def snapshots(self) -> list[int]:
        """The places of them all, oldest first."""
        found = self._value("SELECT group_concat(seq) FROM journal WHERE kind > 0")
        return sorted(map(int, found.split(","))) if found else []

    def ends_with_a_snapshot(self) -> bool:
        """As after a clean stop."""
        last = self._value("SELECT max(seq) FROM journal")
        return last is not None and all(row.kind is not Kind.INPUTS for row in self.rows(last))

    def rows(self, start: int) -> Iterator[Row]:
        """From `start` to the end as it is now."""
        if self._database is None:
            return
        end, newest = self._end_and_tail(self._database)
        while start <= end:
            rows, size = [], 0
            query = "SELECT seq, kind, time, crc, data FROM journal WHERE seq BETWEEN ? AND ? ORDER BY seq"
            with self._explained(), contextlib.closing(self._database.execute(query, (start, end))) as found:
                for seq, kind, time, crc, data in found:
                    if (
                        seq != start
                        or kind not in tuple(Kind)
                        or not isinstance(data, bytes)
                        or zlib.crc32(data) != crc
                    ):
                        break
                    rows.append(Row(Kind(kind), time, data))
                    start, size = start + 1, size + len(data)
                    if size > _READ_BYTES:
                        break
            if not rows:
                if start < self._value("SELECT min(seq) FROM journal"):
                    raise InputError(f"{self.path}: the daemon has since dropped these rows; replay a copy")
                raise DamagedError(self.path, f"row {start} is missing or fails its checksum")
            yield from rows
        yield from newest

    def _end_and_tail(self, database: sqlite3.Connection) -> tuple[int, list[Row]]:
        """A daemon may empty its tail into a row just then, and write over the start of it."""
        with self._explained():
            end, mark = _last_row(database)
            try:
                return end, _rows_in_tail(self.path.parent, mark)
            except DamagedError:
                if _last_row(database) == (end, mark):
                    raise
        return self._end_and_tail(database)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()


class Writer:
    def __init__(self, folder: Path, client_id: str) -> None:
        _check_log(folder)
        path, self._folder = folder / FILE_NAME, folder
        self._tail: tail.Tail | None = None
        self._database = database = sqlite3.connect(path, isolation_level=None)
        try:
            exists = _holds_a_journal(database, path)
            database.executescript(
                f"{'' if exists else 'PRAGMA auto_vacuum = INCREMENTAL;'} PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL; PRAGMA cache_size = -512;"
                "PRAGMA secure_delete = OFF;"  # or dropping old rows would write them all once more
                f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}; PRAGMA journal_size_limit = {_LOG_PAGES * 4096};"
            )
            if not exists:
                database.executescript(_SCHEMA.format(client_id=client_id))
            elif database.execute("PRAGMA user_version").fetchall() != [(JOURNAL_VERSION,)]:
                database.execute(f"PRAGMA user_version = {JOURNAL_VERSION}")  # its rows are still read as they are
            database.execute("SELECT 1 FROM identity").fetchall()  # which opens the log
            self._files = {file: file.stat() for file in (path, folder / _LOG_NAME)}
            self._insert(_rows_in_tail(folder, _last_row(database)[1]))  # of a crash
            (folder / tail.FILE_NAME).unlink(missing_ok=True)
        except BaseException:
            database.close()
            raise

    def check(self) -> None:
        """Raises `InputError` if the files are gone. Writes to them would still succeed, and be lost."""
        for file, opened in self._files.items():
            if not (file.exists() and os.path.samestat(file.stat(), opened)):
                raise InputError(f"{file.name} was deleted or moved")

    def append(self, rows: Sequence[Row | Rows]) -> None:
        """Returns once the rows are on the disk. Each is whole or absent, and none precedes an absent one."""
        self._empty_tail()
        self._insert(rows)

    def _empty_tail(self) -> None:
        if self._tail is not None and self._tail.frames:
            self._insert([Row(Kind.INPUTS, self._tail.time, bytes(self._tail.frames))])
            self._tail.clear()

    def _insert(self, rows: Sequence[Row | Rows]) -> None:
        for each in rows:
            with self._database:
                self._database.execute("BEGIN")
                for kind, time, data in [each] if isinstance(each, Row) else each.rows():
                    values = kind, time, zlib.crc32(data), data
                    self._database.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?)", values)

    def append_lazily(self, row: Row) -> None:
        """For inputs, which are then sure to be on the disk only after `sync`."""
        if self._tail is None:
            path = self._folder / tail.FILE_NAME
            self._tail = tail.Tail(path)
            self._files[path] = path.stat()
        if not self._tail.fits(row.data):
            self._empty_tail()
        if not self._tail.fits(row.data):
            self._insert([row])
            return
        if not self._tail.frames:
            self._tail.mark = _last_row(self._database)[1]
        self._tail.add(row.time, row.data)

    def sync(self) -> None:
        if self._tail is not None:
            self._tail.sync()

    def prune(self, most_bytes: float, oldest_time: float) -> None:
        """Drops the oldest rows, a snapshot's worth at a time, so that what is left can always be replayed."""
        query = "SELECT seq, time FROM journal WHERE kind > 0 ORDER BY seq LIMIT 1 OFFSET 1"
        while second := self._database.execute(query).fetchall():
            seq, time = second[0]
            if time > oldest_time and self._bytes("page_count") - self._bytes("freelist_count") <= most_bytes:
                break
            self._database.execute("DELETE FROM journal WHERE seq < ?", (seq,))
        # Free pages are soon used again, so the file is cut back only when it is far larger than needed.
        if self._bytes("freelist_count") > self._bytes("page_count") / 2 > _READ_BYTES:
            self._database.executescript("PRAGMA incremental_vacuum")

    def _bytes(self, pages: str) -> int:
        return int(
            self._database.execute(f"SELECT {pages} * page_size FROM pragma_{pages}, pragma_page_size").fetchall()[0][0]
        )

    def close(self) -> None:
        if self._tail is not None:
            self._tail.close()
        with contextlib.suppress(sqlite3.Error):
            self._database.close()
