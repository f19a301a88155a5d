"""Streaming sensor fusion that learns which sensors to trust."""

from fusion import _signals  # noqa: F401

# isort: split
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fusion.engine.fleet import Fleet
from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record, SensorReport, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.kinds.level.kind import Angle, Level
from fusion.kinds.level.rate.declared import Rate
from fusion.kinds.level.source import Covariate

if TYPE_CHECKING:
    from fusion.frames.fusing import fuse
    from fusion.kinds.attitude.inertial import Inertial
    from fusion.kinds.attitude.kind import Attitude
    from fusion.kinds.model.kind import FilterPyModel, Model
    from fusion.kinds.model.readout import Readout
    from fusion.kinds.position.geometry import Measures
    from fusion.kinds.position.kind import Position
    from fusion.kinds.state.evidence import Door, Labels, Normals, Shares, Switch
    from fusion.kinds.state.kind import State
    from fusion.kinds.total.kind import Total, Wraps

# The engine names no kind, so the default is chosen here, where the package is put together.
Estimate.default_kind = Level()

__all__ = [
    "Angle",
    "Attitude",
    "BeliefManager",
    "Covariate",
    "Door",
    "Estimate",
    "Event",
    "FilterPyModel",
    "Fleet",
    "Inertial",
    "Labels",
    "Level",
    "Measures",
    "Model",
    "Normals",
    "Observation",
    "Position",
    "Rate",
    "Readout",
    "Record",
    "Sensor",
    "SensorReport",
    "SensorStatus",
    "Shares",
    "Skipped",
    "State",
    "Status",
    "Switch",
    "Total",
    "Wraps",
    "fuse",
]

# A program pays in time and memory only for those of these that it uses.
_LOADED_ON_USE = {
    "fusion.frames.fusing": ("fuse",),
    "fusion.kinds.attitude.inertial": ("Inertial",),
    "fusion.kinds.attitude.kind": ("Attitude",),
    "fusion.kinds.model.kind": ("FilterPyModel", "Model"),
    "fusion.kinds.model.readout": ("Readout",),
    "fusion.kinds.position.geometry": ("Measures",),
    "fusion.kinds.position.kind": ("Position",),
    "fusion.kinds.state.evidence": ("Door", "Labels", "Normals", "Shares", "Switch"),
    "fusion.kinds.state.kind": ("State",),
    "fusion.kinds.total.kind": ("Total", "Wraps"),
}


def __getattr__(name: str) -> Any:
    for module, names in _LOADED_ON_USE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'fusion' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
