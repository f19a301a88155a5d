"""What the sensors of a state say, as numbers that a chart can colour."""

from collections.abc import Sequence
from typing import Final

from fusion.engine.observation import Value
from fusion.kinds.state.evidence import Evidence, Labels, Shares, Switch, is_on, position_among

# More words than this, beside the states' names, could not be told apart by colour.
MOST_OTHER_WORDS: Final = 8
SEVERAL: Final = "one of several"
OTHER: Final = "other"


class Words:
    """`all` has the states, and then whatever else has been said."""

    def __init__(self, states: Sequence[str]) -> None:
        self.states, self.all = states, list(states)

    def number(self, value: Value, evidence: Evidence) -> int | None:
        """The place in `all` of what a reading says, or `None` for a sensor of numbers."""
        word = self._word(value, evidence) if isinstance(value, str | float) else None
        if word is None:
            return None
        if word not in self.all and len(self.all) >= len(self.states) + MOST_OTHER_WORDS:
            word = OTHER
        if word not in self.all:
            self.all.append(word)
        return self.all.index(word)

    def _word(self, value: str | float, evidence: Evidence) -> str | None:
        try:
            if isinstance(evidence, Labels):
                first, *rest = evidence.named(value, self.states)
                return SEVERAL if rest else self.states[first]
            if isinstance(evidence, Switch):
                return "on" if is_on(value) else "off"
            if isinstance(evidence, Shares) and evidence.reports:
                return evidence.reports[position_among(value, evidence.reports)]
        except ValueError:
            return OTHER
        return None
