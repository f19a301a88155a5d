"""`kind = "model"`: a user's own, from a Python file or module."""

import re
import runpy
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from fusion.engine.observation import Value
from fusion.engine.spec import Kind, Sensor
from fusion.kinds.model.kind import FilterPyModel, Model
from fusion.runtime.config.display import Display
from fusion.runtime.config.estimate import EstimateConfig, SensorConfig
from fusion.runtime.config.fields import KeyedError, PositiveDuration
from fusion.runtime.config.vectors import as_value, parse_vector
from fusion.runtime.errors import suggestion
from fusion.runtime.units import Conversion


class ModelSensor(SensorConfig):
    measures: str | None = None

    def to_engine(self, units: Conversion) -> Sensor:
        return replace(super().to_engine(units), measures=self.measures)

    def interpret(self, value: Any, units: Conversion) -> Value:
        numbers = parse_vector(value)
        return as_value(numbers and [number * units.scale + units.offset for number in numbers])


@lru_cache(maxsize=64)
def _run(path: Path, version: int) -> dict[str, Any]:
    """Runs a file once for each `version` of it, so that a reload sees an edit."""
    return runpy.run_path(str(path))


def _find(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    try:
        is_file = source.endswith(".py")
        names = _run(Path(source), Path(source).stat().st_mtime_ns) if is_file else vars(import_module(source))
    except Exception as error:  # the user's code may raise anything
        hint = "; install the `filterpy` extra" if getattr(error, "name", None) == "filterpy" else ""
        raise KeyedError(f"{source} could not be loaded: {type(error).__name__}: {error}{hint}", "model") from None
    if name not in names:
        public = [known for known in names if not known.startswith("_")]
        raise KeyedError(f"{source} defines no {name!r}; {suggestion(name, public)}", "model")
    return names[name]


class ModelConfig(EstimateConfig):
    simulation = "fusion.kinds.model.simulated:Simulated"

    learner: Literal["kalman"] = "kalman"
    model: str
    step: PositiveDuration | None = None
    sensors: Mapping[str, ModelSensor] = Field(min_length=1)

    @field_validator("model")
    @classmethod
    def _names_an_object(cls, reference: str, info: ValidationInfo) -> str:
        source, _, name = reference.rpartition(":")
        if not name.isidentifier() or not re.fullmatch(r".+\.py|\w+(\.\w+)*", source):
            raise ValueError(f'{reference!r} names no object; write it like "tank.py:model" or "package.module:model"')
        path = Path((info.context or {}).get("folder", ""), Path(source).expanduser())
        return f"{path.absolute()}:{name}" if source.endswith(".py") else reference

    def engine_kind(self) -> Kind:
        found = _find(self.model)
        if isinstance(found, FilterPyModel):
            return replace(found, step=self.step or found.step)
        if not isinstance(found, Model):
            return FilterPyModel(found, self.step)
        if self.step is not None:
            raise KeyedError("only a FilterPy filter has a step; remove it", "step")
        return found

    def published_unit(self) -> str | None:
        return self.unit

    def engine_unit(self, sensor: str) -> str | None:
        return self.unit

    def display(self, sensor: str) -> Display:
        return Display(direct=False, measures=self.sensors[sensor].measures)
