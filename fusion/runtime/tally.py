"""Counts what was read and what was skipped, and reports it without flooding the log."""

import logging
from collections import Counter
from typing import Final

from fusion.engine.record import Skipped, rfc3339
from fusion.runtime.errors import printable

log = logging.getLogger("fusion")

# Enough examples of one cause to see the pattern. After them, only each tenfold count is reported.
EXAMPLES: Final = 5
_LONGEST_DETAIL: Final = 200


class Tally:
    def __init__(self) -> None:
        self.read = 0
        self.skipped: Counter[str] = Counter()

    def skip(self, cause: str, place: str = "", detail: str = "") -> None:
        """`cause` is one of a few fixed phrases. With no `place`, it is only counted."""
        self.skipped[cause] += 1
        count = self.skipped[cause]
        if place and (count <= EXAMPLES or str(count).rstrip("0") == "1"):
            because = f": {printable(detail, _LONGEST_DETAIL)}" if detail else ""
            so_far = f" ({count:,} so far)" if count >= EXAMPLES else ""
            log.warning("%s: %s%s%s", printable(place, _LONGEST_DETAIL), cause, because, so_far)

    def note(self, skipped: Skipped) -> None:
        """Counts what the engine left out."""
        if skipped.cause == "repeat":
            self.skip(skipped.cause)
        elif skipped.cause != "no value":  # the router has counted these, with their line or topic
            self.skip(skipped.cause, f"{skipped.estimate}.{skipped.sensor} at {rfc3339(skipped.time)}", skipped.detail)

    def summary(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.skipped.most_common())
        return f"read {self.read:,} readings; skipped {causes or 'none'}"
