"""Latitude and longitude (WGS 84) to and from metres east, north and up of an origin."""

import math
from typing import Final

# Of the Earth. At a distance d from the origin, the ground is d²/D below the plane.
_DIAMETER: Final = 12_742_000.0


def is_on_earth(point: list[float]) -> bool:
    return abs(point[0]) <= 90 and abs(point[1]) <= 360 and all(math.isfinite(part) for part in point)


def to_local(point: list[float], origin: list[float], dimensions: int) -> list[float]:
    """In two dimensions, every point is taken to be at the origin's altitude."""
    from pymap3d import geodetic2enu

    altitude = point[2] if dimensions == 3 else origin[2]
    return [float(part) for part in geodetic2enu(point[0], point[1], altitude, *origin)[:dimensions]]


def to_geodetic(place: list[float], origin: list[float]) -> list[float]:
    from pymap3d import enu2geodetic

    up = place[2] if len(place) == 3 else -min(place[0] * place[0] + place[1] * place[1], _DIAMETER**2) / _DIAMETER
    return [float(part) for part in enu2geodetic(place[0], place[1], up, *origin)[: len(place)]]
