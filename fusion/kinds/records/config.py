"""An estimate whose sensors are other estimates' records."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fusion.engine.observation import Value
from fusion.engine.spec import Kind
from fusion.kinds.records.kind import Intersection
from fusion.runtime.config.estimate import EstimateConfig, SensorConfig, is_record_sensor
from fusion.runtime.config.fields import KeyedError, Size
from fusion.runtime.errors import InputError
from fusion.runtime.units import Conversion, whole_turn


class SourceConfig(SensorConfig):
    @model_validator(mode="before")
    @classmethod
    def _infer_format(cls, table: Any) -> Any:
        return {**table, "format": "record"} if is_record_sensor(table) else table

    @model_validator(mode="after")
    def _is_not_calibrated(self) -> Self:
        for key in ("bias", "gain", "reference"):
            if key in self.model_fields_set:
                raise KeyedError("an estimate of estimates does not calibrate; set this where readings are fused", key)
        return self

    def interpret(self, value: Any, units: Conversion) -> Value:
        if not isinstance(value, list | tuple):
            return super().interpret(value, units)
        parts: list[Any] = [SensorConfig.interpret(self, part, units) for part in value]
        return tuple(parts)


class LevelRecords(EstimateConfig):
    learner: Literal["kalman"] = "kalman"
    process_noise: Size | None = None
    sensors: Mapping[str, SourceConfig] = Field(min_length=1)

    def engine_kind(self) -> Kind:
        return Intersection(name=self.kind, process_noise=self.process_noise)


class AngleRecords(LevelRecords):
    def published_unit(self) -> str:
        return super().published_unit() or "°"

    def engine_kind(self) -> Kind:
        try:
            turn = whole_turn(self.published_unit())
        except InputError as error:
            raise KeyedError(str(error), "unit") from None
        return Intersection(name=self.kind, turn=turn, process_noise=self.process_noise)


class PositionRecords(LevelRecords):
    dimensions: Literal[2, 3] = 2

    def published_unit(self) -> str:
        return super().published_unit() or "m"

    def engine_kind(self) -> Kind:
        if self.published_unit() != "m":
            raise KeyedError("positions are fused in metres; leave this out", "unit")
        return Intersection(name=self.kind, dimensions=self.dimensions, process_noise=self.process_noise)
