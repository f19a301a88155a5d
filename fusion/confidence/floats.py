"""The Kalman and Boltzmann learners in plain floats, which is how the engine runs them for every reading.

They equal `oplus` with `Kalman()` or `Boltzmann()`, but need no numpy and do not check their arguments.
"""

import math
from typing import Any, Final

from fusion.confidence.errors import UndefinedUpdateError

# The vector update subtracts, so a reading may shrink a variance only so far before rounding could turn it negative.
_SHARPEST_UPDATE: Final = 1e-10


class Information:
    """⊕ of readings of one number: each adds its precision, times the confidence β in it."""

    def __init__(self) -> None:
        self.precision = 0.0
        self.moment = 0.0

    def add(self, value: float, noise: float, confidence: float) -> None:
        precision = confidence / noise
        self.precision += precision
        self.moment += precision * value

    def mean(self) -> float:
        return self.moment / self.precision


def kalman_oplus(mean: float, variance: float, readings: list[tuple[float, float, float]]) -> tuple[float, float]:
    """The mean and variance after readings, each (value, noise variance, β).

    A noise of 0 is ⊤, and an infinite `variance` is no belief yet.
    """
    heeded = [reading for reading in readings if reading[2] > 0]
    exact = {value for value, noise, _ in heeded if noise == 0} | ({mean} if variance == 0 else set())
    if len(exact) > 1:
        raise UndefinedUpdateError("exact readings contradict each other")
    if exact:
        return exact.pop(), 0.0
    if not heeded:
        return mean, variance
    # Summing differences keeps the digits of a large mean.
    origin = heeded[0][0] if variance == math.inf else mean
    information = Information()
    information.add(0.0, variance, 1.0)
    for value, noise, confidence in heeded:
        information.add(value - origin, noise, confidence)
    return origin + information.mean(), 1 / information.precision


def kalman_update_trend(
    level: float, rate: float, p00: float, p01: float, p11: float, value: float, noise: float
) -> tuple[float, float, float, float, float]:
    """The belief N((level, rate), [[p00, p01], [p01, p11]]) after one reading of the level."""
    total, innovation = p00 + noise, value - level
    kept = noise / total
    return (
        level + p00 / total * innovation,
        rate + p01 / total * innovation,
        p00 * kept,
        p01 * kept,
        max(0.0, p11 - p01 * p01 / total),
    )


def kalman_update_vector(
    mean: list[float], covariance: list[list[float]], slopes: list[tuple[int, float]], innovation: float, noise: float
) -> tuple[list[float], float]:
    """Changes a belief in place by one reading of h·x. `slopes` pairs an index with its entry of h.

    Returns P·hᵀ and the innovation variance s, whose ratio is the gain. Independent readings, in any order, make ⊕.
    """
    cross = [dot(slopes, line) for line in covariance]
    predicted = dot(slopes, cross)
    variance = predicted + max(noise, _SHARPEST_UPDATE * predicted)
    if predicted > 0:
        # x ← x + K·ν and P ← P − K·h·P, with K = P·hᵀ/s. One triangle is mirrored, so P stays symmetric.
        for i, line in enumerate(covariance):
            gain = cross[i] / variance
            mean[i] = mean[i] + gain * innovation
            for j in range(i + 1):
                # Left untyped, the compiled form makes one float for both places.
                entry: Any = line[j] - gain * cross[j]
                line[j] = covariance[j][i] = entry
    return cross, variance


def dot(slopes: list[tuple[int, float]], vector: list[float]) -> float:
    total = 0.0
    for index, slope in slopes:
        total += slope * vector[index]
    return total


def boltzmann_oplus(probabilities: list[float], evidence: list[tuple[list[float], float]]) -> list[float]:
    """P(w) ∝ P(w)·exp(−Σ βᵢ·Vᵢ(w)), for (potential, finite β) pairs. With V = −log likelihood it is Bayes' rule."""
    heeded = [pair for pair in evidence if pair[1] > 0]
    if not heeded:
        return probabilities
    # An exact sum gives the same bits in any order.
    logits = [
        math.log(chance) - math.fsum([beta * potential[world] for potential, beta in heeded]) if chance else -math.inf
        for world, chance in enumerate(probabilities)
    ]
    highest = max(logits)
    if highest == -math.inf:
        raise UndefinedUpdateError("the evidence rules out every world that the belief holds possible")
    weights = [math.exp(logit - highest) for logit in logits]
    total = math.fsum(weights)
    return [weight / total for weight in weights]
