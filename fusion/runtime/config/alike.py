"""Among many estimates, those that differ only in where their sensors are read are checked once and held once."""

import marshal
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Final, TypeAlias, TypeVar

from fusion.runtime.config.estimate import EstimateConfig, SensorConfig

Made = TypeVar("Made")
# Each sensor's topic, then each one's field and so on, with `None` for what is as in the pattern.
_Own: TypeAlias = tuple[str | None, ...]

# An estimate's own tables take 5 kB and half a millisecond, so fewer than this are not worth sharing.
MANY: Final = 200
# What a sensor need not share with its pattern.
_OWN_KEYS: Final = ("topic", "field", "column")
# Such a name or value is valid, and decides nothing else: it has no wildcard or placeholder, and is no record's.
_PLAIN: Final = re.compile(r"(?!.*/estimates/)[^+#{]+")


def _once_all_are_made(method: Any) -> Any:
    """For a method of `dict` that would read or change the values directly."""

    def call(*arguments: Any, **keys: Any) -> Any:
        for each in arguments:
            if type(each) is AlikeEstimates:
                each.make_all()
        return method(*arguments, **keys)

    return call


class AlikeEstimates(dict[str, EstimateConfig]):
    """A dictionary that makes an estimate when it is first asked for, from its pattern and what is its `own`.

    Only those that are yet to be made have an entry there. A daemon makes none, by using the functions below.
    """

    def __init__(self, patterns: dict[str, EstimateConfig], own: dict[str, _Own]) -> None:
        blanks: dict[str, Any] = dict.fromkeys(own)  # so that no pattern can pass for an estimate
        super().__init__(patterns | blanks)
        self.patterns, self.own = patterns, own
        self.made: dict[Hashable, Any] = {}

    def __getitem__(self, name: str) -> EstimateConfig:
        if name in self.own:
            self.patterns[name] = estimate = looked_up(self, name)
            super().__setitem__(name, estimate)
            del self.own[name]
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def make_all(self) -> None:
        for name in list(self.own):
            self[name]
        self.patterns, self.made = self, {}  # since it may now be changed

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # with this overridden, `dict(...)` and `**` ask for each item

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    values, items, copy, __repr__ = map(_once_all_are_made, (dict.values, dict.items, dict.copy, dict.__repr__))
    __eq__, __ne__, __or__, __ror__ = map(_once_all_are_made, (dict.__eq__, dict.__ne__, dict.__or__, dict.__ror__))
    __setitem__, __delitem__, __ior__ = map(_once_all_are_made, (dict.__setitem__, dict.__delitem__, dict.__ior__))
    pop, popitem, clear = map(_once_all_are_made, (dict.pop, dict.popitem, dict.clear))
    update, setdefault = map(_once_all_are_made, (dict.update, dict.setdefault))


def patterns(estimates: Mapping[str, EstimateConfig]) -> Mapping[str, EstimateConfig]:
    """The quick way to all but the sensors' topics, fields and columns, which may be another estimate's."""
    return estimates.patterns if type(estimates) is AlikeEstimates else estimates


def with_patterns(
    estimates: Mapping[str, EstimateConfig], changed: dict[str, EstimateConfig]
) -> dict[str, EstimateConfig]:
    """The estimates that `changed` names, each with what is its own again."""
    if type(estimates) is not AlikeEstimates:
        return changed
    return AlikeEstimates(changed, {name: own for name, own in estimates.own.items() if name in changed})


def looked_up(estimates: Mapping[str, EstimateConfig], name: str) -> EstimateConfig:
    """Equal to `estimates[name]`, but one that is made for this is not kept."""
    pattern = patterns(estimates)[name]
    if type(estimates) is not AlikeEstimates or name not in estimates.own:
        return pattern
    return pattern.model_copy(update={"sensors": {key: input_of(estimates, name, key) for key in pattern.sensors}})


def values_of(estimates: Mapping[str, EstimateConfig], name: str, key: str) -> dict[str, Any]:
    """Each input's value of a key, such as its topic, by its name."""
    pattern = patterns(estimates)[name]
    values = {sensor: getattr(declared, key) for sensor, declared in pattern.inputs().items()}
    if type(estimates) is AlikeEstimates and key in _OWN_KEYS:
        own = estimates.own.get(name, ())[_OWN_KEYS.index(key) * len(pattern.sensors) :]
        values.update([(sensor, text) for sensor, text in zip(pattern.sensors, own, strict=False) if text])
    return values


def input_of(estimates: Mapping[str, EstimateConfig], name: str, key: str) -> SensorConfig:
    pattern = patterns(estimates)[name]
    if type(estimates) is not AlikeEstimates or name not in estimates.own or key not in pattern.sensors:
        return pattern.inputs()[key]
    return _sensor(pattern, estimates.own[name], key)


def _sensor(pattern: EstimateConfig, own: _Own, key: str) -> SensorConfig:
    values = zip(_OWN_KEYS, own[list(pattern.sensors).index(key) :: len(pattern.sensors)], strict=True)
    return pattern.sensors[key].model_copy(update={name: value for name, value in values if value is not None})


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
    owns: dict[str, _Own] = {}
    for name, table in tables.items():
        rest, owns[name] = _split(name, table)
        leaders[name] = firsts.setdefault(rest, name) if rest else name
    valid = validate({name: table for name, table in tables.items() if leaders[name] == name})
    followers = [name for name in tables if name not in valid]
    apart = {name: tables[name] for name in followers if not _follows(valid[leaders[name]], owns[name])}
    valid |= validate(apart) if apart else {}
    alike = {each: owns[each] for name in followers if name not in apart for each in (name, leaders[name])}
    return AlikeEstimates({name: valid[name if name in valid else leaders[name]] for name in tables}, alike)


def _split(name: Any, table: Any) -> tuple[bytes, _Own]:
    """What a table may share with others, and what is its own. It shares nothing unless that is all plain."""
    try:
        sensors = {key: dict(sensor.items()) for key, sensor in table["sensors"].items()}
        own = tuple([_taken(sensor, key) for key in _OWN_KEYS for sensor in sensors.values()])
        if all(text is None or (text.isprintable() and _PLAIN.fullmatch(text)) for text in (name, *own)):
            return marshal.dumps(table | {"sensors": sensors}, 0), own
    except (AttributeError, LookupError, TypeError, ValueError):  # validation says what is wrong, if anything
        pass
    return b"", ()


def _taken(sensor: dict[str, Any], key: str) -> str | None:
    text = sensor.get(key)
    if not isinstance(text, str):
        return None
    sensor[key] = ""
    return sys.intern(text) if key == "field" else text  # of which there are few


def _follows(pattern: EstimateConfig, own: _Own) -> bool:
    """A format may refuse a topic or a field, and another package's kind may read anything into one."""
    try:
        for key, sensor in pattern.sensors.items():
            if sensor.format != "auto":
                _sensor(pattern, own, key).check_format()
    except ValueError:
        return False
    return type(pattern).__module__.startswith("fusion.")
