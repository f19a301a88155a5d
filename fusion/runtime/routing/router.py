"""Turns messages and logged samples into observations, as the configuration says."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, Final

from fusion.engine.fleet import key_objection
from fusion.engine.observation import Observation
from fusion.runtime.adapters import Decoder, Message, Sample
from fusion.runtime.config import Config
from fusion.runtime.config.alike import input_of, looked_up, patterns, values_of
from fusion.runtime.config.placeholders import ColumnPattern, TopicPattern, filled
from fusion.runtime.plugins import load_plugin
from fusion.runtime.routing.route import Route
from fusion.runtime.routing.stated_units import StatedUnits
from fusion.runtime.routing.subscriptions import in_no_group, subscriptions
from fusion.runtime.tally import Tally
from fusion.runtime.units import conversion

# Joins the names of the columns that make up one reading, such as x and y.
COLUMN_JOINER: Final = "\x1f"
# Keys that a full fleet turns away need decoders too, and should not push out those of its members.
DECODERS_PER_PLACE: Final = 2
# A listener takes 2.5 kB, and a quarter of a message's cost to make again. With more topics than the first of these,
# only the second many are kept of those that remember nothing.
MANY_TOPICS: Final = 10_000
MOST_BLANK_LISTENERS: Final = 1_000
# Names in a log whose routes are remembered: ten for each member of the largest fleet.
MOST_NAMES_KEPT: Final = 100_000
# What the units that were heard are saved under, beside the decoders' states.
_UNITS_HEARD: Final = ("units",)


class _Listener:
    """A sensor's decoders, by estimate: its one, or in a fleet one for each of the keys that were heard last."""

    def __init__(self, route: Route, keys: Sequence[str], most: int) -> None:
        self.route, self.keys, self._most = route, keys, most
        self._format = load_plugin("fusion.formats", route.config.format)
        self.decoders: OrderedDict[str, tuple[Route, Decoder]] = OrderedDict()
        if not keys:
            self.decoders[route.estimate] = route, self._format(route.config)
        self._starts_blank = not keys and self._has_empty_state()

    def _has_empty_state(self) -> bool:
        return getattr(self.decoders[self.route.estimate][1], "state", None) == {}

    def is_blank(self) -> bool:
        """Whether a new one would be just the same."""
        return self._starts_blank and self._has_empty_state()

    def values_of(self, estimate: str) -> dict[str, str]:
        return dict(zip(self.keys, estimate[len(self.route.estimate) + 1 :].split("/"), strict=False))

    def decoder(self, estimate: str) -> tuple[Route, Decoder]:
        if estimate in self.decoders:
            self.decoders.move_to_end(estimate)
        else:
            sensor, values = self.route.config, self.values_of(estimate)
            own = sensor.model_copy(update={key: filled(topic, values) for key, topic in sensor.topic_keys().items()})
            self.decoders[estimate] = self.route.to_member(estimate), self._format(own)
            if len(self.decoders) > self._most:
                self.decoders.popitem(last=False)
        return self.decoders[estimate]

    def identity(self) -> list[str | None]:
        """A decoder's state holds as long as these do."""
        return [self.route.estimate, self.route.sensor, self.route.config.format, self.route.config.topic]


class Router:
    """`topics` are the filters to subscribe to."""

    def __init__(self, config: Config, tally: Tally) -> None:
        self.tally = tally
        self._config, self._estimates = config, config.own_estimates()
        self._stated = StatedUnits(config, tally)
        heard = subscriptions(config)
        self.topics, self._index = heard.topics, heard.index
        self._listeners: dict[tuple[str, str], _Listener] = {}  # each is made when it is first needed
        self._most_listeners = MOST_BLANK_LISTENERS
        self._found_topics: dict[str, list[tuple[Route, Decoder]]] = {}  # those that no fleet hears
        self._found_columns: dict[str, Sequence[Route]] = {}

    def _route(self, name: str, sensor: str) -> Route:
        estimate, own = patterns(self._estimates)[name], in_no_group(input_of(self._estimates, name, sensor))
        return Route(name, sensor, own, estimate.engine_unit(sensor), estimate.units(sensor))

    def _columns(self, of_fleets: bool) -> Iterator[tuple[tuple[str, ...], Route, Sequence[str]]]:
        for name, estimate in patterns(self._estimates).items():
            keys = estimate.placeholders()
            if bool(keys) == of_fleets:
                own = looked_up(self._estimates, name)
                for sensor in own.inputs():
                    yield own.columns(sensor), self._route(name, sensor), keys

    @cached_property
    def by_column(self) -> dict[str, list[Route]]:
        """The routes that are not a fleet's."""
        routes: dict[str, list[Route]] = {}
        for columns, route, _ in self._columns(of_fleets=False):
            routes.setdefault(COLUMN_JOINER.join(columns), []).append(route)
        return routes

    @cached_property
    def _fleet_columns(self) -> list[tuple[tuple[str, ...], ColumnPattern, Route, Sequence[str]]]:
        found = self._columns(of_fleets=True)
        return [(columns, ColumnPattern(COLUMN_JOINER.join(columns)), route, keys) for columns, route, keys in found]

    def _listener(self, name: str, sensor: str) -> _Listener:
        if (name, sensor) not in self._listeners:
            estimate = patterns(self._estimates)[name]
            most = DECODERS_PER_PLACE * estimate.fleet.limit
            self._listeners[name, sensor] = _Listener(self._route(name, sensor), estimate.placeholders(), most)
        return self._listeners[name, sensor]

    def _make_room(self) -> None:
        if len(self._listeners) > self._most_listeners and len(self._index.exact) > MANY_TOPICS:
            self._listeners = {key: listener for key, listener in self._listeners.items() if not listener.is_blank()}
            self._most_listeners = len(self._listeners) + MOST_BLANK_LISTENERS
            self._found_topics.clear()

    def from_message(self, message: Message) -> list[Observation]:
        observations = []
        for route, decoder in self._found_topics.get(message.topic) or self._routes_of_topic(message.topic):
            try:
                samples = list(decoder.decode(message))
            except (ValueError, RecursionError) as error:
                self.tally.read += 1
                self.tally.skip("malformed", message.topic, str(error))
                continue
            except Exception as error:  # a fault of the format's, which must not cost the rest of the batch
                self.tally.read += 1
                self.tally.skip("internal error", message.topic, f"the format {route.config.format} raised {error!r}")
                continue
            for sample in samples:
                if message.retained and sample.time is None and not sample.offline:
                    self.tally.read += 1
                    self.tally.skip("retained, of unknown age")
                else:
                    observations += self._observe(route, sample, message.received, message.topic)
        return observations

    def _routes_of_topic(self, topic: str) -> list[tuple[Route, Decoder]]:
        self._make_room()
        # By sensor, so that one whose filters overlap hears a message once.
        hearers: dict[tuple[str, str], tuple[Route, Decoder]] = {}
        matches = self._index.matching(topic)
        for name, sensor, pattern in matches:
            listener = self._listener(name, sensor)
            for estimate in [name] if pattern is None else self._members(listener, pattern, topic):
                hearers[estimate, sensor] = listener.decoder(estimate)
        found = list(hearers.values())
        # Topics under a wildcard may never repeat, so only those that the configuration spells out are remembered.
        if topic in self._index.exact and all(pattern is None for *_, pattern in matches):
            self._found_topics[topic] = found
        return found

    def _members(self, listener: _Listener, pattern: TopicPattern, topic: str) -> list[str]:
        values = pattern.values(topic)
        if values is None:
            return []
        if len(values) < len(listener.keys):  # a topic that many members share, such as their gateway's last will
            return [name for name in listener.decoders if values.items() <= listener.values_of(name).items()]
        member = self._member(listener.route, listener.keys, values, topic)
        return [] if member is None else [member]

    def _member(self, route: Route, keys: Sequence[str], values: Mapping[str, str], place: str) -> str | None:
        """`NAME/KEY`, unless the key is unsafe or belongs to another shard."""
        member = route.estimate
        for key in keys:
            objection = key_objection(values[key])
            if objection is not None:
                self.tally.skip("bad key", place, objection)
                return None
            member += f"/{values[key]}"
        return member if self._config.owns(member) else None

    def routes_for(self, name: str) -> Sequence[Route]:
        """Where a log's column goes, or several joined by `COLUMN_JOINER`."""
        if not self._fleet_columns:
            return self.by_column.get(name, ())
        if name not in self._found_columns:
            if len(self._found_columns) >= MOST_NAMES_KEPT:
                self._found_columns.clear()
            self._found_columns[name] = routes = list(self.by_column.get(name, ()))
            for _, pattern, route, keys in self._fleet_columns:
                values = pattern.values(name)
                member = None if values is None else self._member(route, keys, values, f"column {name}")
                if member is not None:
                    routes.append(route.to_member(member))
        return self._found_columns[name]

    def fleet_columns(self, names: Iterable[str]) -> list[tuple[str, ...]]:
        """The columns of each reading that fleets would take from a log with these names."""
        firsts = [(ColumnPattern(columns[0]), columns[1:]) for columns, *_ in self._fleet_columns]
        found = [
            (name, *(filled(column, values) for column in others))
            for name in names
            for pattern, others in firsts
            if (values := pattern.values(name)) is not None
        ]
        return list(dict.fromkeys(found))

    def from_sample(self, sample: Sample) -> list[Observation]:
        routes = self.routes_for(sample.name)
        return [seen for route in routes for seen in self._observe(route, sample, 0.0, sample.place)]

    def in_unit(self, route: Route, stated: str) -> Route:
        """For readings that state this unit. Raises `InputError` where they must be refused."""
        return route.converting(self._stated.conversion(route.estimate, route.sensor, route.config, stated, route.unit))

    def _observe(self, route: Route, sample: Sample, arrival: float, place: str) -> list[Observation]:
        time = arrival if sample.time is None else sample.time
        if sample.offline:
            return [Observation(route.sensor, None, time, estimate=route.estimate, offline=True)]
        self.tally.read += 1
        if sample.repeat:
            self.tally.skip("repeat")
            return []
        origin = sample.provenance
        if origin is not None:
            if self._config.topic_of(route.estimate) in (place, *origin.via):
                self.tally.skip("loop", place, f"this record was made from {route.estimate}, so it cannot feed it")
                return []
            origin = replace(origin, via=(*origin.via, place))
        value = None
        if route.is_missing(sample.value):
            self.tally.skip("no value", place if origin is None else "", f"from {route.sensor}")
        else:
            try:
                # A record's unit is always believed, and its estimate compares its sources' units itself.
                if sample.unit is not None and origin:
                    route = route.converting(conversion(sample.unit, route.unit))
                elif sample.unit is not None:
                    route = self.in_unit(route, sample.unit)
                value = route.value_of(sample.value)
            except (ValueError, OverflowError) as error:
                self.tally.skip("malformed", place, f"{route.sensor}: {error}")
        try:
            return [route.observation(value, time, sample.sd, sample.trust, sample.covariance, origin)]
        except ValueError as error:
            self.tally.skip("malformed", place, f"{route.sensor}: {error}")
            return []

    def save(self) -> list[Any]:
        """What the decoders remember, as JSON data."""
        saved = []
        for _, listener in sorted(self._listeners.items()):
            states = [[name, getattr(decoder, "state", None)] for name, (_, decoder) in listener.decoders.items()]
            if states and (listener.keys or states[0][1] is not None) and not listener.is_blank():
                saved.append([listener.identity(), deepcopy(states)])
        if self._stated.usual:
            saved.append([list(_UNITS_HEARD), list(map(list, self._stated.usual.items()))])
        return saved

    def load(self, saved: Sequence[Any]) -> None:
        """Takes over what `save` gave, for each sensor that still has the same topic and format."""
        states = {tuple(identity): held for identity, held in saved}
        self._stated.usual = dict(states.pop(_UNITS_HEARD, ()))
        for identity, held in states.items():
            name, sensor = identity[:2]
            if name not in self._estimates or values_of(self._estimates, name, "topic").get(sensor) is None:
                continue
            self._make_room()
            listener = self._listener(name, sensor)
            for estimate, state in held if tuple(listener.identity()) == identity else ():
                if self._config.owns(estimate):
                    decoder: Any = listener.decoder(estimate)[1]
                    if state is not None:
                        decoder.state = deepcopy(state)
