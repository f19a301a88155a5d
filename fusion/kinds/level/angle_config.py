"""`kind = "angle"`."""

from fusion.engine.spec import Kind
from fusion.kinds.level import config as level
from fusion.kinds.level.kind import Angle
from fusion.runtime.config.fields import KeyedError
from fusion.runtime.errors import InputError
from fusion.runtime.units import whole_turn


class Config(level.Config):
    def published_unit(self) -> str:
        return self.unit or "°"

    def engine_kind(self) -> Kind:
        try:
            circle = whole_turn(self.published_unit())
        except InputError:
            raise KeyedError(f"{self.unit!r} is not a unit of angle; try ° or rad", "unit") from None
        return Angle(process_noise=self.process_noise, learner=self.engine_learner(), circle=circle)
