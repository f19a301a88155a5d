"""What lies between estimates: which are derived from which, and that none feeds on its own output."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from fusion.engine.fleet import fleet_of
from fusion.runtime.config.alike import patterns, values_of
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import KeyedError
from fusion.runtime.config.placeholders import subscription
from fusion.runtime.topics import TopicIndex


def _uses(estimates: Mapping[str, EstimateConfig]) -> dict[str, list[str]]:
    """Of those that are derived."""
    named = ((name, estimate.uses()) for name, estimate in estimates.items())
    return {name: [used for used in uses if used in estimates] for name, uses in named if uses}


def linked(estimates: Mapping[str, EstimateConfig]) -> dict[str, EstimateConfig]:
    uses = _uses(estimates)
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle: list[str] = error.args[1][::-1]
        message = f"this is a cycle: {cycle[0]} uses {', which uses '.join(cycle[1:])}; take one of them out"
        raise KeyedError(message, "estimates", cycle[0], "formula") from None
    done = dict(estimates)
    for name in [*(name for name in estimates if name not in uses), *filter(uses.__contains__, order)]:
        done[name] = done[name].linked(name, done)
    return done


def leaders(estimates: Mapping[str, EstimateConfig]) -> dict[str, str]:
    """Estimates that are derived from one another share a shard. For each of those, the one whose name decides which.

    It has sensors, so that a formula of one estimate moves nothing, and is no fleet if there is such a one.
    """
    uses = _uses(estimates)
    groups: dict[str, set[str]] = {}
    for name, used in uses.items():
        if used:
            group = set[str]().union(*(groups.get(member, {member}) for member in (name, *used)))
            groups |= dict.fromkeys(group, group)
    ranks = {name: (bool(uses.get(name)), bool(estimates[name].placeholders()), name) for name in groups}
    return {name: min(group, key=ranks.__getitem__) for name, group in groups.items()}


def refuse_shared_names(estimates: Mapping[str, EstimateConfig]) -> None:
    fleets = {name for name, estimate in estimates.items() if estimate.placeholders()}
    for name in estimates:
        fleet = fleet_of(name, fleets)
        if fleet is not None:
            raise KeyedError(f"the fleet {fleet!r} names its members like this; rename one of them", "estimates", name)


def refuse_loops(declared: Mapping[str, EstimateConfig], prefix: str) -> None:
    estimates = patterns(declared)
    listeners: TopicIndex[tuple[str, str]] = TopicIndex()
    for name in estimates:
        for sensor_name, topic in values_of(declared, name, "topic").items():
            if topic is not None and (topic.startswith(prefix) or any(mark in topic for mark in "+#{")):
                listeners.add(subscription(topic), (name, sensor_name))
    # For each estimate that is heard: those that hear it, and through which sensor.
    feeds = {
        name: dict(hearers)
        for name, estimate in estimates.items()
        if (hearers := listeners.overlapping(f"{prefix}/estimates/{name}" + "/+" * len(estimate.placeholders())))
    }
    graph = {name: [*hearers] for name, hearers in feeds.items()}
    for name, used in _uses(estimates).items():
        for source in used:
            graph.setdefault(source, []).append(name)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        ring: list[str] = error.args[1][:-1]  # each hears the next, or is derived from it
        start = next(index for index, name in enumerate(ring) if estimates[name].inputs())
        cycle = ring[start:] + ring[: start + 1]
        sensor_name = feeds[cycle[1]][cycle[0]]
        message = (
            f"this is a loop ({' → '.join(reversed(cycle))}): {cycle[0]} would take its own output, "
            f"{prefix}/estimates/{cycle[0]}, as evidence. Narrow the topic, or give each daemon its own mqtt.prefix"
        )
        raise KeyedError(
            message, "estimates", cycle[0], estimates[cycle[0]].table_of(sensor_name), sensor_name, "topic"
        ) from None
