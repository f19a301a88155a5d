"""`kind = "level"` and `kind = "angle"`."""

from typing import Any, ClassVar

from fusion.engine.spec import Kind
from fusion.kinds.level.kind import Angle, Level
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import KeyedError, Size
from fusion.runtime.config.learners import load_learner
from fusion.runtime.errors import InputError
from fusion.runtime.units import whole_turn


class LevelConfig(EstimateConfig):
    simulation = "fusion.kinds.level.simulated:SimulatedLevel"
    fit: ClassVar[str | None] = "fusion.kinds.level.fit"

    learner: str = "kalman"
    process_noise: Size | None = None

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
