"""A state: one of several names, such as whether a room is occupied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Final

from fusion.engine.builtin import builtin, convert
from fusion.engine.estimator import Estimator
from fusion.engine.fields import Fields, choice
from fusion.engine.spec import Estimate
from fusion.kinds.state.evidence import SUM_TOLERANCE, require_distinct

# A record lists every state's probability, and each sensor keeps a belief over them.
MOST_STATES: Final = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    """`dwell` is the mean time between changes, or each state's mean stay. With no `learner`, it is Bayes'.

    `doubt` is the share of the time in which all the sensors mislead together. A sensor's `measures` is its evidence.
    """

    name: ClassVar[str] = "state"
    states: Sequence[str]
    prior: Sequence[float] | None = None
    dwell: float | Sequence[float] | None = None
    doubt: float = 0.0
    learner: Any = None

    def __post_init__(self) -> None:
        convert(self, builtin, "states", "prior", "dwell", "doubt")
        count = len(self.states)
        are_names = not isinstance(self.states, str) and all(isinstance(name, str) for name in self.states)
        if not (are_names and 2 <= count <= MOST_STATES):
            raise ValueError(f"states must be a list of 2 to {MOST_STATES} names")
        if not all(name.strip() and "|" not in name for name in self.states):
            raise ValueError("a state's name cannot be empty or hold |, which joins the names in a report")
        require_distinct("states", self.states)
        for key in ("prior", "dwell"):
            if isinstance(getattr(self, key), Mapping):
                raise ValueError(f"give {key} as a list, in the order of the states")
        prior = self.prior
        if prior is not None and not (len(prior) == count and min(prior) >= 0 and abs(sum(prior) - 1) <= SUM_TOLERANCE):
            raise ValueError(f"prior must be {count} probabilities that sum to 1, not {list(prior)}")
        if self.dwell is not None:
            dwells = self.dwell if isinstance(self.dwell, Sequence) else [self.dwell] * count
            if len(dwells) != count or not all(0 < dwell < math.inf for dwell in dwells):
                raise ValueError(f"dwell must be one duration above 0, or one for each of the {count} states")
        if not 0 <= self.doubt < 1:
            raise ValueError(f"doubt must be from 0 to below 1, not {self.doubt}")

    def first_probabilities(self) -> list[float]:
        shares = [1.0] * len(self.states) if self.prior is None else self.prior
        return [share / math.fsum(shares) for share in shares]

    def fields(self, spec: Estimate) -> Fields:
        return choice(self.states)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        from fusion.kinds.state.estimator import StateEstimator  # loads numpy

        return StateEstimator(name, spec, self)
