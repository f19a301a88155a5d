"""The scenario tables that make many estimates out of one: `[fleet]` and `[hub]`."""

from collections.abc import Mapping
from typing import Annotated, Final

from pydantic import Field

from fusion.runtime.config.fields import Duration, PositiveDuration, Section, TopicName

# The most estimates that one process is meant to serve.
MOST_MEMBERS: Final = 10_000


class FleetPlan(Section):
    """`members` copies of the scenario, each with a seed of its own, that begin `stagger` apart."""

    members: int = Field(ge=1, le=MOST_MEMBERS)
    stagger: Duration = 0.0
    limit: int | None = Field(default=None, ge=1)
    idle: PositiveDuration | None = None


class HubPlan(Section):
    """Each of `daemons` fuses the sensors that it lists, and a hub fuses their records."""

    daemons: Mapping[TopicName, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(min_length=1)
