"""Finds a position from readings alone, with no guess, and tells when they allow more than one."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Final, TypeAlias

from fusion.models.belief import Belief, Matrix, Row, diagonal, factor
from fusion.models.geometry import OF_PLACE, View

Bounds: TypeAlias = tuple[tuple[float, float], ...]

# Four standard deviations, squared: a misfit or a distance that chance does not explain.
DECISIVE: Final = 16.0
_BOLD_STEPS: Final = 10
_MOST_STEPS: Final = 25
# A step that changes the misfit by less than this, in variances, changes nothing that matters.
_SETTLED: Final = 1e-3
# A direction is free if the readings leave it this share of the variance that it had without them.
_FREE: Final = 0.25
# Each sensor left out costs a solution for every other, and more than this many liars rarely leave a majority.
_MOST_LEFT_OUT: Final = 3
# Starting directions are skewed, because a start on a line of symmetry never leaves it.
_SKEW: Final = (0.71, 0.53, 0.46)


@dataclass(slots=True)
class Sight:
    """A sensor's reading, with the variance of each of its numbers."""

    sensor: str
    view: View
    values: list[float]
    variances: list[float]

    def misfit(self, place: list[float]) -> float:
        rows = self.view.rows(self.values, place)
        return sum([row.residual**2 / variance for row, variance in zip(rows, self.variances, strict=True)])


@dataclass(slots=True)
class Fix:
    """`doubt` says why the place is not the only one; the covariance then covers the others.

    `spare` counts the numbers beyond those needed, and `strain` is their mean squared misfit, at least 1.
    """

    place: list[float]
    covariance: Matrix
    sensors: list[str]
    spare: int
    strain: float
    doubt: str | None


@dataclass(slots=True)
class _Solution:
    misfit: float
    belief: Belief


def locate(sights: list[Sight], bounds: Bounds | None) -> Fix:
    """Least squares from several starts. A sensor is left out where that alone reconciles the others."""
    dimensions = sights[0].view.dimensions
    reach = extent(sights)
    solutions = _solutions(sights, _starts(sights, reach), reach)
    for _ in range(_MOST_LEFT_OUT):
        if solutions[0].misfit <= DECISIVE + _spare(sights):
            break
        starts = [solution.belief.mean for solution in solutions]
        rests = [[sight for sight in sights if sight is not odd] for odd in sights]
        trials = [(_solutions(rest, starts, reach), rest) for rest in rests if rest and _spare(rest) > 0]
        trials.sort(key=lambda trial: trial[0][0].misfit)
        if len(trials) < 2:
            break
        best, second = trials[0][0][0].misfit, trials[1][0][0].misfit
        if second - best < DECISIVE * max(1.0, best / _spare(trials[0][1]) ** 2):
            break
        solutions, sights = trials[0]

    spare = _spare(sights)
    strain = max(1.0, solutions[0].misfit / max(spare, 1))
    plausible = [solution for solution in solutions if solution.misfit <= solutions[0].misfit + DECISIVE * strain]
    plausible = [solution for solution in plausible if is_within(solution.belief, bounds)] or plausible
    found = plausible[0].belief
    if any(found.covariance[axis][axis] > _FREE * reach * reach for axis in range(dimensions)):
        doubt = "they leave it free to move in some direction"
    elif any(_distance(other.belief.mean, found) > DECISIVE * strain for other in plausible[1:]):
        doubt = "they fit more than one place, as when anchors lie on one " + ("line", "plane")[dimensions - 2]
    else:
        doubt, plausible = None, plausible[:1]
    place, covariance = _cover([solution.belief for solution in plausible], strain)
    return Fix(place, covariance, [sight.sensor for sight in sights], spare, strain, doubt)


def is_within(belief: Belief, bounds: Bounds | None) -> bool:
    """Whether the position may be inside the bounds."""
    for axis, (lowest, highest) in enumerate(bounds or ()):
        outside = max(lowest - belief.mean[axis], belief.mean[axis] - highest, 0.0)
        if outside * outside > DECISIVE * belief.covariance[axis][axis]:
            return False
    return True


def extent(sights: list[Sight]) -> float:
    """A length as large as the scene: nothing that the readings allow is much further from them."""
    points = [_origin(sight) for sight in sights]
    lengths = [math.dist(point, points[0]) for point in points]
    for sight in sights:
        if sight.view.quantity == "range":
            lengths.append(abs(sight.values[0]))
        if sight.view.quantity != "bearing":
            lengths.append(DECISIVE * math.sqrt(max(sight.variances)))
    # Bearings alone reach well beyond their baseline.
    far = DECISIVE if all(sight.view.quantity == "bearing" for sight in sights) else 1.0
    return far * max(lengths) or 1.0


def _origin(sight: Sight) -> list[float]:
    return sight.values if sight.view.quantity in OF_PLACE else sight.view.anchor[: sight.view.dimensions]


def _spare(sights: list[Sight]) -> int:
    return sum([len(sight.values) for sight in sights]) - sights[0].view.dimensions


def _starts(sights: list[Sight], reach: float) -> list[list[float]]:
    places = [sight.values for sight in sights if sight.view.quantity in OF_PLACE]
    if places:
        return places
    ranges = [sight for sight in sights if sight.view.quantity == "range"]
    nearest = min(ranges, key=lambda sight: sight.values[0]) if ranges else sights[0]
    radius = nearest.values[0] if ranges else reach / DECISIVE
    centre = _origin(nearest)
    return [
        [middle + sign * radius * skew for middle, sign, skew in zip(centre, signs, _SKEW, strict=False)]
        for signs in product((1.0, -1.0), repeat=len(centre))
    ]


def _solutions(sights: list[Sight], starts: list[list[float]], reach: float) -> list[_Solution]:
    """The distinct local minima, best first."""
    distinct: list[_Solution] = []
    for solution in sorted([_descend(sights, start, reach) for start in starts], key=lambda found: found.misfit):
        if all(_distance(solution.belief.mean, other.belief) > 1 for other in distinct):
            distinct.append(solution)
    return distinct


def _descend(sights: list[Sight], place: list[float], reach: float) -> _Solution:
    """Levenberg-Marquardt: each step is a Kalman update of a prior whose width is the damping."""
    misfit, width = sum([sight.misfit(place) for sight in sights]), reach
    # Far from the anchors the misfit is a narrow curved valley, which only steps that may go uphill follow quickly.
    bold = place
    for _ in range(_BOLD_STEPS):
        before, bold = bold, _step(sights, bold, reach).mean
        after = sum([sight.misfit(bold) for sight in sights])
        if after < misfit:
            place, misfit = bold, after
        if math.dist(before, bold) < _SETTLED * reach:
            break
    for _ in range(_MOST_STEPS):
        trial = _step(sights, place, width)
        after = sum([sight.misfit(trial.mean) for sight in sights])
        gained = misfit - after
        if gained > 0:
            place, misfit, width = trial.mean, after, min(2 * width, reach)
        else:
            width /= 4
        if abs(gained) < _SETTLED:
            break
    return _Solution(misfit, Belief(place, _step(sights, place, reach).covariance))


def _step(sights: list[Sight], place: list[float], width: float) -> Belief:
    move = Belief([0.0] * len(place), diagonal([width * width] * len(place)))
    for sight in sights:
        for row, variance in zip(sight.view.rows(sight.values, place), sight.variances, strict=True):
            move.absorb(row, row.residual - row.along(move.mean), variance)
    return Belief([start + step for start, step in zip(place, move.mean, strict=True)], move.covariance)


def _distance(place: list[float], belief: Belief) -> float:
    """The squared Mahalanobis distance."""
    lower, variances = factor(belief.covariance)
    parts: list[float] = []
    for here, there, weights in zip(place, belief.mean, lower, strict=True):
        parts.append(here - there - sum([weight * part for weight, part in zip(weights, parts, strict=True)]))
    return sum([part * part / variance for part, variance in zip(parts, variances, strict=True) if variance])


def _cover(beliefs: list[Belief], strain: float) -> tuple[list[float], Matrix]:
    """The mean and covariance of an even mixture."""
    axes, count = range(len(beliefs[0].mean)), len(beliefs)
    mean = [sum([belief.mean[i] for belief in beliefs]) / count for i in axes]

    def moment(belief: Belief, i: int, j: int) -> float:
        return strain * belief.covariance[i][j] + (belief.mean[i] - mean[i]) * (belief.mean[j] - mean[j])

    return mean, [[sum([moment(belief, i, j) for belief in beliefs]) / count for j in axes] for i in axes]


def mirror(anchors: list[list[float]], tolerance: float) -> tuple[Row, float] | None:
    """The line or plane n·p = c that holds all the anchors, as n and c. Ranges cannot tell its two sides apart."""
    size = len(anchors[0])
    spans = [[a - b for a, b in zip(anchor, anchors[0], strict=True)] for anchor in anchors]
    others = diagonal([1.0] * size)
    # Gram-Schmidt, longest first: what is left of the axes once the anchors' directions are gone is the normal.
    for _ in range(size):
        longest = max(spans, key=lambda span: math.hypot(*span))
        if math.hypot(*longest) <= tolerance:
            normal = max(others, key=lambda other: math.hypot(*other))
            row = Row(0.0, [(axis, part / math.hypot(*normal)) for axis, part in enumerate(normal)])
            return row, row.along(anchors[0])
        spans, others = [_without(span, longest) for span in spans], [_without(other, longest) for other in others]
    return None


def _without(vector: list[float], direction: list[float]) -> list[float]:
    share = sum([a * b for a, b in zip(vector, direction, strict=True)]) / sum([part * part for part in direction])
    return [a - share * b for a, b in zip(vector, direction, strict=True)]
