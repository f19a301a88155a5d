"""JSON Lines: an annotated observation with its `sensor` on each line, or a `time` and a key for each sensor."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from fusion.runtime.adapters import LogOptions, Sample
from fusion.runtime.tally import Tally
from fusion_adapters.payloads import annotated, parse_json


class JsonLinesReader:
    def recognises(self, head: bytes) -> float:
        return 0.5 if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{") else 0.0

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Sample]:
        for number, line in enumerate(io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace"), 1):
            place = f"{name} line {number}"
            try:
                if line.strip():
                    yield from _samples(line, place)
            except ValueError as error:
                tally.skip("malformed", place, str(error))


def _samples(line: str, place: str) -> Iterator[Sample]:
    document = parse_json(line)
    if not isinstance(document, dict) or document.get("time") is None:
        raise ValueError("each line must be a JSON object with a `time`")
    if "sensor" in document:
        yield annotated(document, str(document["sensor"]), place)
        return
    for key, value in document.items():
        if key != "time":
            yield annotated({"time": document["time"], "value": value}, key, place)
