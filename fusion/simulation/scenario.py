"""A scenario file: what is true, who measures it, and what fusion is told."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Final, Self

from pydantic import Field, model_validator

from fusion.runtime.config import Config
from fusion.runtime.config.fields import KeyedError, PositiveDuration, Section, TopicName
from fusion.runtime.config.loading import read_toml, validate
from fusion.runtime.errors import InputError, suggestion
from fusion.simulation.sensors import SimulatedSensor
from fusion.simulation.signals import Signal

TOPIC_PREFIX: Final = "sim"
# A run is held in memory, at about 1 kB for each reading.
MOST_READINGS: Final = 5_000_000


class Scenario(Section):
    """`estimate` takes the keys of an estimate in a configuration: it is all that fusion is told."""

    description: str = ""
    name: TopicName = "value"
    seed: int = Field(default=1, ge=0)
    duration: PositiveDuration
    signal: Signal = Field(default_factory=Signal)
    sensors: Mapping[TopicName, SimulatedSensor] = Field(min_length=1)
    estimate: Mapping[str, Any] = {}

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if sum(self.duration / sensor.period for sensor in self.sensors.values()) > MOST_READINGS:
            raise KeyedError(f"this makes more than {MOST_READINGS:,} readings; shorten it", "duration")
        return self

    def config(self, file: str = "") -> Config:
        declared = self.estimate.get("sensors", {})
        sensors = {name: {"topic": f"{TOPIC_PREFIX}/{name}", **declared.get(name, {})} for name in self.sensors}
        return validate(Config, {"estimates": {self.name: {**self.estimate, "sensors": {**declared, **sensors}}}}, file)


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("fusion_simulations")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_scenario(name: str) -> Scenario:
    """A shipped scenario by its name, or a file by its path."""
    path = Path(name) if Path(name).is_file() else shipped().get(name)
    if path is None:
        raise InputError(f"{name!r} is neither a file nor a shipped scenario; {suggestion(name, shipped())}")
    scenario = validate(Scenario, read_toml(path), name)
    scenario.config(name)
    return scenario
