"""The JSON documents of a file: one on each line, or an array or a run of them however they are indented."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Final

from fusion.runtime.errors import InputError
from fusion.runtime.values import parse_value
from fusion_adapters.logs import text
from fusion_adapters.payloads import parse_json

_SPREAD_OUT: Final = re.compile(r"(?:\s|//.*\n|```.*\n)*+(?:\[|\{\s*?\n)")
_BETWEEN: Final = re.compile(r"(?:[\s,\[\]]|//.*\n|```\w*)*+")
_DECODER: Final = json.JSONDecoder(parse_constant=parse_value)


def documents(file: BinaryIO, name: str, skip: Callable[[int, str], None]) -> Iterator[tuple[int, Any]]:
    """Each with the line where it starts. `skip` hears of each line that is not JSON."""
    if _SPREAD_OUT.match(next(text.chunks(file))):
        yield from _spread_out(file, name)
        return
    for number, line in enumerate(text.lines(file, name), 1):
        line = line.strip().removesuffix(",")
        if line and not line.startswith(("#", "//", "```")):
            try:
                document = parse_json(line)
            except ValueError as error:
                skip(number, str(error))
                continue
            yield number, document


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
