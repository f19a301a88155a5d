"""Reads compressed JSON a little at a time. Parsed whole, a snapshot would take several times a daemon's memory."""

import json
import re
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

# Compressed bytes are read in chunks of this size, and each gives at least about this many times as much text.
_CHUNK: Final = 2**17
_RATIO: Final = 4
# Only with one of these after it is a value known to be whole.
_MARK: Final = re.compile(r"\s*([{}:,])\s*")
_decode: Final = json.JSONDecoder().raw_decode


def inflate(data: bytes, keys: Sequence[str]) -> dict[str, Any]:
    """An object in ASCII. Each member of the one that `keys` lead to is left as a function that gives its value."""
    return _Text(data).table(keys)


def _value_of(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))


class _Text:
    def __init__(self, data: bytes) -> None:
        self._unread, self._inflater = memoryview(data), zlib.decompressobj()
        self._text, self._at = "", 0

    def table(self, keys: Sequence[str]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        self._mark()
        if self._text.startswith("}", self._at):
            self._mark()
            return table
        while True:
            key = self._value()
            self._mark()
            if not keys:
                table[key] = self._postponed()
            else:
                table[key] = self.table(keys[1:]) if key == keys[0] else self._value()
            if self._mark() == "}":
                return table

    def _postponed(self) -> Callable[[], Any]:
        end = self._next()[1]
        text, self._at = self._text[self._at : end], end
        return partial(_value_of, zlib.compress(text.encode(), 1))

    def _value(self) -> Any:
        value, self._at = self._next()
        return value

    def _next(self) -> tuple[Any, int]:
        """The value that starts here, and where it ends."""
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError:
                pass
            else:
                if _MARK.match(self._text, end):
                    return value, end
            self._read_on()

    def _mark(self) -> str:
        while not (found := _MARK.match(self._text, self._at)) or (found.end() == len(self._text) and self._unread):
            self._read_on()
        self._at = found.end()
        return found[1]

    def _read_on(self) -> None:
        """More at a time for a long value, so that it is tried only a few times."""
        if not self._unread:
            raise ValueError("it is not whole JSON")
        size = max(_CHUNK, (len(self._text) - self._at) // _RATIO)
        more, self._unread = self._inflater.decompress(self._unread[:size]), self._unread[size:]
        self._text, self._at = self._text[self._at :] + more.decode("ascii"), 0
