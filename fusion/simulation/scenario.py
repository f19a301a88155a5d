"""A scenario file: what is true, who measures it, and what fusion is told."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Final, Self

from pydantic import Field, PrivateAttr, model_validator

from fusion.runtime.config import Config
from fusion.runtime.config.estimate import DEFAULT_KIND
from fusion.runtime.config.fields import KeyedError, PositiveDuration, Section, TopicName
from fusion.runtime.config.kinds import load_kind, load_part
from fusion.runtime.config.loading import read_toml, validate
from fusion.runtime.errors import InputError, suggestion
from fusion.simulation.groups import FleetPlan, HubPlan
from fusion.simulation.sensors import SimulatedSensor
from fusion.simulation.signals import Signal

TOPIC_PREFIX: Final = "sim"
# A run is held in memory, at about 1 kB for each reading.
MOST_READINGS: Final = 5_000_000
_TRUTH_KEYS: Final = ("signal", "path", "dwell")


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
        return str(self.estimate.get("kind", DEFAULT_KIND))

    def subject_class(self) -> Any:
        """The kind's `Subject`."""
        try:
            return load_part(load_kind(self.kind()), self.kind(), "simulation")
        except InputError as error:
            raise KeyedError(str(error), "estimate", "kind") from None

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        subject = self.subject_class()
        for key in _TRUTH_KEYS:
            if key in self.model_fields_set and key != subject.truth_key:
                instead = f"give its `{subject.truth_key}`" if subject.truth_key else "remove it"
                raise KeyedError(f'this is not for an estimate with kind = "{self.kind()}"; {instead}', key)
        for name, sensor in self.sensors.items():
            if sensor.phase >= self.duration:
                raise KeyedError("the sensor would start after the end; lower it", "sensors", name, "phase")
        subject.check(self)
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
        return self.validated({**self.estimate, "sensors": {**declared, **sensors}}, file)

    def validated(self, estimate: Mapping[str, Any], file: str = "") -> Config:
        """A configuration of one estimate, with the scenario's name and folder."""
        return validate(Config, {"estimates": {self.name: estimate}}, file or self._file)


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
