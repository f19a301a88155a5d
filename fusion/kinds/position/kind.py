"""A position: a moving point in two or three dimensions, seen by any mix of sensors."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fusion.engine.builtin import convert, tupled
from fusion.engine.estimator import Estimator
from fusion.engine.fields import Fields, place
from fusion.engine.spec import Estimate, require_positive
from fusion.filtering.geodesy import is_on_earth
from fusion.kinds.position.estimator import PositionEstimator
from fusion.kinds.position.geometry import FROM_AN_ANCHOR, OF_SPEED, Bounds, Measures, PointView


def _is_span(ends: Any) -> bool:
    return isinstance(ends, tuple | list) and len(ends) == 2 and ends[0] < ends[1]


@dataclass(frozen=True, slots=True, kw_only=True)
class Position:
    """`process_noise` makes the velocity a random walk with this standard deviation per √second.

    `origin` is the latitude, longitude and altitude of (0, 0, 0). `bounds` has the lowest and highest of each axis.
    """

    name: ClassVar[str] = "position"
    dimensions: int = 2
    process_noise: float | None = None
    origin: tuple[float, ...] | None = None
    bounds: Bounds | None = None

    def __post_init__(self) -> None:
        convert(self, tupled, "dimensions", "process_noise", "origin", "bounds")
        if self.dimensions not in (2, 3):
            raise ValueError(f"dimensions must be 2 or 3, not {self.dimensions}")
        require_positive(self, "process_noise", or_zero=True)
        if self.origin is not None and not (len(self.origin) in (2, 3) and is_on_earth(list(self.origin))):
            raise ValueError(f"origin is [latitude, longitude] and perhaps an altitude, not {list(self.origin)}")
        if self.bounds is not None and not (len(self.bounds) == self.dimensions and all(map(_is_span, self.bounds))):
            raise ValueError(f"bounds needs a [lowest, highest] for each of the {self.dimensions} axes")

    def fields(self, spec: Estimate) -> Fields:
        has_gnss = any(sensor.measures and sensor.measures.quantity == "gnss" for sensor in spec.sensors.values())
        return place(self.dimensions, spec.unit, on_earth=has_gnss or self.origin is not None)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        if not spec.learn and self.process_noise is None:
            raise ValueError("with `learn` off, a position needs `process_noise`")
        views = {}
        for sensor, declared in spec.sensors.items():
            measures = declared.measures or Measures()
            if not isinstance(measures, Measures):
                raise ValueError(f"{sensor}: `measures` must be a `Measures`, not {measures!r}")
            if self.dimensions == 3 and measures.anchor is not None and len(measures.anchor) == 2:
                raise ValueError(f"{sensor}: in three dimensions an anchor is [x, y, z]")
            if measures.quantity not in FROM_AN_ANCHOR and not (declared.bias is None and declared.gain is None):
                raise ValueError(f"{sensor}: `bias` and `gain` suit one number, not a {measures.quantity}")
            views[sensor] = PointView(measures, self.dimensions)
        quantities = {view.quantity for view in views.values()}
        if quantities <= set(OF_SPEED):
            raise ValueError("speeds alone cannot fix a position; add a position, range, bearing or gnss sensor")
        if "gnss" in quantities and self.origin is None and (self.bounds or quantities - {"gnss", "velocity"}):
            raise ValueError("to mix gnss with local coordinates, add `origin = [latitude, longitude, altitude]`")
        if ("gnss" in quantities or self.origin is not None) and spec.unit not in (None, "m"):
            raise ValueError(f"with latitude and longitude, lengths are in metres; remove `unit = {spec.unit!r}`")
        return PositionEstimator(name, spec, views, self.process_noise, self.origin, self.bounds)
