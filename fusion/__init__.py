"""Streaming sensor fusion that learns which sensors to trust."""

from fusion.engine.fleet import Fleet
from fusion.engine.level import Angle, Level
from fusion.engine.manager import BeliefManager
from fusion.engine.model import FilterPyModel, Model
from fusion.engine.observation import Observation
from fusion.engine.position import Position
from fusion.engine.record import Event, Record, SensorReport, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.models.geometry import Measures
from fusion.models.readout import Readout

__all__ = [
    "Angle",
    "BeliefManager",
    "Estimate",
    "Event",
    "FilterPyModel",
    "Fleet",
    "Level",
    "Measures",
    "Model",
    "Observation",
    "Position",
    "Readout",
    "Record",
    "Sensor",
    "SensorReport",
    "SensorStatus",
    "Skipped",
    "Status",
]
