"""Looks for counterexamples to the axioms L1 to L5, FC and LB1 to LB4, in anyone's learner."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

import numpy as np

from fusion.confidence.arrays import Array
from fusion.confidence.calculus import derivative
from fusion.confidence.charts import chart_of
from fusion.confidence.continuum import along, is_continuum
from fusion.confidence.errors import UndefinedUpdateError, UnsupportedError
from fusion.confidence.flows import vector_field
from fusion.confidence.geometry import Geometry
from fusion.confidence.learner import Learner

_SHARES: Final = (0.1, 0.25, 0.5, 0.7)  # of the way to ⊤: the confidences tried where none are given
_GRID: Final = tuple(step / 16 for step in range(17))  # where a path is searched for jumps and returns
_SMALLEST_JUMP: Final = 1e-2  # of the path's extent; the search for a jump gives up on less
_BISECTIONS: Final = 40  # a change that survives them happens within 10⁻¹³ of the way: a jump
_CORNER_STEP: Final = 1e-3
_NEAREST_WITHIN: Final = 1e-12  # of the way along a path, so that the search adds nothing to the tolerance


@dataclass(frozen=True, slots=True)
class Counterexample:
    """Learning `observation` from `belief` with these `confidences` breaks an axiom in the way that `reason` says."""

    observation: Any
    belief: Any
    confidences: tuple[Any, ...]
    reason: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """`holds` means that no counterexample was found; `n/a`, that no case could be tried."""

    status: Literal["holds", "fails", "n/a"]
    counterexample: Counterexample | None = None


# One trial of an axiom: the confidences, and what is wrong with them if anything.
_Trial: TypeAlias = tuple[tuple[Any, ...], str | Literal[False]]


@dataclass
class _Case:
    """The commitment function of one observation, from one belief."""

    learner: Learner[Any, Any, Any]
    observation: Any
    belief: Any
    confidences: Sequence[Any]
    tolerance: float
    degree: Callable[[Any, Any], float] | None
    certainty: float
    geometry: Geometry | None

    def __post_init__(self) -> None:
        self.domain, self.chart = self.learner.domain, chart_of(self.learner)
        self.start = self.chart.coordinates(self.belief)
        self._known: dict[str, Any] = {}

    def after(self, *confidences: Any) -> Any:
        """The belief after each confidence in turn, or `None` where that is undefined."""
        key = repr(confidences)
        if confidences and key not in self._known:
            before = self.after(*confidences[:-1])
            try:
                self._known[key] = (
                    None if before is None else self.learner.update(self.observation, confidences[-1], before)
                )
            except UndefinedUpdateError:
                self._known[key] = None
        return self._known[key] if confidences else self.belief

    def point(self, *confidences: Any) -> Array:
        belief = self.after(*confidences)
        if belief is None:
            raise UndefinedUpdateError
        return self.chart.coordinates(belief)

    def at(self, share: float) -> Array:
        return self.point(along(self.domain, share))

    def gap(self, first: Array, second: Array) -> float:
        """The distance, relative to the size of the beliefs."""
        size = max(np.abs(first).max(), np.abs(second).max(), np.abs(self.start).max())
        return float(np.abs(first - second).max() / size) if size else 0.0

    def same(self, first: Array, second: Array) -> bool:
        return self.gap(first, second) <= self.tolerance

    def compare(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Iterator[_Trial]:
        if self.after(*left) is not None and self.after(*right) is not None:
            found, wanted = self.point(*left), self.point(*right)
            yield left, not self.same(found, wanted) and f"{[*left]} gives {found}, but {[*right]} gives {wanted}"

    def defined(self) -> list[Any]:
        return [confidence for confidence in self.confidences if self.after(confidence) is not None]

    def ordered(self) -> Iterator[tuple[Any, Any]]:
        return (pair for pair in itertools.permutations(self.defined(), 2) if self.domain.at_most(*pair))

    def grid(self) -> list[float]:
        """The shares of the way to ⊤ at which a continuum's update is defined."""
        shares = _GRID if is_continuum(self.domain) else ()
        return [share for share in shares if self.after(along(self.domain, share)) is not None]

    def nearest(self, distance: Callable[[float], float], low: float, high: float) -> float:
        from scipy.optimize import minimize_scalar

        return float(
            minimize_scalar(distance, bounds=(low, high), method="bounded", options={"xatol": _NEAREST_WITHIN}).x
        )

    def believed(self, *confidences: Any) -> float:
        assert self.degree is not None
        return float(self.degree(self.observation, self.after(*confidences)))

    def slack(self) -> float:
        return self.tolerance * max(1.0, abs(self.certainty))


def _no_confidence_ignores(case: _Case) -> Iterator[_Trial]:
    return case.compare((case.domain.bottom,), ())


def _full_confidence_is_idempotent(case: _Case) -> Iterator[_Trial]:
    return case.compare((case.domain.top, case.domain.top), (case.domain.top,))


def _confidences_combine(case: _Case) -> Iterator[_Trial]:
    for first, second in itertools.product(case.confidences, repeat=2):
        yield from case.compare((first, second), (case.domain.combine(first, second),))


def _path_is_smooth(case: _Case) -> Iterator[_Trial]:
    grid = case.grid()
    if len(grid) < 2:
        return
    smallest = max(case.tolerance, _SMALLEST_JUMP * max(case.gap(case.at(share), case.start) for share in grid))

    def change(ends: tuple[float, float]) -> float:
        return case.gap(case.at(ends[0]), case.at(ends[1]))

    for ends in itertools.pairwise(grid):
        for _ in range(_BISECTIONS):
            if change(ends) > smallest:
                middle = sum(ends) / 2
                ends = max((ends[0], middle), (middle, ends[1]), key=change)
        jump = change(ends) > smallest and f"the belief jumps from {case.at(ends[0])} to {case.at(ends[1])}"
        yield tuple(along(case.domain, share) for share in ends), jump

    def bend(share: float, step: float) -> float:
        return case.gap((case.at(share - step) + case.at(share + step)) / 2, case.at(share)) / step

    # A smooth path's bend shrinks with the step, and a corner's does not.
    for share in _SHARES:
        corner = bend(share, _CORNER_STEP / 10) > max(smallest, bend(share, _CORNER_STEP) / 2)
        yield (along(case.domain, share),), corner and "the belief's path has a corner here"
    try:
        derivative(case.at)
    except UndefinedUpdateError:
        yield (case.domain.bottom,), "the belief's path has no derivative at ⊥"


def _a_residual_exists(case: _Case) -> Iterator[_Trial]:
    def exists(lower: Any, upper: Any) -> bool:
        def miss(residual: Any) -> float:
            undefined = case.after(lower, residual) is None
            return np.inf if undefined else case.gap(case.point(lower, residual), case.point(upper))

        subtract = getattr(case.domain, "residual", None)
        candidates = [*([subtract(lower, upper)] if subtract else []), *case.confidences]
        if any(miss(residual) <= case.tolerance for residual in candidates):
            return True
        cells = itertools.pairwise(case.grid())
        best = (case.nearest(lambda share: miss(along(case.domain, share)), *cell) for cell in cells)
        return any(miss(along(case.domain, share)) <= case.tolerance for share in best)

    for lower, upper in case.ordered():
        yield (lower, upper), not exists(lower, upper) and f"no further update leads from {lower} to {upper}"


def _learning_is_acyclic(case: _Case) -> Iterator[_Trial]:
    def trial(low: Any, middle: Any, high: Any) -> _Trial:
        # Twice the tolerance, so that a path that creeps from just outside it to just inside is no cycle.
        left = case.gap(case.point(low), case.point(middle)) > 2 * case.tolerance
        cycle = left and case.same(case.point(low), case.point(high))
        return (low, middle, high), cycle and f"the belief leaves {case.point(low)} and comes back"

    for (low, middle), high in itertools.product(case.ordered(), case.defined()):
        if case.domain.at_most(middle, high):
            yield trial(low, middle, high)

    def returns_to(shares: list[float]) -> Iterator[_Trial]:
        def distance(share: float) -> float:
            return case.gap(case.at(share), case.at(shares[0]))

        for before, here, beyond in zip(shares[1:], shares[2:], [*shares[3:], shares[-1]], strict=False):
            if distance(before) - case.tolerance > distance(here) <= distance(beyond):
                back = case.nearest(distance, before, beyond)
                yield trial(*(along(case.domain, share) for share in (shares[0], before, back)))

    grid = case.grid()
    for first in range(len(grid) - 2):
        yield from returns_to(grid[first:])


def _belief_grows(case: _Case) -> Iterator[_Trial]:
    for lower, upper in case.ordered():
        before, later = case.believed(lower), case.believed(upper)
        yield (lower, upper), later < before - case.slack() and f"the degree of belief falls from {before} to {later}"


def _certainty_is_kept(case: _Case) -> Iterator[_Trial]:
    for route in ((), (case.domain.top,)):
        # A degree is often quadratic about its peak, so only one within the slack's square pins the belief down.
        if case.after(*route) is not None and case.believed(*route) >= case.certainty - case.slack() ** 2:
            for confidence in case.confidences:
                yield from case.compare((*route, confidence), route)


def _full_confidence_convinces(case: _Case) -> Iterator[_Trial]:
    if case.after(case.domain.top) is not None:
        reached = case.believed(case.domain.top)
        short = not abs(reached - case.certainty) <= case.slack()
        yield (case.domain.top,), short and f"the degree of belief is {reached}, not {case.certainty}"


def _field_is_the_gradient(case: _Case) -> Iterator[_Trial]:
    degree, geometry = case.degree, case.geometry
    if degree is None or geometry is None:
        return
    try:
        field = vector_field(case.learner, case.observation)
    except UnsupportedError:
        return

    def height(point: Array) -> float:
        return degree(case.observation, case.chart.belief(point, case.belief))

    for confidence in case.defined():
        if not case.domain.at_most(case.domain.top, confidence):
            found, wanted = field(case.after(confidence)), geometry.gradient(height, case.point(confidence))
            yield (confidence,), not case.same(found, wanted) and f"the field is {found} but the gradient is {wanted}"


_AXIOMS: Final[Mapping[str, Callable[[_Case], Iterator[_Trial]]]] = {
    "L1": _no_confidence_ignores,
    "L2": _path_is_smooth,
    "L3": _a_residual_exists,
    "L4": _learning_is_acyclic,
    "L5": _confidences_combine,
    "FC": _full_confidence_is_idempotent,
    "LB1": _belief_grows,
    "LB2": _certainty_is_kept,
    "LB3": _full_confidence_convinces,
    "LB4": _field_is_the_gradient,
}


def _judge(axiom: Callable[[_Case], Iterator[_Trial]], cases: Iterable[_Case]) -> Verdict:
    tried = False
    for case in cases:
        try:
            for confidences, fault in axiom(case):
                if fault:
                    return Verdict("fails", Counterexample(case.observation, case.belief, confidences, fault))
                tried = True
        except UndefinedUpdateError:
            continue  # the axioms speak only of updates that exist (Proposition 3)
    return Verdict("holds" if tried else "n/a")


def check_axioms(
    learner: Learner[Any, Any, Any],
    observations: Iterable[Any],
    beliefs: Iterable[Any],
    confidences: Iterable[Any] | None = None,
    *,
    degree: Callable[[Any, Any], float] | None = None,
    certainty: float = 1.0,
    geometry: Geometry | None = None,
    tolerance: float = 1e-6,
) -> dict[str, Verdict]:
    """Tries each axiom on every observation, belief and confidence given, and on ⊥ and ⊤.

    A continuum needs no `confidences`. LB1 to LB3 need `degree(observation, belief)`, whose value at full belief is
    `certainty`. LB4 also needs a `geometry`.
    """
    domain = learner.domain
    if confidences is None:
        if not is_continuum(domain):
            raise UnsupportedError(f"{type(domain).__name__} is not a continuum, so give some `confidences` to try")
        confidences = [along(domain, share) for share in _SHARES]
    tried = [domain.bottom, *map(domain.check, confidences), domain.top]
    cases = [
        _Case(learner, observation, belief, tried, tolerance, degree, certainty, geometry)
        for observation, belief in itertools.product(observations, beliefs)
    ]
    return {
        name: _judge(axiom, [] if degree is None and name.startswith("LB") else cases)
        for name, axiom in _AXIOMS.items()
    }
