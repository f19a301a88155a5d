"""No record leaves the engine with a number that is not finite."""

import math
from collections.abc import Mapping
from typing import Any

from fusion.engine.record import Record, SensorReport


def _is_finite(value: Any) -> bool:
    if isinstance(value, float):
        return abs(value) < math.inf  # compiled, `math.isfinite` is a call into Python
    if value is None or isinstance(value, str):
        return True
    if isinstance(value, (tuple, list)):
        return all(_is_finite(item) for item in value)
    return not isinstance(value, Mapping) or all(_is_finite(item) for item in value.values())


def require_finite(record: Record) -> Record:
    if not (_is_finite(record.value) and _is_finite(record.sd) and (not record.details or _is_finite(record.details))):
        raise FloatingPointError("its belief held a number that is not finite")
    return record


def require_finite_report(name: str, report: SensorReport) -> SensorReport:
    if not abs(report.trust + (report.noise or 0.0) + (report.bias or 0.0) + (report.gain or 0.0)) < math.inf:
        raise FloatingPointError(f"what it had learned of {name} held a number that is not finite")
    return report
