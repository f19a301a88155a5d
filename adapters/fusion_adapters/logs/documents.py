"""The JSON documents of a file: one on each line, or an array or a run of them however they are indented."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO, Final

from pydantic_core import from_json

from fusion.runtime.errors import InputError
from fusion.runtime.values import parse_value
from fusion_adapters.logs import text
from fusion_adapters.payloads import parse_json

_SPREAD_OUT: Final = re.compile(r"(?:\s|//.*\n|```.*\n)*+(?:\[|\{\s*?\n)")
_BETWEEN: Final = re.compile(r"(?:[\s,\[\]]|//.*\n|```\w*)*+")
_DECODER: Final = json.JSONDecoder(parse_constant=parse_value)
_PAGE_LENGTH: Final = 1_000


def documents(file: BinaryIO, name: str, skip: Callable[[int, str], None]) -> Iterator[tuple[int, Any]]:
    """Each with the line where it starts. `skip` hears of each line that is not JSON."""
    return chain.from_iterable(zip(*page, strict=True) for page in document_pages(file, name, skip))


def document_pages(
    file: BinaryIO, name: str, skip: Callable[[int, str], None]
) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    """The same, as some lines and their documents at a time."""
    if _SPREAD_OUT.match(next(text.chunks(file))):
        found = _spread_out(file, name)
        while page := list(islice(found, _PAGE_LENGTH)):
            yield [line for line, _ in page], [document for _, document in page]
        return
    first = 1
    for whole in text.pages(file, name):
        lines = whole.removesuffix("\n").split("\n")
        numbers = range(first, first + len(lines))
        first += len(lines)
        # In a page with no nesting, none can be too deep, and only the slower parser knows what NaN means.
        flat = "[" not in whole and whole.count("{") == len(lines) and "NaN" not in whole and "Infinity" not in whole
        try:
            parsed = list(map(from_json, lines)) if flat else None
        except ValueError:
            parsed = None
        yield _one_by_one(numbers, lines, skip) if parsed is None else (numbers, parsed)


def _one_by_one(numbers: range, lines: list[str], skip: Callable[[int, str], None]) -> tuple[list[int], list[Any]]:
    kept, parsed = [], []
    for number, line in zip(numbers, lines, strict=True):
        line = line.strip().removesuffix(",")
        if line and not line.startswith(("#", "//", "```")):
            try:
                parsed.append(parse_json(line))
                kept.append(number)
            except ValueError as error:
                skip(number, str(error))
    return kept, parsed


def _spread_out(file: BinaryIO, name: str) -> Iterator[tuple[int, Any]]:
    chunks, buffer, position, line = text.chunks(file), "", 0, 1
    while True:
        between = _BETWEEN.match(buffer, position)
        start = between.end() if between else position
        line, position = line + buffer.count("\n", position, start), start
        try:
            document, end = _DECODER.raw_decode(buffer, start)
        except (ValueError, RecursionError) as error:
            chunk = next(chunks, None)
            if chunk is None and start == len(buffer):
                return
            if chunk is None or len(buffer) - start > text.LONGEST_LINE:
                problem = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too long"
                raise InputError(
                    f"{name} line {line}: the record that starts here is not valid JSON ({problem}), "
                    f"or is longer than {text.LONGEST_LINE:,} characters, the limit"
                ) from None
            buffer, position = buffer[start:] + chunk, 0
            continue
        yield line, document
        line, position = line + buffer.count("\n", start, end), end
