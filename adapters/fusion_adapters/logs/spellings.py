"""Takes a sensor's name in another letter case, as one that was typed by hand may be, for the same sensor."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from fusion.runtime.adapters import LogOptions


def tidy_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


class Spellings:
    """The commonest spelling in the `sample` is kept. Two that the configuration tells apart stay apart."""

    def __init__(self, sample: Iterable[str], name: str, options: LogOptions) -> None:
        self._name, self._options = name, options
        self._usual: dict[str, str] = {}
        self._known: dict[str, str] = {}
        for text, _ in Counter(sample).most_common():
            self.usual(text)

    def usual(self, text: str) -> str:
        if text not in self._known:
            name, wanted = tidy_name(text), self._options.wanted
            usual = self._usual.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            if usual != name and name in wanted and usual in wanted:
                usual = name
            elif usual != name:
                self._options.notice(f"{self._name}: took {name!r} for {usual!r}")
            self._known[text] = usual
        return self._known[text]
