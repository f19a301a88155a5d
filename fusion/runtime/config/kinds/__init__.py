"""One module for each value of `kind`, imported only when a configuration uses it."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationInfo

from fusion.runtime.config.estimate import EstimateConfig, is_record_sensor
from fusion.runtime.config.fields import KeyedError
from fusion.runtime.errors import suggestion

KINDS = ["angle", "level", "model", "position", "state"]


def estimate_of_its_kind(table: Any, info: ValidationInfo) -> EstimateConfig:
    if isinstance(table, EstimateConfig):
        return table
    sensors = table.get("sensors") if isinstance(table, Mapping) else None
    if isinstance(sensors, Mapping) and any(map(is_record_sensor, sensors.values())):
        from fusion.kinds.records.config import IntersectionConfig

        return IntersectionConfig.model_validate(table)
    kind = table.get("kind", "level") if isinstance(table, Mapping) else "level"
    if kind not in KINDS:
        raise KeyedError(f"{kind!r} is not a kind of estimate; {suggestion(str(kind), KINDS)}", "kind")
    module = "fusion.kinds.level.angle_config" if kind == "angle" else f"fusion.kinds.{kind}.config"
    model: type[EstimateConfig] = import_module(module).Config
    return model.model_validate(table, context=info.context)
