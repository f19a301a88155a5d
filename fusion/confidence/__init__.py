"""Richardson's *Learning with Confidence* (UAI 2025): domains, learners, flows, ⊕ and axioms. It knows no sensor.

The parts that need numpy load when first used, so that the engine can run `floats` without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fusion.confidence.errors import (
    ConfidenceError,
    IntegrationError,
    OutsideDomainError,
    ShapeError,
    UndefinedUpdateError,
    UnsupportedError,
)

_PARTS = "axioms boltzmann charts domains flows gain geometry kalman learner optimizing orderless probability shafer"

if TYPE_CHECKING:
    from fusion.confidence.axioms import Counterexample, Verdict, check_axioms
    from fusion.confidence.boltzmann import Bayes, BayesianModel, Boltzmann
    from fusion.confidence.charts import Chart, Simplex, Vectors
    from fusion.confidence.domains import Additive, Counting, Domain, Fractional, KalmanPair, Lists, Maximum
    from fusion.confidence.flows import AdditiveForm, flow, vector_field
    from fusion.confidence.gain import Gain
    from fusion.confidence.geometry import Euclidean, Fisher, Geometry, Riemannian
    from fusion.confidence.kalman import Gaussian, Kalman, Measurement, Moments
    from fusion.confidence.learner import Learner, Sequential
    from fusion.confidence.optimizing import GradientFlow, GradientSteps, Optimizing
    from fusion.confidence.orderless import integrate, interleave, oplus
    from fusion.confidence.probability import Imaging, Interpolation, Jeffrey, Marginal, condition, image, jeffrey
    from fusion.confidence.shafer import DempsterShafer, Mass, Subsets, dempster
else:

    def __getattr__(name: str) -> object:
        if not name.startswith("_") and name != "floats":
            for part in _PARTS.split():
                defined = vars(import_module(f"{__name__}.{part}"))
                globals().update({public: defined[public] for public in __all__ if public in defined})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Additive",
    "AdditiveForm",
    "Bayes",
    "BayesianModel",
    "Boltzmann",
    "Chart",
    "ConfidenceError",
    "Counterexample",
    "Counting",
    "DempsterShafer",
    "Domain",
    "Euclidean",
    "Fisher",
    "Fractional",
    "Gain",
    "Gaussian",
    "Geometry",
    "GradientFlow",
    "GradientSteps",
    "Imaging",
    "IntegrationError",
    "Interpolation",
    "Jeffrey",
    "Kalman",
    "KalmanPair",
    "Learner",
    "Lists",
    "Marginal",
    "Mass",
    "Maximum",
    "Measurement",
    "Moments",
    "Optimizing",
    "OutsideDomainError",
    "Riemannian",
    "Sequential",
    "ShapeError",
    "Simplex",
    "Subsets",
    "UndefinedUpdateError",
    "UnsupportedError",
    "Vectors",
    "Verdict",
    "check_axioms",
    "condition",
    "dempster",
    "flow",
    "image",
    "integrate",
    "interleave",
    "jeffrey",
    "oplus",
    "vector_field",
]
