"""Lets a replay set up each estimator that the engine makes for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from fusion.engine.estimator import Estimator
from fusion.engine.spec import Estimate

Make: TypeAlias = Callable[[str, Estimate], Estimator]


@dataclass(frozen=True)
class _Made:
    """Stands for a kind, so that each of its estimators is made by `make`."""

    spec: Estimate = field(compare=False)
    make: Make = field(compare=False)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        return self.make(name, self.spec)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.spec.resolved_kind(), name)


def made_by(make: Make, estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """Formulas have no estimator, and stay as they are."""
    return {name: spec if spec.inputs() else replace(spec, kind=_Made(spec, make)) for name, spec in estimates.items()}


def brief_estimator(name: str, spec: Estimate) -> Estimator:
    estimator: Estimator = spec.resolved_kind().estimator(name, spec)
    estimator.is_brief = True
    return estimator


def briefly(estimates: Mapping[str, Estimate], brief: bool) -> Mapping[str, Estimate]:
    """A table without its sensors' columns has no use for their reports. The events stay the same."""
    return made_by(brief_estimator, estimates) if brief else estimates
