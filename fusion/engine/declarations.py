"""What a saved state was learned under, so that a changed configuration keeps just what still holds."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any, Final

from fusion.engine.spec import Estimate
from fusion.engine.stored import ENGINE

# What was learned of a sensor is relative to these, so it is void once one of them changes.
_SENSOR_FRAME: Final = ("measures", "bias", "gain")
# Stands for a function or any other object, whose name is no part of what it does.
_CODE: Final = "@code"
_NUMPY_TYPES: Final = ("ndarray", "float32", "int32", "int64")


@dataclass(frozen=True, slots=True)
class Change:
    """Some declaration differs. `recalibrated` names the sensors that must be learned afresh."""

    fits: bool  # the saved belief still means what it did
    keeps_method: bool  # and so does the method's own data
    recalibrated: tuple[str, ...]


def declarations(spec: Estimate) -> dict[str, Any]:
    """Strict JSON data. `shape` is what the layout and meaning of the belief depend on; `whole` is everything."""
    kind = spec.resolved_kind()
    return {"shape": [kind.name, spec.unit, spec.learn, _outline(kind, False)], "whole": _outline(spec, True)}


def change_between(old: Mapping[str, Any], new: Mapping[str, Any], spec: Estimate) -> Change | None:
    """A kind `outlives_settings` if its sensors and belief mean the same under any, as long as the unit stays."""
    if old == new or _is_same(old, new):
        return None
    before, after = old["whole"]["sensors"], new["whole"]["sensors"]
    recalibrated = [
        name
        for name in after
        if name in before and not all(_is_same(before[name].get(key), after[name].get(key)) for key in _SENSOR_FRAME)
    ]
    is_alike = _is_same(old["shape"], new["shape"])
    outlives = old["shape"][:2] == new["shape"][:2] and getattr(spec.resolved_kind(), "outlives_settings", False)
    return Change(is_alike or outlives, is_alike, tuple(recalibrated))


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_same(old[key], new[key]) for key in new)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_same, old, new))
    # Version 1 gave the name of code, and the name of a NumPy value's type.
    return bool(old == new) or (isinstance(old, str) and (new == _CODE or old in _NUMPY_TYPES))


def _outline(value: Any, with_sizes: bool) -> Any:
    """Defaults are left out, so that a key added by a later release is no change. So is one with `compare=False`."""
    if isinstance(value, float):
        return ENGINE.encode(value) if with_sizes else "size"
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return [_outline(item, with_sizes) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _outline(item, with_sizes) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        outline = {}
        for field in fields(value):
            given = getattr(value, field.name)
            default = field.default if field.default_factory is MISSING else field.default_factory()
            item = _outline(given, with_sizes)
            is_default = given is default if item == _CODE else item == _outline(default, with_sizes)
            if field.init and field.compare and not is_default:
                outline[field.name] = item
        return outline
    return _CODE
