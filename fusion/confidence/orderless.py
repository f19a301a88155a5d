"""⊕, the orderless combination of observations, and interleaving as its limit (§3.1)."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, TypeVar

from fusion.confidence.arrays import Array, orderless_sum
from fusion.confidence.calculus import BUDGET, TOLERANCE
from fusion.confidence.charts import chart_of
from fusion.confidence.errors import OutsideDomainError
from fusion.confidence.flows import AdditiveForm, flow
from fusion.confidence.learner import Learner

Obs = TypeVar("Obs")
Conf = TypeVar("Conf")
Belief = TypeVar("Belief")

# Beside finite weights, ⊤ is taken as this many times their sum. The error is about its inverse.
_OVERWHELMING: Final = 1e6


def oplus(learner: Learner[Obs, Conf, Belief], evidence: Iterable[tuple[Obs, Conf]], belief: Belief) -> Belief:
    """Learns several (observation, confidence) pairs at once, in no order: by `combine`, or else by `integrate`."""
    pairs = list(evidence)
    closed_form: Callable[[Sequence[tuple[Obs, Conf]], Belief], Belief] | None = getattr(learner, "combine", None)
    if closed_form is not None:
        return closed_form(pairs, belief)
    if len(pairs) > 1:
        return integrate(learner, pairs, belief)
    return learner.update(pairs[0][0], learner.domain.check(pairs[0][1]), belief) if pairs else belief


def integrate(
    learner: Learner[Obs, Conf, Belief],
    evidence: Iterable[tuple[Obs, Conf]],
    belief: Belief,
    *,
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
) -> Belief:
    """⊕ by its definition: follows Σ wᵢ·Xᵢ for unit time. Several ⊤ are the limit of equal, growing weights."""
    form, chart = AdditiveForm(learner), chart_of(learner)
    weighted = [(seen, form.translate(seen, confidence, belief)) for seen, confidence in evidence]
    certain = [seen for seen, weight in weighted if weight == math.inf]
    partial = [(seen, weight) for seen, weight in weighted if 0 < weight < math.inf]
    total = math.fsum(weight for _, weight in partial)

    def summed(terms: list[tuple[Obs, float]]) -> Callable[[Belief], Array]:
        return lambda at: orderless_sum([weight * form.field(seen, at) for seen, weight in terms])

    def settled(start: Belief) -> Belief:
        if len(certain) == 1:
            return form.update(certain[0], math.inf, start)
        field = summed([(seen, 1.0) for seen in certain])
        return flow(field, math.inf, start, chart, tolerance=tolerance, budget=budget)

    terms = [(seen, weight / total) for seen, weight in partial]
    if not certain:
        return flow(summed(terms), total, belief, chart, tolerance=tolerance, budget=budget)
    if not partial:
        return settled(belief)
    # The finite weights still move the belief, among those beliefs that the certain observations leave at rest.
    field = summed(terms + [(seen, _OVERWHELMING) for seen in certain])
    return settled(flow(field, total, settled(belief), chart, tolerance=1 / _OVERWHELMING, budget=budget, stiff=True))


def interleave(
    learner: Learner[Any, Conf, Belief], evidence: Iterable[tuple[Any, Conf]], belief: Belief, rounds: int
) -> Belief:
    """Learns each observation in turn, `rounds` times over with that share of its weight. It tends to ⊕."""
    if rounds < 1:
        raise OutsideDomainError(f"interleaving takes at least one round, not {rounds}")
    form = AdditiveForm(learner)
    steps = [(seen, form.translate(seen, confidence, belief) / rounds) for seen, confidence in evidence]
    for _ in range(rounds):
        for seen, weight in steps:
            belief = form.update(seen, weight, belief)
    return belief
