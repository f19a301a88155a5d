"""NMEA 0183 logs. Their sensors are `position`, `speed`, `course`, `altitude` and `heading`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import BinaryIO, Final

from fusion.runtime.adapters import LogOptions, Sample
from fusion.runtime.errors import InputError
from fusion.runtime.tally import Tally
from fusion_adapters.logs import text
from fusion_adapters.payloads.sentences import DAY, Assembler, Fix, number, sentence_type, split_sentence

_SENTENCE: Final = re.compile(rb"\$[A-Z]{5},[ -~]{0,200}?\*[0-9A-Fa-f]{2}")
_MEASURES: Final = {"speed": "m/s", "course": "°", "altitude": "m"}


class NmeaReader:
    def recognises(self, head: bytes) -> float:
        return 0.7 if len(_SENTENCE.findall(head)) > len(text.head_lines(head)) / 4 else 0.0

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Sample]:
        def skip(line: int, problem: str) -> None:
            tally.skip("malformed", f"{name} line {line}", problem)

        # The first date also serves the fixes before it. One that comes with no fix may be a factory default.
        fixes = (item for _, item in _parts(file, name, lambda line, problem: None) if isinstance(item, Fix))
        anchor = next((fix.time for fix in fixes if fix.time is not None and fix.latitude is not None), None)
        if anchor is None:
            raise InputError(
                f"{name}: no fix has a date, which comes in RMC or ZDA sentences once the receiver sees the sky; "
                "turn one of them on, and record again"
            )
        time = anchor
        for line, item in _parts(file, name, skip):
            place = f"{name} line {line}"
            if not isinstance(item, Fix):
                yield Sample(item, time, unit="°", name="heading", place=place)
                continue
            if item.time_of_day is None:
                tally.skip("no fix")
                continue
            if item.time is not None and item.latitude is not None:
                time = item.time
            else:
                time = round((time - item.time_of_day) / DAY) * DAY + item.time_of_day
            yield replace(item, time=time).position("position", place)
            for measure, unit in _MEASURES.items():
                if (value := getattr(item, measure)) is not None:
                    yield Sample(value, time, unit=unit, name=measure, place=place)


def _parts(file: BinaryIO, name: str, skip: Callable[[int, str], None]) -> Iterator[tuple[int, Fix | float]]:
    """Each fix, then the headings that came while it was open: they have no time of their own."""
    assembler = Assembler()
    headings: list[tuple[int, float]] = []
    start = 1
    for line, sentence in enumerate(text.lines(file, name), 1):
        try:
            if sentence.startswith("#"):
                continue
            if "HDT," in sentence and (fields := split_sentence(sentence)) and sentence_type(fields) == "HDT":
                if (heading := number(fields[1])) is not None:
                    headings.append((line, heading))
                continue
            fixes = assembler.feed(sentence)
        except ValueError as error:
            skip(line, str(error))
            continue
        if fixes:
            yield from ((start, fix) for fix in fixes)
            yield from headings
            start, headings = line, []
    yield from ((start, fix) for fix in assembler.flush())
    yield from headings
