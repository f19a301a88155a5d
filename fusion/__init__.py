"""Streaming sensor fusion that learns which sensors to trust."""

from fusion.engine.fleet import Fleet
from fusion.engine.level import Angle, Level
from fusion.engine.manager import BeliefManager
from fusion.engine.model import FilterPyModel, Model
from fusion.engine.observation import Observation
from fusion.engine.position import Position
from fusion.engine.record import Event, Record, SensorReport, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.engine.state import State
from fusion.models.geometry import Measures
from fusion.models.readout import Readout
from fusion.models.state_evidence import Labels, Normals, Shares, Switch

__all__ = [
    "Angle",
    "BeliefManager",
    "Estimate",
    "Event",
    "FilterPyModel",
    "Fleet",
    "Labels",
    "Level",
    "Measures",
    "Model",
    "Normals",
    "Observation",
    "Position",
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
]
