"""Streaming sensor fusion that learns which sensors to trust."""

from fusion.engine.fleet import Fleet
from fusion.engine.level import Level
from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.position import Position
from fusion.engine.record import Event, Record, SensorReport, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.models.geometry import Measures

__all__ = [
    "BeliefManager",
    "Estimate",
    "Event",
    "Fleet",
    "Level",
    "Measures",
    "Observation",
    "Position",
    "Record",
    "Sensor",
    "SensorReport",
    "SensorStatus",
    "Skipped",
    "Status",
]
