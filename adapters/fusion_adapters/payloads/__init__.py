"""The default format: a bare value, any JSON picked apart by `field`, or an annotated observation."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fusion.runtime.adapters import Message, Sample
from fusion.runtime.config.inputs import SensorInput
from fusion.runtime.values import parse_time, parse_value

_ABSENT = object()


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=parse_value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None


def _number(document: Mapping[str, Any], key: str) -> float | None:
    number = _scalar(document.get(key))
    if number is not None and (isinstance(number, bool) or not isinstance(number, int | float)):
        raise ValueError(f"`{key}` must be a number, not {number!r}")
    return number


def _scalar(value: Any) -> Any:
    return parse_value(value) if isinstance(value, str) else value


def annotated(document: Mapping[str, Any], name: str = "", place: str = "") -> Sample:
    """`{"value": 21.4, "time": …, "sd": 0.2, "trust": 0.8}`, of which only `value` is needed."""
    if "value" not in document:
        raise ValueError(f"the JSON has no `value`; set `field` to one of {', '.join(document)}")
    time = None if document.get("time") is None else parse_time(document["time"])
    trust = _number(document, "trust")
    covariance = None
    if document.get("covariance") is not None:
        try:
            covariance = tuple(tuple(float(entry) for entry in row) for row in document["covariance"])
        except (TypeError, ValueError, OverflowError):
            raise ValueError("`covariance` must be a list of rows of numbers") from None
    value, sd = _scalar(document["value"]), _number(document, "sd")
    return Sample(value, time, sd, 1.0 if trust is None else trust, None, covariance, name, place)


def _pick(document: Any, field: str) -> Any:
    for key in field.split("."):
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        elif isinstance(document, dict) and key in document:
            document = document[key]
        else:
            return _ABSENT
    return document


class AutoDecoder:
    def __init__(self, sensor: SensorInput) -> None:
        self.topics = [sensor.topic] if sensor.topic else []
        self._field = sensor.field

    def decode(self, message: Message) -> Iterator[Sample]:
        text = message.payload.decode("utf-8-sig").strip()
        if not text:  # the deletion of a retained message
            return
        if self._field is not None:
            value = _pick(parse_json(text), self._field)
            if value is not _ABSENT:
                yield Sample(_scalar(value))
        elif text[0] in '{["':
            document = parse_json(text)
            yield annotated(document) if isinstance(document, dict) else Sample(_scalar(document))
        else:
            yield Sample(parse_value(text))
