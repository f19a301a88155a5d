"""Pickles that hold no class or function, so that reading one runs no code and needs none."""

import io
import pickle
from typing import Any, Final, NoReturn

# Every later Python reads it.
PROTOCOL: Final = 4


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> NoReturn:
        raise TypeError(f"a {type(value).__name__} is not plain data")


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise ValueError(f"{module}.{name} is not plain data")


def dumps(data: Any) -> bytes:
    """Raises `TypeError` for anything but Python's own numbers, text, bytes and containers."""
    file = io.BytesIO()
    _Writer(file, PROTOCOL).dump(data)
    return file.getvalue()


def loads(data: bytes) -> Any:
    return _Reader(io.BytesIO(data)).load()
