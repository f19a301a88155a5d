"""Finds a position from readings alone, with no guess, and tells when they allow more than one."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Final

from fusion.confidence.floats import kalman_update_vector
from fusion.filtering.belief import Belief, Matrix, diagonal, factor
from fusion.kinds.position.geometry import OF_PLACE, Bounds, PointView
from fusion.kinds.position.mirror import DECISIVE, Mirror, is_within

_BOLD_STEPS: Final = 10
_MOST_STEPS: Final = 25
# A step that changes the misfit by less than this, in variances, changes nothing that matters.
_SETTLED: Final = 1e-3
# A direction is free if the readings leave it this share of the variance that it had without them.
_FREE: Final = 0.25
# Each sensor left out costs a solution for every other, and more than this many faulty ones rarely leave a majority.
_MOST_LEFT_OUT: Final = 3
# Starting directions are skewed, because a start on a line of symmetry never leaves it.
_SKEW: Final = (0.71, 0.53, 0.46)


class Sight:
    """A sensor's reading, with the variance of each of its numbers."""

    def __init__(self, sensor: str, view: PointView, values: list[float], variances: list[float]) -> None:
        self.sensor = sensor
        self.view = view
        self.values = values
        self.variances = variances


@dataclass(slots=True)
class Fix:
    """`ambiguity` says why the place is not the only one; the covariance then covers the others.

    `spare` counts the numbers beyond those needed, and `chi_square` is their mean squared misfit, at least 1.
    """

    place: list[float]
    covariance: Matrix
    sensors: list[str]
    spare: int
    chi_square: float
    ambiguity: str | None


class _Solution:
    def __init__(self, misfit: float, belief: Belief) -> None:
        self.misfit = misfit
        self.belief = belief


def locate(sights: list[Sight], bounds: Bounds | None, last: list[float] | None) -> Fix:
    """Least squares from several starts. A sensor is left out where that alone reconciles the others.

    Of places that fit alike, the one nearest the `last` known is given, or else their middle.
    """
    dimensions = sights[0].view.dimensions
    reach = extent(sights)
    solutions = _solutions(sights, ([] if last is None else [last]) + _starts(sights, reach), reach)
    for _ in range(_MOST_LEFT_OUT):
        if solutions[0].misfit <= DECISIVE + _spare(sights):
            break
        starts = [solution.belief.mean for solution in solutions]
        rests = [[sight for sight in sights if sight is not odd] for odd in sights]
        trials = [(_solutions(rest, starts, reach), rest) for rest in rests if rest and _spare(rest) > 0]
        trials.sort(key=lambda trial: trial[0][0].misfit)
        if len(trials) < 2:
            break
        least, second = trials[0][0][0].misfit, trials[1][0][0].misfit
        if second - least < DECISIVE * max(1.0, least / _spare(trials[0][1]) ** 2):
            break
        solutions, sights = trials[0]

    spare = _spare(sights)
    chi_square = max(1.0, solutions[0].misfit / max(spare, 1))
    plausible = [found.belief for found in solutions if found.misfit <= solutions[0].misfit + DECISIVE * chi_square]
    is_mirrored = False
    if all(sight.view.is_range for sight in sights):
        mirror = Mirror([sight.view for sight in sights], bounds)
        noise = min([sight.variances[0] for sight in sights])
        if mirror.is_flat(plausible[0], noise):
            plausible = [mirror.on_known_side(belief, noise) for belief in plausible]
            is_mirrored = not mirror.bounds_choose(plausible[0], noise) and mirror.is_near(plausible[0])
            if is_mirrored:
                plausible.append(mirror.image(plausible[0]))
    plausible = [belief for belief in plausible if is_within(belief, bounds)] or plausible
    best, ambiguity = plausible[0], None
    if any(best.covariance[axis][axis] > _FREE * reach * reach for axis in range(dimensions)):
        ambiguity = "they leave it free to move in some direction"
    elif is_mirrored or any(_distance(other.mean, best) > DECISIVE * chi_square for other in plausible[1:]):
        flat = "line" if dimensions == 2 else "plane"
        ambiguity = f"they fit more than one place, as when anchors lie on one {flat}; `bounds` can rule one out"
    else:
        plausible = plausible[:1]
    places = [belief.mean for belief in plausible]
    if last is None:
        place = [sum([each[axis] for each in places], 0.0) / len(places) for axis in range(dimensions)]
    else:
        place = min([(math.dist(each, last), each) for each in places])[1]
    sensors = [sight.sensor for sight in sights]
    return Fix(place, _cover(plausible, chi_square, place), sensors, spare, chi_square, ambiguity)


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
    misfit, width = _misfit(sights, place), reach
    # Far from the anchors the misfit is a narrow curved valley, which only steps that may go uphill follow quickly.
    bold = place
    for _ in range(_BOLD_STEPS):
        before, bold = bold, _step(sights, bold, reach).mean
        after = _misfit(sights, bold)
        if after < misfit:
            place, misfit = bold, after
        if math.dist(before, bold) < _SETTLED * reach:
            break
    for _ in range(_MOST_STEPS):
        trial = _step(sights, place, width)
        after = _misfit(sights, trial.mean)
        gained = misfit - after
        if gained > 0:
            place, misfit, width = trial.mean, after, min(2 * width, reach)
        else:
            width /= 4
        if abs(gained) < _SETTLED:
            break
    return _Solution(misfit, Belief(place, _step(sights, place, reach).covariance))


def _misfit(sights: list[Sight], place: list[float]) -> float:
    total = 0.0
    for sight in sights:
        for index, row in enumerate(sight.view.rows(sight.values, place)):
            total += row.innovation * row.innovation / sight.variances[index]
    return total


def _step(sights: list[Sight], place: list[float], width: float) -> Belief:
    move = Belief([0.0] * len(place), diagonal([width * width] * len(place)))
    for sight in sights:
        for index, row in enumerate(sight.view.rows(sight.values, place)):
            left = row.innovation - row.along(move.mean)
            kalman_update_vector(move.mean, move.covariance, row.slopes, left, sight.variances[index])
    return Belief([start + move.mean[axis] for axis, start in enumerate(place)], move.covariance)


def _distance(place: list[float], belief: Belief) -> float:
    """The squared Mahalanobis distance."""
    lower, variances = factor(belief.covariance, is_given=False)
    parts: list[float] = []
    for here, there, weights in zip(place, belief.mean, lower, strict=True):
        parts.append(here - there - sum([weight * part for weight, part in zip(weights, parts, strict=True)], 0.0))
    return sum([part * part / variance for part, variance in zip(parts, variances, strict=True) if variance], 0.0)


def _cover(beliefs: list[Belief], chi_square: float, place: list[float]) -> Matrix:
    """The second moments of an even mixture about a place."""
    moments = diagonal([0.0] * len(place))
    for belief in beliefs:
        for i, line in enumerate(moments):
            for j in range(len(place)):
                apart = (belief.mean[i] - place[i]) * (belief.mean[j] - place[j])
                line[j] += (chi_square * belief.covariance[i][j] + apart) / len(beliefs)
    return moments
