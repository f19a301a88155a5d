"""The whole configuration file."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from fusion.engine.spec import Estimate
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.config.fields import Section, TopicName
from fusion.runtime.config.kinds import estimate_of_its_kind
from fusion.runtime.config.mqtt import MqttConfig


class Config(Section):
    """A table under `sources` or `sinks` goes to the adapter that its `type`, or else its name, picks."""

    mqtt: MqttConfig = Field(default_factory=MqttConfig)
    estimates: Mapping[TopicName, Annotated[EstimateConfig, PlainValidator(estimate_of_its_kind)]] = Field(min_length=1)
    sources: Mapping[str, Mapping[str, Any]] = {}
    sinks: Mapping[str, Mapping[str, Any]] = {}

    def to_engine(self) -> dict[str, Estimate]:
        return {name: estimate.to_engine() for name, estimate in self.estimates.items()}
