"""How trust becomes a learner's confidence, and a level's update by any learner of Gaussians."""

import math
from typing import Any, Final

from fusion.confidence.floats import kalman_oplus

# Where 1 is full confidence, a sensor that declares no trust moves the belief half of the way.
FRACTIONAL_TRUST: Final = 0.5


def is_tempered(learner: Any) -> bool:
    """Whether trust is the β on a log-likelihood, so that 1 is an ordinary update and not ⊤."""
    return bool(learner.domain.top == math.inf)


def default_trust(learner: Any) -> float:
    """The trust of a sensor that declares none."""
    return 1.0 if is_tempered(learner) else FRACTIONAL_TRUST


def require_learner(learner: Any, observations: tuple[str, ...], quantity: str) -> str:
    """What the learner observes, which is the first of `observations` if it does not say."""
    if isinstance(learner, str | type):
        raise ValueError(f"learner must be an object such as fusion.confidence.Gain() or Jeffrey(), not {learner!r}")
    name = type(learner).__name__
    if not (hasattr(learner, "domain") and hasattr(learner, "update")):
        raise ValueError(f"{name} is not a learner: it needs a `domain` and an `update`")
    if not (hasattr(learner, "chart") or hasattr(learner, "combine")):
        raise ValueError(f"{name} cannot take simultaneous readings: it needs a `chart` or a `combine`")
    observes: str = getattr(learner, "observes", observations[0])
    if observes not in observations:
        raise ValueError(f"{name} observes {observes}s, so it cannot learn a {quantity}")
    paired = observes == "measurement" and learner.domain.top == (1.0, 0.0)
    if not (paired or (learner.domain.bottom == 0 and learner.domain.top in (1.0, math.inf))):
        raise ValueError(f"trust cannot be {name}'s confidence, which must run from 0 to 1 or to ∞")
    return observes


def level_learner(learner: Any) -> Any:
    """The learner if it can learn a level, or `None` for Kalman's, which the level runs in plain floats."""
    if learner is None:
        return None
    from fusion.confidence import Kalman

    require_learner(learner, ("measurement",), "level")
    return None if type(learner) is Kalman else learner


def apply_learner(
    learner: Any, mean: float, variance: float, readings: list[tuple[float, float, float]]
) -> tuple[float, float]:
    """The mean and variance after one ⊕ of readings, each (value, variance, trust).

    An infinite `variance` is no belief yet. Raises a `ValueError` where the update is undefined.
    """
    from fusion.confidence import Gaussian, KalmanPair, Measurement, oplus

    heeded = [reading for reading in readings if reading[2] > 0 and reading[1] < math.inf]
    if not heeded:
        return mean, variance
    if variance == math.inf:
        return _first_belief(learner, heeded)
    evidence: list[tuple[Measurement, Any]]
    if isinstance(learner.domain, KalmanPair):
        evidence = [(Measurement(value), (trust, noise)) for value, noise, trust in heeded]
    else:
        evidence = [(Measurement(value, noise=noise), trust) for value, noise, trust in heeded]
    belief = oplus(learner, evidence, Gaussian(mean, variance))
    return float(belief.mean[0]), float(belief.covariance[0, 0])


def _first_belief(learner: Any, readings: list[tuple[float, float, float]]) -> tuple[float, float]:
    """With nothing to keep, the readings share all the weight, in the proportions that ⊕ gives them."""
    from fusion.confidence import Fractional

    if is_tempered(learner):
        return kalman_oplus(0.0, math.inf, readings)
    weights = [Fractional().weight(trust) for _, _, trust in readings]
    if math.inf in weights:
        weights = [float(weight == math.inf) for weight in weights]
    total = math.fsum(weights)
    taken = [(w / total, value, noise) for w, (value, noise, _) in zip(weights, readings, strict=True) if w]
    mean = math.fsum(share * value for share, value, _ in taken)
    return mean, math.fsum(share * share * noise for share, _, noise in taken)
