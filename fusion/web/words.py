"""What sensors say in words, as numbers that a chart can colour."""

from collections.abc import Callable, Sequence
from typing import Final

# More words than this, beside the estimate's own labels, could not be told apart by colour.
MOST_OTHER_WORDS: Final = 8
OTHER: Final = "other"


class Words:
    """`all` has the labels, and then whatever else has been said."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.all, self._most = list(labels), len(labels) + MOST_OTHER_WORDS

    def number(self, value: str | float, word_of: Callable[[str | float], str]) -> int:
        """The place in `all` of what a reading says."""
        try:
            word = word_of(value)
        except ValueError:
            word = OTHER
        if word not in self.all and len(self.all) >= self._most:
            word = OTHER
        if word not in self.all:
            self.all.append(word)
        return self.all.index(word)
