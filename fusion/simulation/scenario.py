"""A scenario file: what is true, who measures it, and what fusion is told."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Final, Self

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


class Scenario(Section):
    """`estimate` takes the keys of an estimate in a configuration: it is all that fusion is told.

    A kind's subclass adds its own keys and their checks.
    """

    truth_key: ClassVar[str | None] = "signal"  # the key that says what is true

    description: str = ""
    name: TopicName = "value"
    seed: int = Field(default=1, ge=0)
    duration: PositiveDuration
    signal: Signal = Field(default_factory=Signal)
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
        return _subject_class(self.kind())

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if "signal" in self.model_fields_set and self.truth_key != "signal":
            instead = f"give its `{self.truth_key}`" if self.truth_key else "remove it"
            raise KeyedError(f'this is not for an estimate with kind = "{self.kind()}"; {instead}', "signal")
        for name, sensor in self.sensors.items():
            if sensor.phase >= self.duration:
                raise KeyedError("the sensor would start after the end; lower it", "sensors", name, "phase")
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


def _subject_class(kind: str) -> Any:
    return load_part(load_kind(kind), kind, "simulation")


def scenario_of(table: Mapping[str, Any], file: str = "") -> Scenario:
    """Checks a scenario's table against the keys of its kind."""
    estimate = table.get("estimate")
    kind = estimate.get("kind", DEFAULT_KIND) if isinstance(estimate, Mapping) else DEFAULT_KIND
    try:
        model: type[Scenario] = _subject_class(str(kind)).scenario_class
    except InputError as error:
        raise InputError(f"{file}: estimate.kind: {error}".removeprefix(": ")) from None
    scenario = validate(model, table, file)
    scenario.config(file)
    return scenario


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("fusion_simulations")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_scenario(name: str) -> Scenario:
    """A shipped scenario by its name, or a file by its path."""
    path = Path(name) if Path(name).is_file() else shipped().get(name)
    if path is None:
        raise InputError(f"{name!r} is neither a file nor a shipped scenario; {suggestion(name, shipped())}")
    return scenario_of(read_toml(path), str(path))
