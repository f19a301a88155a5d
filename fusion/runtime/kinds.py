"""What another package needs to add a kind of estimate. See docs/design/architecture.md."""

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.fields import Field, Role, choice, place, scalar, vector
from fusion.engine.stored import Method
from fusion.runtime.config.estimate import EstimateConfig, SensorConfig

__all__ = [
    "EstimateConfig",
    "Estimator",
    "Field",
    "Method",
    "Role",
    "SensorConfig",
    "Summary",
    "choice",
    "place",
    "scalar",
    "vector",
]
