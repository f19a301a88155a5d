"""Parses InfluxDB line protocol, for payloads and logs alike."""

import re
from dataclasses import dataclass
from typing import Final

_MEASUREMENT: Final = re.compile(r"(?:\\.|[^\\, ])++")
_KEY: Final = r"((?:\\.|[^\\,= ])++)"
_TAG: Final = re.compile(rf",{_KEY}=((?:\\.|[^\\, ])++)")
_FIELD: Final = re.compile(rf'(?:,| ++){_KEY}=("(?:\\.|[^\\"])*+"|[^," ]++)', re.DOTALL)
_TIMESTAMP: Final = re.compile(r"(?: ++(-?\d{1,19}))?", re.ASCII)
_INTEGER: Final = re.compile(r"-?\d{1,20}i|\d{1,20}u", re.ASCII)
_FLOAT: Final = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", re.ASCII)
_BOOLEANS: Final = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), False),
}
_SHAPE: Final = "write it like air,place=north temp=21.5 1773144000000000000"


@dataclass(frozen=True, slots=True)
class Point:
    """`timestamp` is as written: the line does not say whether it counts seconds, ms, µs or ns."""

    measurement: str
    tags: dict[str, str]
    fields: dict[str, float | int | bool | str]
    timestamp: int | None


def _name(text: str) -> str:
    return re.sub(r"\\([,= \\])", r"\1", text) if "\\" in text else text


def _value(text: str) -> float | int | bool | str:
    if text[0] == '"':
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    if _FLOAT.fullmatch(text):
        return float(text)
    if _INTEGER.fullmatch(text):
        return int(text[:-1])
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    raise ValueError(f"{text!r} is not a field value; text goes in double quotes")


def parse_line(line: str) -> Point | None:
    """`None` for a comment or a blank line. Raises `ValueError` for a malformed one."""
    line = line.strip()
    if not line or line[0] == "#":
        return None
    measurement = _MEASUREMENT.match(line)
    if measurement is None:
        raise ValueError(f"not line protocol: it has no measurement; {_SHAPE}")
    end = measurement.end()
    tags: dict[str, str] = {}
    while tag := _TAG.match(line, end):
        tags[_name(tag[1])], end = _name(tag[2]), tag.end()
    fields: dict[str, float | int | bool | str] = {}
    while line.startswith("," if fields else " ", end) and (field := _FIELD.match(line, end)):
        fields[_name(field[1])], end = _value(field[2]), field.end()
    timestamp = _TIMESTAMP.fullmatch(line, end)
    if not fields or timestamp is None:
        raise ValueError(f"not line protocol from column {end + 1}; {_SHAPE}")
    return Point(_name(measurement[0]), tags, fields, None if timestamp[1] is None else int(timestamp[1]))
