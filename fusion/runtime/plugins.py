"""Finds what packages offer through entry points, ours and a third party's alike."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from fusion.runtime.errors import InputError, suggestion


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def load_plugin(group: str, name: str) -> Any:
    """Imports a plug-in only when it is used."""
    if name not in installed(group):
        raise InputError(f"{name!r} is not among the installed {group}; {suggestion(name, installed(group))}")
    return installed(group)[name].load()
