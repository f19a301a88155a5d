"""Decides what becomes of the unit that a payload or a log states."""

import logging
from typing import Final

from fusion.runtime.config import Config
from fusion.runtime.config.alike import patterns
from fusion.runtime.config.estimate import SensorConfig
from fusion.runtime.errors import InputError
from fusion.runtime.tally import Tally
from fusion.runtime.units import Conversion, conversion, same_unit

# Ten sensors for each member of the largest fleet.
MOST_KEPT: Final = 100_000
# Kinds whose sensors all measure the estimate itself, and so must share a unit even where it has none.
_OF_ONE_QUANTITY: Final = ("level", "total")
_LONGEST_UNIT: Final = 40


class StatedUnits:
    """`usual` has the unit that a sensor was first heard in, or an estimate, where that matters later."""

    def __init__(self, config: Config, tally: Tally) -> None:
        self.usual: dict[str, str] = {}
        self._estimates, self._tally = patterns(config.estimates), tally
        self._warned: set[tuple[str, str]] = set()  # one member stands for its fleet

    def conversion(self, estimate: str, name: str, sensor: SensorConfig, stated: str, wanted: str | None) -> Conversion:
        """Raises `InputError` for a reading that cannot be brought to the unit of the others."""
        if getattr(sensor, "measures", None) == "gnss":
            if not all(same_unit(unit, "°") or same_unit(unit, "m") for unit in stated.split(", ")):
                raise InputError(f"a GNSS position is in degrees and metres, not {stated}")
            return conversion(sensor.unit, wanted)
        if sensor.unit is not None:
            # A declared unit corrects a source that never states it. One that has stated it has since been switched.
            key = f"{estimate}#{name}"
            if same_unit(stated, sensor.unit):
                self._keep(key, stated)
            is_correction = key not in self.usual or not same_unit(self.usual[key], sensor.unit)
            if is_correction:
                self._warn_once(estimate, name, stated, sensor.unit)
            return conversion(sensor.unit if is_correction else stated, wanted or sensor.unit)
        if wanted is None:
            self._require_usual(estimate, name, stated)
        return conversion(stated, wanted)

    def _warn_once(self, estimate: str, name: str, stated: str, declared: str) -> None:
        key = (estimate if estimate in self._estimates else estimate.partition("/")[0], name)
        if key not in self._warned and not self._tally.quiet:
            self._warned.add(key)
            clash = f"its source states {stated[:_LONGEST_UNIT]}, but its `unit` of {declared} overrides that"
            self._tally.say(logging.WARNING, "unit", f"{estimate}.{name}: {clash}; remove it if the source is right")

    def _require_usual(self, estimate: str, name: str, stated: str) -> None:
        config = self._estimates.get(estimate) or self._estimates[estimate.partition("/")[0]]
        is_shared = config.kind in _OF_ONE_QUANTITY and name in config.sensors
        key = estimate if is_shared else f"{estimate}#{name}"
        if key not in self.usual:
            self._keep(key, stated)
        elif not same_unit(stated, self.usual[key]):
            owner = "estimate" if is_shared else "sensor"
            raise InputError(f"it is in {stated}, and earlier readings in {self.usual[key]}; set the {owner}'s `unit`")

    def _keep(self, key: str, unit: str) -> None:
        if len(self.usual) >= MOST_KEPT and key not in self.usual:
            del self.usual[next(iter(self.usual))]
        self.usual[key] = unit
