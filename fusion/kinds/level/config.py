"""`kind = "level"`."""

from typing import Any

from fusion.engine.spec import Kind
from fusion.kinds.level.kind import Level
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import Size
from fusion.runtime.config.learners import load_learner


class Config(EstimateConfig):
    learner: str = "kalman"
    process_noise: Size | None = None

    def engine_learner(self) -> Any:
        # The engine has its own scalar form of Kalman's, which spares a daemon the import of numpy.
        return None if self.learner == "kalman" else load_learner(self.learner)

    def engine_kind(self) -> Kind:
        return Level(process_noise=self.process_noise, learner=self.engine_learner())
