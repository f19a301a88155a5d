"""What a saved state was learned under, so that a changed configuration keeps just what still holds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Final

from fusion.engine.plain import to_plain
from fusion.engine.spec import Estimate

# What was learned of a sensor is relative to these, so it is void once one of them changes.
_SENSOR_FRAME: Final = ("measures", "bias", "gain")


@dataclass(frozen=True, slots=True)
class Change:
    """Some declaration differs. `recalibrated` names the sensors that must be learned afresh."""

    fits: bool  # the saved belief still means what it did
    recalibrated: tuple[str, ...]


def declarations(spec: Estimate) -> dict[str, Any]:
    """Strict JSON data. `shape` is what the layout and meaning of the belief depend on; `whole` is everything."""
    kind = spec.resolved_kind()
    return {"shape": [kind.name, spec.unit, spec.learn, _outline(kind, False)], "whole": _outline(spec, True)}


def change_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> Change | None:
    if old == new:
        return None
    before, after = old["whole"]["sensors"], new["whole"]["sensors"]
    recalibrated = [
        name
        for name in after
        if name in before and any(before[name].get(key) != after[name].get(key) for key in _SENSOR_FRAME)
    ]
    return Change(old["shape"] == new["shape"], tuple(recalibrated))


def _outline(value: Any, with_sizes: bool) -> Any:
    """Defaults are left out, so that a key added by a later release is no change. Code is known only by its name."""
    if isinstance(value, float):
        return to_plain(value) if with_sizes else "size"
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return [_outline(item, with_sizes) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _outline(item, with_sizes) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        outline = {}
        for field in fields(value):
            item = _outline(getattr(value, field.name), with_sizes)
            if field.init and item != _outline(field.default, with_sizes):
                outline[field.name] = item
        return outline
    return getattr(value, "__qualname__", type(value).__qualname__)
