"""Turns the engine's state into strict JSON data and back, without losing a bit."""

import math
import sys
from dataclasses import fields, is_dataclass
from typing import Any, Final

_TAG: Final = "@"
# Loading builds only the engine's own dataclasses, whatever a saved file names.
_OWN_MODULES: Final = ("fusion.confidence.", "fusion.filtering.", "fusion.kinds.", "fusion.trust.", "fusion.engine.")
# Where the modules that a saved state names are now.
_MOVED: Final = {
    "fusion.engine.level": "fusion.kinds.level.kind",
    "fusion.engine.level_learned": "fusion.kinds.level.learned",
    "fusion.engine.level_textbook": "fusion.kinds.level.textbook",
    "fusion.models.level": "fusion.kinds.level.bank",
    "fusion.trust.level.calibration": "fusion.kinds.level.calibration",
    "fusion.trust.level.panel": "fusion.kinds.level.panel",
    "fusion.trust.level.peer": "fusion.kinds.level.peer",
    "fusion.trust.level.weighing": "fusion.kinds.level.weighing",
    "fusion.trust.level.zero": "fusion.kinds.level.zero",
    "fusion.models.belief": "fusion.filtering.belief",
    "fusion.models.motion": "fusion.filtering.motion",
    "fusion.engine.position": "fusion.kinds.position.kind",
    "fusion.engine.position_biases": "fusion.kinds.position.biases",
    "fusion.engine.position_sources": "fusion.kinds.position.sources",
    "fusion.engine.position_track": "fusion.kinds.position.track",
    "fusion.models.fix": "fusion.kinds.position.fix",
    "fusion.models.geometry": "fusion.kinds.position.geometry",
    "fusion.engine.model": "fusion.kinds.model.kind",
    "fusion.models.custom": "fusion.kinds.model.custom",
    "fusion.models.readout": "fusion.kinds.model.readout",
    "fusion.engine.state": "fusion.kinds.state.kind",
    "fusion.engine.state_estimator": "fusion.kinds.state.estimator",
    "fusion.models.state_chain": "fusion.kinds.state.chain",
    "fusion.models.state_evidence": "fusion.kinds.state.evidence",
    "fusion.trust.testimony": "fusion.kinds.state.testimony",
    "fusion.engine.intersection": "fusion.kinds.records.kind",
}

_field_names: Final[dict[type, list[str]]] = {}  # of each dataclass met so far


def to_plain(value: Any) -> Any:
    """Takes numbers, text, lists, tuples, dictionaries with text keys, arrays, and dataclasses of these."""
    names = _field_names.get(type(value))
    if names is not None:
        plain = {name: to_plain(getattr(value, name)) for name in names}
        plain[_TAG] = f"{type(value).__module__}:{type(value).__name__}"
        return plain
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {_TAG: "float", "value": str(value)}
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": [to_plain(item) for item in value]}
    if isinstance(value, dict):
        return {_TAG: "dict", "value": [[key, to_plain(item)] for key, item in value.items()]}
    if is_dataclass(value):
        _field_names[type(value)] = [field.name for field in fields(value)]
        return to_plain(value)
    return {_TAG: "array", "value": to_plain(value.tolist())}


def from_plain(plain: Any) -> Any:
    if isinstance(plain, list):
        return [from_plain(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    tag = plain[_TAG]
    if tag == "float":
        return float(plain["value"])
    if tag == "tuple":
        return tuple(from_plain(plain["value"]))
    if tag == "dict":
        return {key: from_plain(item) for key, item in plain["value"]}
    if tag == "array":
        import numpy as np

        return np.array(from_plain(plain["value"]))
    module, _, name = tag.partition(":")
    module = _MOVED.get(module, module)
    built: Any = getattr(sys.modules.get(module), name, None) if module.startswith(_OWN_MODULES) else None
    if not (isinstance(built, type) and is_dataclass(built)):
        raise ValueError(f"the saved state holds an unknown part, {tag!r}")
    return built(**{key: from_plain(item) for key, item in plain.items() if key != _TAG})
