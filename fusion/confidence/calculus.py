"""Derivatives and integral curves, to a stated tolerance and at a bounded cost."""

import math
import sys
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from fusion.confidence.arrays import Array
from fusion.confidence.errors import ConfidenceError, IntegrationError, UndefinedUpdateError

# Error allowed in one step, relative to a coordinate's size: just above the noise of a numerical derivative.
TOLERANCE: Final = 1e-10
# Evaluations of the field in one flow: seconds of work, and a hundred times what an ordinary ⊕ takes.
BUDGET: Final = 20_000

_FIRST_STEP: Final = 1 / 16
_HALVINGS: Final = 80  # follows a curve that bends 10²⁰ times faster than the first step expects
_HIGHEST_ORDER: Final = 6  # beyond it, extrapolation amplifies more rounding error than it removes
_ROUNDING: Final = 32 * sys.float_info.epsilon
_SETTLED: Final = 1e-5  # a derivative this good that starts getting worse has reached the curve's own noise
_SMALLEST_SCALE: Final = 1e-4  # of the largest coordinate, so that one passing through zero does not stall the steps
_EXPLICIT_EVALUATIONS: Final = 2_000  # a flow that needs more is probably stiff
_LARGEST_IMPLICIT: Final = 200  # coordinates; an implicit step factorises a dense Jacobian
_AT_REST: Final = 100  # tolerances; an explicit method jitters by a few about a fixed point
_JITTER: Final = 1.5  # from one span to the next, jitter stays about the same and a drift doubles
# Of the tolerance. Radau's own default lies below the noise of a numerical field, where Newton's method never ends.
_NEWTON_TOLERANCE: Final = 0.03
_ESCAPED: Final = 1e30  # times its first size


def derivative(curve: Callable[[float], Any], scale: float = 1.0) -> Array:
    """The derivative at 0 from the right, by Richardson's extrapolation over halving steps."""
    start = np.atleast_1d(np.asarray(curve(0.0), dtype=np.float64))
    best, least_error = start, math.inf
    previous: list[Array] = []
    for halvings in range(_HALVINGS):
        step = scale * _FIRST_STEP / 2**halvings
        end = np.atleast_1d(curve(step))
        if not np.isfinite(end).all():
            previous = []
            continue
        row: list[Array] = [(end - start) / step]
        for order, coarser in enumerate(previous[:_HIGHEST_ORDER], 1):
            row.append(row[-1] + (row[-1] - coarser) / (2**order - 1))
        if len(previous) > 1:
            error, size = float(np.abs(row[-1] - previous[-1]).max()), float(np.abs(row[-1]).max())
            if error <= TOLERANCE / 10 * size + _ROUNDING * np.abs(end).max() / step:
                return row[-1]
            if error >= least_error:
                return best
            if error <= _SETTLED * size:
                best, least_error = row[-1], error
        previous = row
    raise UndefinedUpdateError("there is no derivative here: the difference quotients do not converge")


def partials(function: Callable[[Array], Any], point: Array) -> Array:
    """One row of derivatives for each coordinate."""

    def along(axis: int) -> Array:
        direction = np.eye(1, len(point), axis)[0]
        return derivative(lambda step: function(point + step * direction), max(1.0, abs(point[axis])))

    return np.array([along(axis) for axis in range(len(point))])


class Trajectory:
    """The solution of x′ = velocity(x), by Dormand-Prince steps, or Radau's once it proves stiff."""

    def __init__(
        self, velocity: Callable[[Array], Array], start: Array, tolerance: float, budget: int, stiff: bool = False
    ) -> None:
        self.velocity, self.point, self.tolerance, self.budget, self.stiff = velocity, start, tolerance, budget, stiff
        self.evaluations = 0
        self.speed = np.abs(velocity(start))
        if not np.isfinite(self.speed).all():
            raise UndefinedUpdateError("the field is not finite at this belief")
        sizes = np.abs(start) if start.any() else np.minimum(self.speed, 1.0)
        self.scale = np.maximum(sizes, _SMALLEST_SCALE * sizes.max())

    def after(self, time: float) -> Array:
        if not self.speed.any():
            return self.point
        # The time it would take to move by its own size. Doubling from there keeps a slow start from seeming a rest.
        span = min(time, float(self.scale.max() / self.speed.max()))
        elapsed, excursion = 0.0, math.inf
        while elapsed < time:
            span = min(span, time - elapsed)
            before, excursion = excursion, self._advance(span)
            # A slow drift doubles with the span, however small it is.
            if before <= _AT_REST * self.tolerance * self._size() and excursion <= _JITTER * before:
                break
            elapsed += span
            span = elapsed
        return self.point

    def _size(self) -> float:
        return float(max(self.scale.max(), np.abs(self.point).max()))

    def _implicit(self) -> bool:
        return (self.stiff or self.evaluations > _EXPLICIT_EVALUATIONS) and len(self.point) <= _LARGEST_IMPLICIT

    def _advance(self, span: float) -> float:
        """Returns the farthest that it got from where it set out."""
        from scipy.integrate import DOP853, Radau

        origin, excursion, done = self.point, 0.0, 0.0
        while done < span:
            implicit = self._implicit()
            method = Radau if implicit else DOP853
            solver = method(self._trial, done, self.point, span, rtol=self.tolerance, atol=self.tolerance * self.scale)
            solver.newton_tol = _NEWTON_TOLERANCE
            while solver.status == "running" and self._implicit() == implicit:
                try:
                    with np.errstate(all="ignore"):
                        solver.step()
                except IntegrationError:
                    raise
                except ValueError:  # a Jacobian that is not finite
                    solver.status = "failed"
                if solver.status == "failed" or np.abs(solver.y).max() > _ESCAPED * self.scale.max():
                    raise IntegrationError("the flow leaves the space of beliefs, so it has no end")
                excursion = max(excursion, float(np.abs(solver.y - origin).max()))
            self.point, done = solver.y, solver.t
        return excursion

    def _trial(self, _: float, point: Array) -> Array:
        self.evaluations += 1
        if self.evaluations > self.budget:
            raise IntegrationError(
                f"the flow has not ended after {self.budget:,} evaluations of its field: it may have no limit"
            )
        try:
            return self.velocity(point) if np.isfinite(point).all() else point
        except ConfidenceError:
            # A trial step overshot what is a belief. NaN makes the solver try a shorter one.
            return np.full_like(point, math.nan)
