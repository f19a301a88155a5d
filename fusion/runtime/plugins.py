"""Finds what packages offer through entry points, ours and a third party's alike."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from fusion.runtime.errors import InputError, suggestion

# Each call would read every installed package's list again.
_all_entry_points = cache(entry_points)


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in _all_entry_points().select(group=group)}


def load_plugin(group: str, name: str) -> Any:
    """Imports a plug-in only when it is used."""
    if name not in installed(group):
        raise InputError(f"{name!r} is not among the installed {group}; {suggestion(name, installed(group))}")
    return _loaded(installed(group)[name].value)


@cache
def _loaded(reference: str) -> Any:
    return EntryPoint("", reference, "").load()
