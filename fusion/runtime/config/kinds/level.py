"""`kind = "level"`."""

from typing import Literal

from fusion.engine.level import Level
from fusion.engine.spec import Kind
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import Size


class Config(EstimateConfig):
    learner: Literal["kalman"] = "kalman"
    process_noise: Size | None = None

    def engine_kind(self) -> Kind:
        return Level(process_noise=self.process_noise)
