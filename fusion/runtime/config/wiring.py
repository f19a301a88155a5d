"""Checks between estimates: that no name is a fleet member's, and that no estimate feeds on its own output."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from fusion.engine.fleet import fleet_of
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import KeyedError
from fusion.runtime.config.placeholders import subscription
from fusion.runtime.topics import TopicIndex


def refuse_shared_names(estimates: Mapping[str, EstimateConfig]) -> None:
    fleets = {name for name, estimate in estimates.items() if estimate.placeholders()}
    for name in estimates:
        fleet = fleet_of(name, fleets)
        if fleet is not None:
            raise KeyedError(f"the fleet {fleet!r} names its members like this; rename one of them", "estimates", name)


def refuse_loops(estimates: Mapping[str, EstimateConfig], prefix: str) -> None:
    listeners: TopicIndex[tuple[str, str]] = TopicIndex()
    for name, estimate in estimates.items():
        for sensor_name, sensor in estimate.inputs().items():
            if sensor.topic is not None:
                listeners.add(subscription(sensor.topic), (name, sensor_name))
    # For each estimate: those that hear it, and through which sensor.
    feeds = {
        name: dict(listeners.overlapping(f"{prefix}/estimates/{name}" + "/+" * len(estimate.placeholders())))
        for name, estimate in estimates.items()
    }
    try:
        TopologicalSorter(feeds).prepare()
    except CycleError as error:
        cycle: list[str] = error.args[1]  # each hears the next
        sensor_name = feeds[cycle[1]][cycle[0]]
        message = (
            f"this is a loop ({' → '.join(reversed(cycle))}): {cycle[0]} would take its own output, "
            f"{prefix}/estimates/{cycle[0]}, as evidence. Narrow the topic, or give each daemon its own mqtt.prefix"
        )
        raise KeyedError(
            message, "estimates", cycle[0], estimates[cycle[0]].table_of(sensor_name), sensor_name, "topic"
        ) from None
