"""The part of a kind's stored method that belongs to the loop and its trust."""

from typing import Any, Final

from fusion.engine.plain import rename
from fusion.filtering.belief import Belief
from fusion.filtering.loop import FilterState
from fusion.trust.stored import HEALTH_PARTS

FILTER_PARTS: Final[tuple[type, ...]] = (FilterState, Belief, *HEALTH_PARTS)


def from_version_1(data: Any) -> Any:
    """What changed alike in a position's method and a model's."""
    data["filter"] = {"belief": data.pop("belief"), "time": data.pop("time"), "steps": 0}
    components = dict(data.pop("sees", {"@map": []})["@map"])
    for sensor, health in rename(data, witnesses="health")["health"]["@map"]:
        health["components"] = components.get(sensor, [])
    rename(data, parts="axes", objections="outlier_run", calm="overestimates", aside="excluded")
    rename(data, doubt="predicted_variance", echo="lag_product", power="mean_square")
    return rename(data, unrest="ratio")
