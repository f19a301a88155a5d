"""Covariance intersection (Julier and Uhlmann, 1997): fusing estimates whose errors may be correlated in any way.

It is the Kalman learner's ⊕ from no prior, with confidences that sum to 1 where independent readings would have 1
each. The matrices are at most 3×3, so plain floats keep numpy out of a daemon of levels.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

Vector: TypeAlias = Sequence[float]
Matrix: TypeAlias = Sequence[Sequence[float]]


def weighted_sum(weights: Vector, matrices: Sequence[Matrix]) -> list[list[float]]:
    size = range(len(matrices[0]))
    return [[sum(w * m[i][j] for w, m in zip(weights, matrices, strict=True)) for j in size] for i in size]


def applied(matrix: Matrix, vector: Vector) -> list[float]:
    return [sum(entry * part for entry, part in zip(row, vector, strict=True)) for row in matrix]


def inverted(matrix: Matrix) -> tuple[list[list[float]], float]:
    """The inverse and determinant of a symmetric matrix. The determinant is 0 unless it is positive definite."""
    size = len(matrix)
    rows = [[*row, *(float(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    determinant = 1.0
    for i in range(size):
        pivot = rows[i][i]
        if not pivot > 0:
            return [], 0.0
        determinant *= pivot
        rows[i] = [entry / pivot for entry in rows[i]]
        for j in range(size):
            if j != i:
                rows[j] = [entry - rows[j][i] * own for entry, own in zip(rows[j], rows[i], strict=True)]
    return [row[size:] for row in rows], determinant


def distance(difference: Vector, covariance: Matrix) -> float:
    """In standard deviations."""
    scaled = applied(inverted(covariance)[0], difference)
    return math.sqrt(max(0.0, sum(a * b for a, b in zip(difference, scaled, strict=True))))


def confidences(informations: Sequence[Matrix]) -> list[float]:
    """ωᵢ ∝ |ΣI| − |ΣI − Iᵢ| + |Iᵢ| (Fränken and Hüpper, 2005), which for numbers is ωᵢ ∝ 1/σᵢ².

    Any shares are safe. The ones that give the least variance put all on the best number, and so jump between
    sources that are nearly equal; these are smooth.
    """
    count = len(informations)
    scale = 1 / max(information[0][0] for information in informations)

    def volume(weights: Vector) -> float:
        return inverted(weighted_sum([scale * weight for weight in weights], informations))[1]

    whole = volume([1.0] * count)
    shares = []
    for i in range(count):
        alone = [float(j == i) for j in range(count)]
        shares.append(max(0.0, whole - volume([1 - weight for weight in alone])) + volume(alone))
    total = sum(shares)
    return [share / total if 0 < total < math.inf else 1 / count for share in shares]


def intersect(means: Sequence[Vector], covariances: Sequence[Matrix]) -> tuple[list[float], Matrix, list[float]]:
    """The mean, covariance and confidences: P⁻¹ = Σ ωᵢ Pᵢ⁻¹ and x = P Σ ωᵢ Pᵢ⁻¹ xᵢ."""
    informations = [inverted(covariance)[0] for covariance in covariances]
    shares = confidences(informations)
    covariance = inverted(weighted_sum(shares, informations))[0]
    pulls = [applied(information, mean) for information, mean in zip(informations, means, strict=True)]
    return applied(covariance, applied(list(zip(*pulls, strict=True)), shares)), covariance, shares
