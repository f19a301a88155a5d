"""What a level keeps, and how each older form of it is brought up to date."""

from dataclasses import dataclass, field
from typing import Any, Final

from fusion.engine.plain import Codec, objects_with
from fusion.engine.record import SensorStatus
from fusion.engine.stored import Method
from fusion.kinds.level.bank import Bank, Extent, Filter
from fusion.kinds.level.baseline import Baseline, Moments
from fusion.kinds.level.calibration import Calibration
from fusion.kinds.level.comparison import Comparison
from fusion.kinds.level.diagnosis import Discord, Excuses
from fusion.kinds.level.flatline import Flatline
from fusion.kinds.level.group import Belief, GroupState, Review
from fusion.kinds.level.health import Health
from fusion.kinds.level.lag import Block, Fit, Lag
from fusion.kinds.level.miss import Miss
from fusion.kinds.level.noise import Noise
from fusion.kinds.level.offset import Dissent, Offset
from fusion.kinds.level.regression import Line
from fusion.kinds.level.roughness import Roughness
from fusion.kinds.level.source import Frame, Latest, Standing, Track


@dataclass(slots=True)
class LevelState:
    tracks: dict[str, Track] = field(default_factory=dict)
    sensors: GroupState = field(default_factory=GroupState)
    references: GroupState = field(default_factory=GroupState)
    calibration: Calibration = field(default_factory=Calibration)
    covariates: dict[str, float] = field(default_factory=dict)  # the last reading of each


_OF_A_GROUP: Final = [GroupState, Belief, Bank, Filter, Extent, Discord, Excuses, Review]
_OF_A_SENSOR: Final = [Track, Latest, Standing, Noise, Roughness, Offset, Dissent, Frame, Flatline, Lag, Block, Fit]
_OF_A_VERDICT: Final = [Health, Baseline, Moments, SensorStatus, Calibration, Comparison, Line, Miss]
_STATE: Final = ["tracks", "sensors", "references", "calibration", "covariates"]
# Version 4 kept a lag's covariances as a matrix of four by four, row by row. These are the places of those in `Fit`.
_MOMENTS: Final = [0, 1, 2, 3, 5, 6, 10, 13, 14, 15]


def _with_lags(data: Any) -> Any:
    for state in objects_with(data, *_STATE):
        state["lags"] = {"@map": []}
    return data


def _with_reviews(data: Any) -> Any:
    """Each lag moves into its sensor's track. A blank review is made again at the next reading."""
    encode = Codec([Excuses, Review, Lag, Block, Fit]).encode
    for state in objects_with(data, *_STATE, "lags"):
        lags = dict(state.pop("lags")["@map"])
        for name, track in state["tracks"]["@map"]:
            track["lag"] = lag = encode(Lag())
            if old := lags.get(name):
                lag.update({key: old[key] for key in lag if key in old})
                lag.update(zip(["last", "before"], old["recent"][::-1], strict=False))
                if old["means"]:
                    terms = [*old["means"], *[old["moments"][place] for place in _MOMENTS]]
                    lag["fit"] = dict(zip(lag["fit"], terms, strict=True))
        for group in (state["sensors"], state["references"]):
            group.update(excuses=encode(Excuses()), review=encode(Review()))
    return data


METHOD: Final = Method(5, (LevelState, *_OF_A_GROUP, *_OF_A_SENSOR, *_OF_A_VERDICT), {3: _with_lags, 4: _with_reviews})
