"""Among many estimates, those that differ only in their sensors' topics are checked once and held once."""

import marshal
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Final, TypeVar

from fusion.runtime.config.estimate import EstimateConfig, SensorConfig

Made = TypeVar("Made")

# An estimate's own tables take 5 kB and half a millisecond, so fewer than this are not worth sharing.
MANY: Final = 200
# Such a name or topic is valid, and decides nothing else: it has no wildcard or placeholder, and is no record's.
_PLAIN: Final = re.compile(r"(?!.*/estimates/)[^+#{]+")


class AlikeEstimates(Mapping[str, EstimateConfig]):
    """Makes an estimate when it is asked for, from its pattern and its sensors' `topics` if it has an entry there."""

    def __init__(self, patterns: dict[str, EstimateConfig], topics: dict[str, tuple[str, ...]]) -> None:
        self.patterns, self.topics = patterns, topics
        self.made: dict[Hashable, Any] = {}

    def __getitem__(self, name: str) -> EstimateConfig:
        pattern = self.patterns[name]
        if name not in self.topics:
            return pattern
        return pattern.model_copy(update={"sensors": {key: input_of(self, name, key) for key in pattern.sensors}})

    def __contains__(self, name: object) -> bool:
        return name in self.patterns

    def __iter__(self) -> Iterator[str]:
        return iter(self.patterns)

    def __len__(self) -> int:
        return len(self.patterns)


def patterns(estimates: Mapping[str, EstimateConfig]) -> Mapping[str, EstimateConfig]:
    """The quick way to all but the sensors' topics, which may be another estimate's."""
    return estimates.patterns if type(estimates) is AlikeEstimates else estimates


def with_patterns(
    estimates: Mapping[str, EstimateConfig], changed: dict[str, EstimateConfig]
) -> Mapping[str, EstimateConfig]:
    """The estimates that `changed` names, each with its own topics again."""
    return AlikeEstimates(changed, estimates.topics) if type(estimates) is AlikeEstimates else changed


def topics_of(estimates: Mapping[str, EstimateConfig], name: str) -> dict[str, str | None]:
    """By the name of each input."""
    pattern = patterns(estimates)[name]
    topics = {key: sensor.topic for key, sensor in pattern.inputs().items()}
    if type(estimates) is AlikeEstimates:
        topics.update(zip(pattern.sensors, estimates.topics.get(name, ()), strict=False))
    return topics


def input_of(estimates: Mapping[str, EstimateConfig], name: str, key: str) -> SensorConfig:
    return with_topic(patterns(estimates)[name].inputs()[key], topics_of(estimates, name)[key])


def with_topic(sensor: SensorConfig, topic: str | None) -> SensorConfig:
    return sensor if topic == sensor.topic else sensor.model_copy(update={"topic": topic})


def made_once(estimates: Mapping[str, EstimateConfig], key: Hashable, make: Callable[[], Made]) -> Made:
    """For what follows from the estimates and the `key`, and takes long to make where they are many."""
    made = estimates.made if type(estimates) is AlikeEstimates else {}
    if key not in made:
        made[key] = make()
    found: Made = made[key]
    return found


def shared(tables: Any, validate: Callable[[Any], dict[str, EstimateConfig]]) -> Mapping[str, EstimateConfig]:
    """What `validate` gives for the estimates' tables, or the same in less room."""
    if not isinstance(tables, dict) or len(tables) < MANY:
        return validate(tables)
    firsts: dict[bytes, str] = {}
    leaders: dict[str, str] = {}
    topics: dict[str, tuple[str, ...]] = {}
    for name, table in tables.items():
        rest, own = _split(name, table)
        leaders[name] = firsts.setdefault(rest, name) if own else name
        if leaders[name] != name:
            topics[name] = own
    valid = validate({name: table for name, table in tables.items() if name not in topics})
    apart = {name: tables[name] for name, own in topics.items() if not _follows(valid[leaders[name]], own)}
    valid |= validate(apart) if apart else {}
    followers = {name: own for name, own in topics.items() if name not in apart}
    return AlikeEstimates({name: valid[name if name in valid else leaders[name]] for name in tables}, followers)


def _split(name: Any, table: Any) -> tuple[bytes, tuple[str, ...]]:
    """All of a table but its sensors' topics, and those. It gives none unless all are plain."""
    try:
        topics = tuple([sensor["topic"] for sensor in table["sensors"].values()])
        rest = table | {"sensors": [(key, sensor | {"topic": ""}) for key, sensor in table["sensors"].items()]}
        is_plain = all(text.isprintable() and _PLAIN.fullmatch(text) for text in (name, *topics))
        return marshal.dumps(rest, 0), topics if is_plain else ()
    except (AttributeError, LookupError, TypeError, ValueError):  # validation says what is wrong, if anything
        return b"", ()


def _follows(pattern: EstimateConfig, topics: tuple[str, ...]) -> bool:
    """A format may refuse a topic, and another package's kind may read anything into one."""
    try:
        for sensor, topic in zip(pattern.sensors.values(), topics, strict=True):
            sensor.check_format(topic)
    except ValueError:
        return False
    return type(pattern).__module__.startswith("fusion.")
