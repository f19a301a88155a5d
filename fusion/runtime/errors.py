"""Errors that are the user's to mend, and the wording that helps them do it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad usage, configuration or input. The message names the place and the fix."""


class EmptyLogError(InputError):
    """A log with no rows, which need not stop the replay of others."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest choice as a question, or else all of them."""
    names = sorted(choices)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"


def printable(text: str, longest: int = 2000) -> str:
    """Text from outside, made safe for a terminal or a log line."""
    if len(text) > longest:
        text = text[:longest] + "…"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
