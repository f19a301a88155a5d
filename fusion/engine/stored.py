"""What an estimate has learned, as stored: a physical part and its method's. See docs/reference/stored-state.md."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, Final, TypeAlias, get_args, get_type_hints

from fusion.engine.observation import Observation, Provenance
from fusion.engine.packing import Packer
from fusion.engine.plain import Codec, UnknownPartError
from fusion.engine.record import Event
from fusion.trust.presence import Presence

# The layout of all that `save` gives, apart from each method's data.
STATE_VERSION: Final = 2
ENGINE_PARTS: Final = (Event, Observation, Presence, Provenance)
ENGINE: Final = Codec(ENGINE_PARTS)

# A sensor or a belief in physical terms, as strict JSON data.
Physical: TypeAlias = dict[str, Any]

_NOTHING_KNOWN: Final = {
    "offset": None,
    "gain": None,
    "noise": None,
    "readings": None,
    "period": None,
    "status": "ok",
    "since": None,
    "fault": None,
    "calibrated": False,
    "calibration_sd": None,
}


class NewerStateError(ValueError):
    """A later release saved it."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(what, found, known)
        self.what, self.found, self.known = what, found, known

    def __str__(self) -> str:
        return f"the {self.what} has version {self.found}, and this release reads up to {self.known}; upgrade it"


@dataclass(frozen=True, slots=True)
class Method:
    """How an estimator's `state` is stored. Raise `version` whenever a field of it changes its name or meaning.

    `migrations[n]` turns the data of version n into that of n + 1. `parts` are the dataclasses and enums in the state.
    By default they are those that its annotations reach, which compiling erases.
    """

    version: int = 1
    parts: tuple[type, ...] = ()
    migrations: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)

    def write(self, state: Any) -> dict[str, Any]:
        return {"version": self.version, "data": _codec(self.parts, state.__class__).encode(state)}

    def packer(self, state: Any) -> Packer:
        return _packer(self.parts, state.__class__)

    def read(self, saved: Mapping[str, Any] | None, like: Any, estimate: str) -> Any:
        """A state of the same class as `like`, or `None` if what was saved is of no use to this method."""
        if saved is None:
            return None
        if saved["version"] > self.version:
            raise NewerStateError(f"method of {estimate}", saved["version"], self.version)
        data, versions = saved["data"], range(saved["version"], self.version)
        if not all(version in self.migrations for version in versions):
            return None
        for version in versions:
            data = self.migrations[version](copy.deepcopy(data))
        try:
            state = _codec(self.parts, like.__class__).decode(data)
        except UnknownPartError:
            return None
        return state if type(state) is type(like) else None


@cache
def _codec(parts: tuple[type, ...], root: type) -> Codec:
    return Codec(parts_of(parts, root))


@cache
def _packer(parts: tuple[type, ...], root: type) -> Packer:
    try:
        return Packer([*ENGINE_PARTS, *parts_of(parts, root)])
    except NameError:  # an annotation that cannot be resolved stops only `save`
        return Packer(ENGINE_PARTS)


def parts_of(listed: tuple[type, ...], root: type) -> list[type]:
    """Those that are listed, or else those that the annotations of `root` reach."""
    found: list[type] = list(listed)
    hints: list[Any] = [] if listed else [root]
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and hint not in found and (is_dataclass(hint) or issubclass(hint, Enum)):
            found.append(hint)
            hints += get_type_hints(hint).values() if is_dataclass(hint) else ()
    return found


def known_sensor(period: float, known: Mapping[str, Any]) -> Physical:
    """Every key that is promised of a sensor, with what a kind knows."""
    return {**_NOTHING_KNOWN, "period": period or None, **finite(known)}


def finite(value: Any) -> Any:
    """In the physical part, a number that is not finite is not known."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return {key: finite(item) for key, item in value.items()} if isinstance(value, dict) else value
