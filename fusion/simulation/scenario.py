"""A scenario file: what is true, who measures it, and what fusion is told."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Final, Self

from pydantic import Field, PrivateAttr, model_validator

from fusion.runtime.config import Config
from fusion.runtime.config.fields import KeyedError, PositiveDuration, Section, TopicName
from fusion.runtime.config.loading import read_toml, validate
from fusion.runtime.errors import InputError, suggestion
from fusion.simulation.groups import FleetPlan, HubPlan
from fusion.simulation.sensors import SimulatedSensor
from fusion.simulation.signals import Signal

TOPIC_PREFIX: Final = "sim"
# A run is held in memory, at about 1 kB for each reading.
MOST_READINGS: Final = 5_000_000
_TRUTH_KEYS: Final = {"signal": ("level", "angle"), "path": ("position",), "dwell": ("state",)}


class Scenario(Section):
    """`estimate` takes the keys of an estimate in a configuration: it is all that fusion is told."""

    description: str = ""
    name: TopicName = "value"
    seed: int = Field(default=1, ge=0)
    duration: PositiveDuration
    signal: Signal = Field(default_factory=Signal)
    path: tuple[Signal, ...] = ()
    dwell: PositiveDuration | tuple[PositiveDuration, ...] | None = None
    sensors: Mapping[TopicName, SimulatedSensor] = Field(min_length=1)
    estimate: Mapping[str, Any] = {}
    fleet: FleetPlan | None = None
    hub: HubPlan | None = None
    _file: str = PrivateAttr("")

    def model_post_init(self, context: Any) -> None:
        # Paths in `estimate` start at the scenario's folder.
        self._file = str(Path(context["folder"], "scenario")) if context else ""

    def kind(self) -> str:
        return str(self.estimate.get("kind", "level"))

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        kind, given = self.kind(), self.model_fields_set
        for key, kinds in _TRUTH_KEYS.items():
            if key in given and kind not in kinds:
                raise KeyedError(f'this is for an estimate with kind = "{kinds[0]}", not for a {kind}', key)
        for name, sensor in self.sensors.items():
            if sensor.phase >= self.duration:
                raise KeyedError("the sensor would start after the end; lower it", "sensors", name, "phase")
            if sensor.measures == "gnss" and "origin" not in self.estimate:
                raise KeyedError("a gnss sensor needs `origin = [latitude, longitude]`, where the path is", "estimate")
        if kind == "position" and len(self.path) != self.estimate.get("dimensions", 2):
            raise KeyedError("a position needs one signal for each of its dimensions, as [[path]] tables", "path")
        states = self.estimate.get("states")
        if kind == "state" and isinstance(states, list | tuple):
            if self.dwell is None or (isinstance(self.dwell, tuple) and len(self.dwell) != len(states)):
                raise KeyedError("a state needs the true mean time between changes, or one for each state", "dwell")
            if self.duration / (min(self.dwell) if isinstance(self.dwell, tuple) else self.dwell) > MOST_READINGS:
                raise KeyedError(f"this makes more than {MOST_READINGS:,} changes; lengthen it", "dwell")
        return self

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if sum(self.duration / sensor.period for sensor in self.sensors.values()) > MOST_READINGS:
            raise KeyedError(f"this makes more than {MOST_READINGS:,} readings; shorten it", "duration")
        return self

    def config(self, file: str = "") -> Config:
        declared = self.estimate.get("sensors", {})
        sensors = {
            name: {"topic": f"{TOPIC_PREFIX}/{name}", **sensor.told(), **declared.get(name, {})}
            for name, sensor in self.sensors.items()
        }
        return validate(
            Config,
            {"estimates": {self.name: {**self.estimate, "sensors": {**declared, **sensors}}}},
            file or self._file,
        )


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("fusion_simulations")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_scenario(name: str) -> Scenario:
    """A shipped scenario by its name, or a file by its path."""
    path = Path(name) if Path(name).is_file() else shipped().get(name)
    if path is None:
        raise InputError(f"{name!r} is neither a file nor a shipped scenario; {suggestion(name, shipped())}")
    scenario = validate(Scenario, read_toml(path), str(path))
    scenario.config(str(path))
    return scenario
