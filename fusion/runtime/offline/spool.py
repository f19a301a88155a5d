"""Keeps what was parsed, so that it need not be parsed again."""

import contextlib
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, Final

# About 30,000 readings. A short log never touches the disk.
_IN_MEMORY: Final = 2**20


class Spool:
    """Pages in a temporary file, which has no name and so goes with the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, prefix="fusion-")  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self.size = 0

    def add(self, page: object) -> None:
        """Raises `OSError` where there is no room."""
        self._file.seek(self.size)
        self._file.write(pickle.dumps(page, pickle.HIGHEST_PROTOCOL))
        self._file.flush()
        self.size = self._file.tell()

    def pages(self, start: int, end: int) -> Iterator[Any]:
        """Those that were added while `size` went from `start` to `end`."""
        while start < end:
            self._file.seek(start)
            page = pickle.load(self._file)
            start = self._file.tell()
            yield page


def _discard(file: Any) -> None:
    with contextlib.suppress(OSError):  # closing tries once more to write what found no room
        file.close()
