"""What goes into the engine."""

from dataclasses import dataclass
from typing import Final, TypeAlias

Value: TypeAlias = float | tuple[float, ...] | str | None

# 9999-12-31, the last day that RFC 3339 can write, and 0001-01-02, its first whole day in any zone.
LATEST_TIME: Final = 253_402_214_400.0
EARLIEST_TIME: Final = -62_135_510_400.0
# Far above any physical quantity, and small enough that a product of variances cannot overflow.
LARGEST_VALUE: Final = 1e50


@dataclass(frozen=True, slots=True)
class Provenance:
    """What a reading that is itself an estimate's record says beside its value. `via` names all that fed into it."""

    kind: str | None = None
    unit: str | None = None
    status: str = "ok"
    lifetime: float | None = None  # the seconds from its time until it expires
    via: tuple[str, ...] = ()
    velocity: tuple[float, ...] | None = None
    geodetic: bool = False


@dataclass(frozen=True, slots=True)
class Observation:
    """One reading of one sensor.

    `value` is in the estimate's unit; `None` says that the sensor spoke but had no value. `time` is in Unix
    seconds. `sd` or `covariance` is this reading's own noise. `trust`, from 0 to 1, is how seriously to take it.
    With no `estimate`, it goes to every estimate that has a sensor of this name. `offline`, with no value, says
    that the sensor is known to have gone, so its timeout need not be waited out.
    """

    sensor: str
    value: Value
    time: float
    sd: float | None = None
    trust: float = 1.0
    estimate: str | None = None
    covariance: tuple[tuple[float, ...], ...] | None = None
    provenance: Provenance | None = None
    offline: bool = False

    def __post_init__(self) -> None:
        if not EARLIEST_TIME <= self.time <= LATEST_TIME:
            raise ValueError(f"time must be Unix seconds within the years 1 to 9999, not {self.time}")
        if not 0 <= self.trust <= 1:
            raise ValueError(f"trust must be from 0 to 1, not {self.trust}")
        if self.sd is not None and not 0 <= self.sd <= LARGEST_VALUE:
            raise ValueError(f"sd must be a finite number, 0 or more, not {self.sd}")
