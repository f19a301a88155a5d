"""The whole configuration file."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from fusion.engine.fleet import fleet_of, is_in_shard
from fusion.engine.spec import Estimate
from fusion.runtime.config.alike import MANY, looked_up, patterns, shared, with_patterns
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import Section, TopicName
from fusion.runtime.config.fleet import Shard
from fusion.runtime.config.kinds import estimate_of_its_kind
from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.config.operation import HealthConfig, LimitsConfig, StateConfig
from fusion.runtime.config.wiring import leaders, linked, refuse_loops, refuse_shared_names

_Estimates: TypeAlias = Mapping[TopicName, Annotated[EstimateConfig, PlainValidator(estimate_of_its_kind)]]


def _as_a_table(estimates: _Estimates, serialize: Callable[[Any], Any]) -> Any:
    return serialize(dict(estimates))


class Config(Section):
    """A table under `sources` or `sinks` goes to the adapter that its `type`, or else its name, picks."""

    mqtt: MqttConfig = Field(default_factory=MqttConfig)
    estimates: Annotated[_Estimates, Field(min_length=1), WrapValidator(shared), WrapSerializer(_as_a_table)]
    shard: Shard | None = None
    sources: Mapping[str, Mapping[str, Any]] = {}
    sinks: Mapping[str, Mapping[str, Any]] = {}
    state: StateConfig = Field(default_factory=StateConfig)
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    health: HealthConfig | None = None
    _written: Any = PrivateAttr(None)  # the estimates' tables, or where they are many their JSON, a tenth of the size
    _leaders: dict[str, str] = PrivateAttr({})
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, table: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        config = handler(table)
        if isinstance(table, Mapping):
            config._written = table["estimates"]
            if len(config.estimates) >= MANY:
                with contextlib.suppress(TypeError):  # a program may give objects
                    config._written = json.dumps(table["estimates"])
            config._folder = (info.context or {}).get("folder", Path())
        return config

    def model_dump(self, **options: Any) -> dict[str, Any]:
        self.estimates.values()  # makes them all, since `serialize_as_any` goes past `_as_a_table`
        return super().model_dump(**options)

    def model_dump_json(self, **options: Any) -> str:
        self.estimates.values()
        return super().model_dump_json(**options)

    def resolve(self, path: Path) -> Path:
        """A path in an adapter's table, which like any other starts at the folder of the configuration file."""
        return self._folder / path.expanduser()

    def declarations(self) -> dict[str, Any]:
        """All that decides the records, and nothing of the broker, as a table that gives this configuration again."""
        estimates = json.loads(self._written) if isinstance(self._written, str) else self._written
        return {"estimates": estimates, **self._other_declarations()}

    def declarations_text(self) -> str:
        """As `json.dumps` writes them."""
        estimates = self._written if isinstance(self._written, str) else json.dumps(self._written, default=str)
        return f'{{"estimates": {estimates}, {json.dumps(self._other_declarations())[1:]}'

    def _other_declarations(self) -> dict[str, Any]:
        return {"limits": {"backlog": self.limits.backlog}, "shard": self.shard, "mqtt": {"prefix": self.mqtt.prefix}}

    def to_engine(self) -> dict[str, Estimate]:
        own = patterns(self.own_estimates())
        made = {key: estimate.to_engine() for key, estimate in {id(each): each for each in own.values()}.items()}
        specs = {name: made[id(estimate)] for name, estimate in own.items()}
        for name, spec in specs.items():
            if spec.fleet is not None:
                part = self.own_part() if self._is_divided(name) else (0, 1)
                shard_as = None if part[1] == 1 else self._leaders.get(name)
                specs[name] = replace(spec, fleet=replace(spec.fleet, shard=part, shard_as=shard_as))
        return specs

    def own_part(self) -> tuple[int, int]:
        """`shard` as the engine counts it, from 0."""
        index, count = self.shard or (0, 1)
        return index % count, count

    def own_estimates(self) -> dict[str, EstimateConfig]:
        """This shard's. Every shard has each fleet that is divided, and a part of its members."""
        every = patterns(self.estimates).items()
        own = {name: e for name, e in every if self.shard is None or self._is_divided(name) or self.owns(name)}
        return with_patterns(self.estimates, own)

    def owns(self, name: str) -> bool:
        """Whether an estimate or a member of a fleet is this shard's."""
        if self.shard is None:
            return True
        entry = name if name in self.estimates else fleet_of(name, self.estimates) or name
        key = name[len(entry) :] if self._is_divided(entry) else ""
        return is_in_shard(self._leaders.get(entry, entry) + key, self.own_part())

    def _is_divided(self, entry: str) -> bool:
        leader = patterns(self.estimates).get(self._leaders.get(entry, entry))
        return leader is not None and bool(leader.placeholders())

    def estimate_of(self, name: str) -> EstimateConfig:
        """The entry that declares an estimate, or the fleet of which it is a member."""
        return self.find_estimate(name) or self.estimates[name]

    def find_estimate(self, name: str) -> EstimateConfig | None:
        entry = name if name in self.estimates else fleet_of(name, self.estimates)
        return None if entry is None else looked_up(self.estimates, entry)

    def lateness_of(self, name: str) -> float:
        alike = patterns(self.estimates)
        return alike[name if name in alike else fleet_of(name, alike) or name].lateness

    def topic_of(self, estimate: str) -> str:
        return f"{self.mqtt.prefix}/estimates/{estimate}"

    def status_topic(self) -> str:
        return f"{self.mqtt.prefix}/status" + ("" if self.shard is None else f"/{self.shard[0]}")

    @model_validator(mode="after")
    def _is_well_wired(self) -> Self:
        alike = linked(patterns(self.estimates))
        self.__dict__["estimates"] = with_patterns(self.estimates, alike)  # the model is frozen
        self._leaders = leaders(alike)
        refuse_shared_names(alike)
        refuse_loops(self.estimates, self.mqtt.prefix)
        return self
