"""`kind = "level"` and `kind = "angle"`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Final, Self

from pydantic import Field, model_validator

from fusion.engine.spec import Estimate, Kind, Sensor
from fusion.kinds.level.kind import Angle, Level
from fusion.kinds.level.source import Covariate
from fusion.runtime.config.estimate import EstimateConfig, SensorConfig
from fusion.runtime.config.fields import KeyedError, Size
from fusion.runtime.config.learners import load_learner
from fusion.runtime.errors import InputError
from fusion.runtime.units import Conversion, whole_turn

_OF_SENSORS_ALONE: Final = {"trust", "noise", "accuracy", "resolution", "bias", "gain", "reference"}


class LevelSensor(SensorConfig):
    tolerance: Size | None = None

    def to_engine(self, units: Conversion) -> Sensor:
        tolerance = None if self.tolerance is None else self.tolerance * units.scale
        return replace(super().to_engine(units), tolerance=tolerance)


class CovariateConfig(SensorConfig):
    def to_engine(self, units: Conversion) -> Sensor:
        return replace(super().to_engine(units), measures=Covariate())

    @model_validator(mode="after")
    def _only_says_where_to_read(self) -> Self:
        for key in sorted(self.model_fields_set & _OF_SENSORS_ALONE):
            raise KeyedError(f"a covariate is only read, so it takes no `{key}`; remove it", key)
        return self


class LevelConfig(EstimateConfig):
    simulation = "fusion.kinds.level.simulated:SimulatedLevel"
    fit: ClassVar[str | None] = "fusion.kinds.level.fit"

    learner: str = "kalman"
    process_noise: Size | None = None
    tolerance: Size | None = None
    sensors: Mapping[str, LevelSensor] = Field(min_length=1)
    covariates: Mapping[str, CovariateConfig] = Field(default_factory=dict)

    def inputs(self) -> Mapping[str, SensorConfig]:
        return {**self.sensors, **self.covariates} if self.covariates else self.sensors

    def table_of(self, name: str) -> str:
        return "covariates" if name in self.covariates else "sensors"

    def engine_unit(self, sensor: str) -> str | None:
        return self.covariates[sensor].unit if sensor in self.covariates else super().engine_unit(sensor)

    def to_engine(self) -> Estimate:
        for name in sorted(self.covariates.keys() & self.sensors.keys()):
            raise KeyedError("a sensor has this name too; rename one of them", "covariates", name)
        spec = super().to_engine()
        open_ = [name for name, sensor in self.sensors.items() if sensor.tolerance is None]
        tolerant = {name: replace(spec.sensors[name], tolerance=self.tolerance) for name in open_}
        return replace(spec, sensors={**spec.sensors, **tolerant})

    def engine_learner(self) -> Any:
        # The engine has its own scalar form of Kalman's, which spares a daemon the import of numpy.
        return None if self.learner == "kalman" else load_learner(self.learner)

    def engine_kind(self) -> Kind:
        return Level(process_noise=self.process_noise, learner=self.engine_learner())


class AngleConfig(LevelConfig):
    simulation = "fusion.kinds.level.simulated:SimulatedAngle"
    fit = None

    def published_unit(self) -> str:
        return self.unit or "°"

    def engine_kind(self) -> Kind:
        try:
            circle = whole_turn(self.published_unit())
        except InputError:
            raise KeyedError(f"{self.unit!r} is not a unit of angle; try ° or rad", "unit") from None
        return Angle(process_noise=self.process_noise, learner=self.engine_learner(), circle=circle)
