"""JSON Lines: an annotated observation with its `sensor` on each line, or a `time` and a key for each sensor."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO, Final

from fusion.runtime.adapters import LogOptions, Readings, Sample
from fusion.runtime.errors import InputError
from fusion.runtime.headings import folded
from fusion.runtime.tally import Tally
from fusion.runtime.values import leaves, parse_value
from fusion_adapters.logs import text
from fusion_adapters.logs.clock import Clock, time_rank
from fusion_adapters.logs.collect import BLOCK_LENGTH
from fusion_adapters.logs.documents import documents
from fusion_adapters.logs.grid import SAMPLE_ROWS
from fusion_adapters.logs.layout import SENSOR_NAMES, VALUE_NAMES, member_columns
from fusion_adapters.payloads import annotated

_OPENING: Final = re.compile(r'[\[\s]*+\{\s*+"')
_ANNOTATIONS: Final[tuple[str, ...]] = ("sd", "trust", "covariance", "unit")
_WEAK_NAMES: Final = ("name", "id", "device", "deviceid", "topic")
_SHAPES_REMEMBERED: Final = 256


@dataclass(frozen=True, slots=True)
class _Shape:
    """What each key of a record is for."""

    time: str | None
    member: tuple[str, ...]
    sensor: str | None
    value: str | None
    annotations: dict[str, str]


def _shape(keys: tuple[str, ...], options: LogOptions) -> _Shape:
    ranks = {key: rank for key in keys if (rank := time_rank(key, options)) is not None}
    member = tuple(keys[n] for n in member_columns(keys, options))
    by_name = {folded(key): key for key in keys if key not in member}

    def first(names: tuple[str, ...]) -> str | None:
        return next((by_name[name] for name in names if name in by_name), None)

    value = first(VALUE_NAMES)
    sensor = first(SENSOR_NAMES + (_WEAK_NAMES if value else ("device", "deviceid")))
    annotations = {name: by_name[name] for name in _ANNOTATIONS if name in by_name and (sensor or value)}
    return _Shape(min(ranks, key=ranks.__getitem__, default=None), member, sensor, value, annotations)


class JsonLinesReader:
    def recognises(self, head: bytes) -> float:
        # The first line may have been cut by a log's rotation.
        lines = text.head_lines(head, 4)
        return 0.5 if any(_OPENING.match("".join(lines[start:])) for start in (0, 1)) else 0.0

    def read(self, file: BinaryIO, name: str, options: LogOptions, tally: Tally) -> Iterator[Readings | Sample]:
        shape_of = lru_cache(_SHAPES_REMEMBERED)(lambda keys: _shape(keys, options))

        def skip(line: int, problem: str) -> None:
            tally.skip("malformed", f"{name} line {line}", problem)

        def times(most: int | None = None) -> Iterator[tuple[str, str]]:
            for _, document in islice(documents(file, name, lambda line, problem: None), most):
                if isinstance(document, dict) and (key := shape_of(tuple(document)).time) is not None:
                    yield key, str(document[key])

        sample = list(times(SAMPLE_ROWS))
        if not sample and options.period is None:
            raise InputError(
                f"{name}: no record has a `{options.time_column or 'time'}`. Name the key that holds the time with "
                "--time-column, or give --period 5s if the records are evenly spaced"
            )
        heading = sample[0][0] if sample else ""
        clock = Clock(name, options, heading, [time for _, time in sample], lambda: (time for _, time in times()))
        block: list[tuple[float, str, Any, int, float | None, float]] = []
        for count, (line, document) in enumerate(documents(file, name, skip)):
            if len(block) >= BLOCK_LENGTH:
                yield from _drained(block)
            try:
                if not isinstance(document, dict):
                    raise ValueError("each line must be a JSON object with a `time`")
                shape = shape_of(tuple(document))
                time = count * options.period if options.period else clock.read(document.get(shape.time), line)
                member = "".join([_name(document[key]) + "/" for key in shape.member])
                if shape.value is None or not (shape.sensor or shape.annotations):
                    block += [(time, member + key, value, line, None, 1.0) for key, value in _fields(document, shape)]
                    continue
                sensor = member + (_name(document[shape.sensor]) if shape.sensor else shape.value)
                if not shape.annotations:
                    block.append((time, sensor, _scalar(document[shape.value]), line, None, 1.0))
                    continue
                notes = {key: document[spelled] for key, spelled in shape.annotations.items()}
                found = annotated({**notes, "value": document[shape.value]})
                unit = str(notes["unit"]) if notes.get("unit") else None
                if unit is None and found.covariance is None:
                    block.append((time, sensor, found.value, line, found.sd, found.trust))
                    continue
                yield from _drained(block)
                yield replace(found, time=time, unit=unit, name=sensor, place=f"{name} line {line}")
            except InputError:
                raise
            except (ValueError, RecursionError) as error:
                skip(line, str(error))
        yield from _drained(block)
        clock.finish()


def _drained(block: list[tuple[float, str, Any, int, float | None, float]]) -> Iterator[Readings]:
    if block:
        times, names, values, lines, sds, trusts = zip(*block, strict=True)
        block.clear()
        yield Readings(times, names, values, lines, {}, sds, trusts)


def _scalar(value: Any) -> Any:
    return parse_value(value) if isinstance(value, str) else value


def _name(sensor: Any) -> str:
    if not isinstance(sensor, str | int) or not str(sensor).strip():
        raise ValueError("it names no sensor")
    return unicodedata.normalize("NFC", str(sensor).strip())


def _fields(document: Mapping[str, Any], shape: _Shape) -> list[tuple[str, Any]]:
    """A key for each sensor. Where the record also names a device, that name comes first."""
    prefix = "" if shape.sensor is None else _name(document[shape.sensor]) + "."
    taken = (shape.time, shape.sensor, *shape.member, *shape.annotations.values())
    fields = [(prefix + key, value) for key, value in leaves(document) if key not in taken]
    if not fields:
        raise ValueError("it has no value")
    return fields
