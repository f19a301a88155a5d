"""Turns what a program passes into Python's own types.

NumPy's scalars would otherwise bring their own rounding into the plain build, and be refused by the compiled one.
"""

from collections.abc import Callable
from typing import Any


def builtin(value: Any) -> Any:
    """The same value with nothing of NumPy's in it. An array becomes a tuple."""
    if hasattr(value, "tolist"):
        return tuple(map(builtin, value)) if getattr(value, "ndim", 1) else value.tolist()
    if type(value) in (list, tuple):
        return type(value)(map(builtin, value))
    return {builtin(key): builtin(item) for key, item in value.items()} if type(value) is dict else value


def tupled(value: Any) -> Any:
    """The same with tuples for lists too, where compiled code takes nothing else."""
    return tuple(map(tupled, value)) if isinstance(value, list | tuple) else builtin(value)


def convert(frozen: object, to: Callable[[Any], Any], *names: str) -> None:
    """Converts those attributes of a dataclass that are not `None`."""
    for name in names:
        if (value := getattr(frozen, name)) is not None:
            object.__setattr__(frozen, name, to(value))
