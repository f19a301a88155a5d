"""What a total has counted and learned, which is its stored state."""

import math
from dataclasses import dataclass, field
from typing import Any, Final

from fusion.kinds.total.comparison import Source, View

# A round lasts this many of the coarsest counter's steps, so that gains and not rounding decide a comparison.
ROUND_STEPS: Final = 30.0


@dataclass(slots=True)
class Ledger:
    """Totals are counted from the first reading, and published with `zero` added."""

    sources: dict[str, Source] = field(default_factory=dict)
    zero: float | None = None
    horizon: float = -math.inf  # up to when all counters that are present have reported
    settled: float = 0.0  # the total then
    base: float = 0.0  # and as this round began
    doubt: float = 0.0  # the variance from what no counter saw
    error: float = 0.0  # the standard deviation from past conflicts and from counters that are gone
    dispute: float = 0.0  # and from this round's conflict
    conflict: str | None = None
    ahead: float = 0.0  # counted since the horizon
    blur: float = 0.0  # the variance from rounding and from the age of the readings
    rate: float = 0.0

    def progress(self, sound: list[View]) -> float:
        """The share of the round that has passed."""
        return (self.settled - self.base) / (ROUND_STEPS * max(view.grain for view in sound))


def from_version_1(data: Any) -> Any:
    for _, source in data["sources"]["@map"]:
        source["counter"]["reset"] = None
    return data
