"""Which sensors hear which topics."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from fusion.runtime.config import Config
from fusion.runtime.config.alike import input_of, made_once, patterns, values_of
from fusion.runtime.config.estimate import EstimateConfig, SensorConfig
from fusion.runtime.config.placeholders import TopicPattern, subscription
from fusion.runtime.plugins import load_plugin
from fusion.runtime.topics import TopicIndex, unshared, without_covered

# An estimate, its sensor, and in a fleet the way from a topic to a member.
Hearer: TypeAlias = tuple[str, str, TopicPattern | None]


def in_no_group(sensor: SensorConfig) -> SensorConfig:
    """A shared subscription deals a topic's messages out among its group, but an estimate needs them all."""
    topics = sensor.topic_keys().items()
    shared = {key: unshared(topic) for key, topic in topics if topic[0] == "$" and unshared(topic) != topic}
    return sensor.model_copy(update=shared) if shared else sensor


class Subscriptions:
    """`topics` are the filters to subscribe to. `shared` are those that were written with a group."""

    def __init__(self, estimates: Mapping[str, EstimateConfig]) -> None:
        self.index: TopicIndex[Hearer] = TopicIndex()
        self.shared: set[str] = set()
        filters = []
        for name, estimate in patterns(estimates).items():
            is_fleet, inputs = bool(estimate.placeholders()), estimate.inputs()
            for key, own in values_of(estimates, name, "topic").items():
                if own is None:
                    continue
                # Such a sensor hears its topic alone, as its decoder would say, which takes five times as long to ask.
                is_plain = inputs[key].format == "auto" and inputs[key].availability is True and own[0] != "$"
                for topic in [own] if is_plain else self._heard_by(input_of(estimates, name, key)):
                    filters.append(subscription(topic))
                    self.index.add(filters[-1], (name, key, TopicPattern(topic) if is_fleet else None))
        self.topics = without_covered(filters)

    def _heard_by(self, written: SensorConfig) -> Sequence[str]:
        self.shared |= {subscription(each) for each in written.topic_keys().values() if unshared(each) != each}
        topics: Sequence[str] = load_plugin("fusion.formats", written.format)(in_no_group(written)).topics
        return topics


def subscriptions(config: Config) -> Subscriptions:
    """This shard's. They may be shared, and must not be changed."""
    return made_once(config.estimates, (Subscriptions, config.shard), lambda: Subscriptions(config.own_estimates()))
