"""What a position has learned: its state, the migrations of that, and its physical terms."""

import math
from dataclasses import dataclass, field
from typing import Any

from fusion.engine.plain import objects_with, rename
from fusion.engine.stored import Method, Physical
from fusion.filtering.belief import Belief, Matrix
from fusion.filtering.constant_velocity import ProcessNoise
from fusion.filtering.loop import FilterState
from fusion.filtering.stored import FILTER_PARTS, from_version_1
from fusion.kinds.position.biases import GAIN, Biases
from fusion.kinds.position.fix import Fix
from fusion.kinds.position.gain import GainTest
from fusion.kinds.position.lasting import Lasting
from fusion.kinds.position.odometry import ODOMETRY_PARTS, OdometryState
from fusion.kinds.position.sources import Latest, Source
from fusion.trust.health import Health
from fusion.trust.stored import describe_health, each, one_or_all, resume_health


@dataclass(slots=True)
class PositionState:
    """The filter's belief is about the position, the velocity, what `odometry` adds, and then the `biases`."""

    frame: str
    filter: FilterState
    origin: list[float] | None = None
    tracking: bool = False
    fix: Fix | None = None  # the answer while there is no track
    speed: float = 0.0  # as last tracked
    process_noise: ProcessNoise = field(default_factory=ProcessNoise)
    biases: Biases = field(default_factory=Biases)
    bias_scatter: float = 0.0  # as of the last check
    latest: dict[str, Latest] = field(default_factory=dict)
    health: dict[str, Health] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    check_at: float = -math.inf
    search_at: float = -math.inf
    lapses_at: float = math.inf  # when every sensor will have timed out, as of the last check
    lasting_covariance: Matrix = field(default_factory=list)  # as of the last check
    odometry: OdometryState | None = None
    undriven: "PositionState | None" = None  # with odometry, the track that the other sensors give alone


def _from_version_2(data: Any) -> Any:
    for latest in objects_with(data, "change", "gap", "point"):
        latest.update(odometer=0.0, driven=0.0)
    untested = dict.fromkeys(("product", "distances", "misfit", "spare"), 0.0)
    data["biases"].update(lasting={"@map": []}, gain_test=untested)
    return data | {"lasting_covariance": [], "odometry": None, "undriven": None}


def _from_version_1(data: Any) -> Any:
    rename(data, agility="process_noise", trails="latest", audit_at="check_at")
    rename(data, doubt="variance", sway="sensitivity")
    return from_version_1(rename(data, strain="chi_square", doubt="ambiguity"))


def stored_method() -> Method:
    parts = (PositionState, Fix, ProcessNoise, Biases, GainTest, Lasting, Latest, *ODOMETRY_PARTS, *FILTER_PARTS)
    return Method(3, parts, {1: _from_version_1, 2: _from_version_2})


def describe_sensor(state: PositionState, source: Source) -> Physical:
    declared, belief = source.declared, state.filter.belief
    known = describe_health(source.health, declared.bias, declared.gain, declared.noise)
    if source.shares_gain and GAIN in state.biases.places:
        known["gain"] = state.biases.gain(source, belief)
        known["gain_sd"] = math.sqrt(max(state.biases.gain_variance(belief), 0.0))
    if biases := state.biases.of(source, belief):
        known["offset"] = one_or_all([(declared.bias or 0.0) + declared.gain * bias for bias, _ in biases])
        known["offset_sd"] = one_or_all([declared.gain * math.sqrt(max(variance, 0.0)) for _, variance in biases])
    return known


def resume_sensor(state: PositionState, source: Source, known: Physical) -> None:
    declared = source.declared
    if source.shares_gain and known.get("gain_sd") and GAIN not in state.biases.places:
        state.biases.admit_gain(state.filter.belief, float(known["gain"]), known["gain_sd"] * known["gain_sd"])
    resume_health(source.health, known, declared.gain)
    state.biases.parked[source.name] = [
        ((offset - (declared.bias or 0.0)) / declared.gain, (sd / declared.gain) ** 2)
        for offset, sd in zip(each(known["offset"]), each(known.get("offset_sd")), strict=False)
    ]


def describe_belief(state: PositionState, dimensions: int) -> Physical:
    belief, size = state.filter.belief, 2 * dimensions
    mean, covariance = belief.mean[:size], [line[:size] for line in belief.covariance[:size]]
    motion = {"origin": state.origin, "process_noise": math.sqrt(state.process_noise.intensity)}
    return {"time": state.filter.time, "mean": mean, "covariance": covariance, **motion}


def resume_belief(state: PositionState, belief: Physical, dimensions: int) -> None:
    state.filter.belief, state.origin = Belief(belief["mean"], belief["covariance"]), belief["origin"]
    state.filter.time, state.tracking = belief["time"], True
    state.process_noise.restart(belief["process_noise"] ** 2, 2 * dimensions)
