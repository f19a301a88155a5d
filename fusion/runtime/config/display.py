"""How the page draws a sensor's readings."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Display:
    """`direct` readings are of the value itself, and are drawn beneath it.

    Others share a chart with the sensors that have the same `measures`, in `unit`, after multiplying by `scale`.
    `word` gives what a reading says, for a sensor that is drawn as words; it may raise `ValueError`.
    """

    direct: bool = True
    measures: str | None = None
    unit: str | None = None
    scale: float = 1.0
    geodetic: bool = False  # a reading is a latitude and a longitude
    anchor: tuple[float, ...] | None = None  # where the sensor stands on the map
    word: Callable[[str | float], str] | None = None
