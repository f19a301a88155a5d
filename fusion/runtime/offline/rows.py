"""A record as a row of a table. Every kind of table has these columns, in a file or in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final, TypeAlias

from fusion.engine.fields import Role, inferred
from fusion.engine.observation import Observation
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.engine.timeline import cell_of
from fusion.runtime.config import Config

COLUMNS: Final = ("time", "estimate", "value", "sd", "status")
# Where a column holds one type only, a state's `value` goes here if other rows have numbers.
LABEL: Final = "label"
STATUS_TEXTS: Final = {status: status.value for status in (*Status, *SensorStatus)}
_WITHOUT_READING: Final = (SensorStatus.STALE, SensorStatus.INVALID, SensorStatus.PAUSED)

Cells: TypeAlias = dict[str, Any]
# A record, and the cells of its sensors if they are wanted.
Row: TypeAlias = tuple[Record, Cells | None]


def further_cells(record: Record, sensors: Cells | None) -> Cells:
    """Those beyond `COLUMNS`: each field of the kind that has a value, and then the sensors'."""
    if not record.details and not isinstance(record.value, tuple):
        return sensors or {}
    document = {"value": record.value, "sd": record.sd, **record.details}
    cells: Cells = {}
    for field in record.fields or inferred(document):
        # As `Field.read`, which is not compiled.
        part: Any = document
        try:
            for step in field.path:
                part = part[step]
        except (LookupError, TypeError):
            continue
        if part is not None and field.name not in COLUMNS:
            cells[field.name] = part
    return cells | sensors if sensors else cells


class _SensorColumns:
    def __init__(self, name: str, declared: Sensor, turn: float) -> None:
        self.calibrated, self.trust, self.status = f"{name}_calibrated", f"{name}_trust", f"{name}_status"
        self.latest: Observation | None = None
        self._gain = declared.gain or 1.0
        self._is_bias_declared = declared.bias is not None
        self._reads_the_value = declared.measures is None
        self._turn = turn

    def calibrate(self, reading: float, report: SensorReport, value: object) -> float:
        """reading = gain · truth + bias, except that a level's learned bias is the error at its present `value`."""
        bias, gain = report.bias or 0.0, report.gain or self._gain
        if report.bias is None or not self._reads_the_value:
            return (reading - bias) / gain
        corrected = (reading - bias) / self._gain if self._is_bias_declared else reading / self._gain - bias
        if self._turn:
            return corrected % self._turn
        if gain != self._gain and isinstance(value, float):
            return value + (corrected - value) * self._gain / gain
        return corrected


class _EstimateColumns:
    def __init__(self, spec: Estimate) -> None:
        turn = next((f.turn for f in spec.fields() if f.name == "value" and f.role is Role.ANGLE), 0.0)
        self.window = spec.window
        self.sensors = {name: _SensorColumns(name, sensor, float(turn)) for name, sensor in spec.sensors.items()}


class SensorCells:
    """Gives each record's sensors their cells. Records and `readings` both come in order of time.

    A row has the readings of its own instant. If it `holds`, as on a grid, it has the last of each sensor that is live.
    """

    def __init__(self, readings: Iterable[Observation], config: Config, holds: bool) -> None:
        self._readings: Iterator[Observation] = iter(readings)
        self._ahead: Observation | None = None
        self._config, self._holds = config, holds
        self._specs: Mapping[int, Estimate] = {id(entry): entry.to_engine() for entry in config.estimates.values()}
        self._estimates: dict[str, _EstimateColumns | None] = {}

    def _columns(self, estimate: str) -> _EstimateColumns | None:
        columns = self._estimates.get(estimate)
        if columns is None and estimate not in self._estimates:
            entry = self._config.find_estimate(estimate)
            columns = self._estimates[estimate] = None if entry is None else _EstimateColumns(self._specs[id(entry)])
        return columns

    def _read_until(self, time: float) -> None:
        reading = self._ahead or next(self._readings, None)
        while reading is not None and reading.time <= time:
            columns = self._columns(reading.estimate or "")
            if columns is not None and (sensor := columns.sensors.get(reading.sensor)) is not None:
                sensor.latest = reading
            reading = next(self._readings, None)
        self._ahead = reading

    def of(self, record: Record) -> Cells:
        self._read_until(record.time)
        columns = self._columns(record.estimate)
        window = 0.0 if columns is None else columns.window
        cells: Cells = {}
        for name, report in record.sensors.items():
            # A journal may have records from before a sensor was removed.
            sensor = (columns and columns.sensors.get(name)) or _SensorColumns(name, Sensor(), 0.0)
            latest, calibrated = sensor.latest, None
            if latest is not None and isinstance(reading := latest.value, float):
                is_current = self._holds or cell_of(latest.time, window) == cell_of(record.time, window)
                if is_current and report.status not in _WITHOUT_READING:
                    calibrated = sensor.calibrate(reading, report, record.value)
            cells[sensor.calibrated] = calibrated
            cells[sensor.trust] = report.trust
            cells[sensor.status] = STATUS_TEXTS[report.status]
        return cells


class Table:
    """Gathers rows as columns, in which `None` is an empty cell."""

    def __init__(self) -> None:
        self.length = 0
        self._times: list[float] = []
        self._estimates: list[str] = []
        self._values: list[object] = []
        self._sds: list[object] = []
        self._statuses: list[str] = []
        self._further: dict[str, list[Any]] = {}

    def write(self, record: Record, sensors: Cells | None = None) -> None:
        self._times.append(record.time)
        self._estimates.append(record.estimate)
        self._values.append(None if isinstance(record.value, tuple) else record.value)
        self._sds.append(None if isinstance(record.sd, tuple) else record.sd)
        self._statuses.append(STATUS_TEXTS[record.status])
        for name, cell in further_cells(record, sensors).items():
            column = self._further.get(name)
            if column is None:
                column = self._further[name] = []
            if len(column) < self.length:
                column.extend([None] * (self.length - len(column)))
            column.append(cell)
        self.length += 1

    def columns(self) -> dict[str, list[Any]]:
        for column in self._further.values():
            column.extend([None] * (self.length - len(column)))
        first: list[list[Any]] = [self._times, self._estimates, self._values, self._sds, self._statuses]
        return dict(zip(COLUMNS, first, strict=True)) | self._further


def with_labels_apart(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    values = columns["value"]
    numbers = [None if isinstance(value, str) else value for value in values]
    return columns | {"value": numbers, LABEL: [value if isinstance(value, str) else None for value in values]}
