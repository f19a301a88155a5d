"""Richardson's *Learning with Confidence* (UAI 2025): domains, learners and ⊕. It knows no sensor."""

from fusion.confidence.domains import Additive, Domain, Fractional
from fusion.confidence.errors import ConfidenceError, OutsideDomainError, ShapeError, UndefinedUpdateError
from fusion.confidence.kalman import Gaussian, Kalman, Measurement
from fusion.confidence.learner import Learner, oplus

__all__ = [
    "Additive",
    "ConfidenceError",
    "Domain",
    "Fractional",
    "Gaussian",
    "Kalman",
    "Learner",
    "Measurement",
    "OutsideDomainError",
    "ShapeError",
    "UndefinedUpdateError",
    "oplus",
]
