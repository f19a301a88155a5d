"""An attitude, beside the gyro alone, the accelerometer and compass alone, and Mahony's filter."""

from collections.abc import Mapping
from typing import Any, Final, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from fusion.engine.record import Record
from fusion.kinds.attitude import rotation
from fusion.kinds.attitude.config import Axes
from fusion.kinds.attitude.inertial import ACCELEROMETER, COMPASS, GRAVITY, GYRO, QUANTITIES, Inertial
from fusion.runtime.config.fields import Duration, PositiveSize, Section, TopicName
from fusion.simulation.scenario import Scenario
from fusion.simulation.sensors import SimulatedSensor
from fusion.simulation.signals import Array, Signal
from fusion.simulation.subject import Subject, held

# East, north and up in µT, as in central Europe.
EARTH_FIELD: Final = (0.0, 20.0, -44.0)
# The 95% point of χ² with three degrees of freedom.
_CHI_SQUARED_95: Final = 7.815
# Mahony's proportional gains to choose from, per second. The integral gain damps the loop critically.
_GAINS: Final = (0.1, 0.3, 1.0)

Triple = tuple[float, float, float]


class InertialSensor(SimulatedSensor):
    """`offset` is a bias for each axis, and `limit` the most that an axis can read."""

    measures: Literal["angular-velocity", "acceleration", "magnetic-field"]
    axes: Axes = ("x", "y", "z")
    offset: Triple = (0.0, 0.0, 0.0)
    limit: PositiveSize | None = None

    def told(self) -> dict[str, Any]:
        return super().told() | {"axes": self.axes}

    def mounting(self) -> Array:
        return np.array(Inertial(self.measures, self.axes).mounting())


class Motion(Section):
    """The angles are in degrees, and the accelerations in m/s²."""

    roll: Signal = Field(default_factory=Signal)
    pitch: Signal = Field(default_factory=Signal)
    heading: Signal = Field(default_factory=Signal)
    east: Signal = Field(default_factory=Signal)
    north: Signal = Field(default_factory=Signal)
    up: Signal = Field(default_factory=Signal)


class Disturbance(Section):
    """A `field` in µT that adds to the Earth's."""

    start: Duration
    end: Duration
    field: Triple


class AttitudeScenario(Scenario):
    truth_key = "motion"

    motion: Motion = Field(default_factory=Motion)
    disturbances: tuple[Disturbance, ...] = ()
    sensors: Mapping[TopicName, InertialSensor] = Field(min_length=1)


def _rotations(angles: Array) -> Any:
    roll, pitch, heading = np.nan_to_num(angles).T
    return Rotation.from_euler("ZYX", np.c_[90 - heading, -pitch, roll], degrees=True)


class Simulated(Subject):
    """The truth and the answers are roll, pitch and heading."""

    measure = "RMS degrees"
    scenario_class = AttitudeScenario
    scenario: AttitudeScenario

    def __init__(self, scenario: AttitudeScenario) -> None:
        super().__init__(scenario)
        self.vectors: dict[str, Array] = {}  # in the world's frame

    def truth(self, times: Array, rng: np.random.Generator) -> Array:
        motion = self.scenario.motion
        signals = np.array([getattr(motion, name).sample(times, rng) for name in Motion.model_fields]).T
        field = np.tile(EARTH_FIELD, (len(times), 1))
        for disturbance in self.scenario.disturbances:
            field[(disturbance.start <= times) & (times < disturbance.end)] += disturbance.field
        declination = Rotation.from_euler("z", -self.scenario.estimate.get("declination", 0.0), degrees=True)
        self.vectors = {ACCELEROMETER: signals[:, 3:] + (0, 0, GRAVITY), COMPASS: declination.apply(field)}
        return signals[:, :3]

    def read(self, sensor: str, times: Array, truth: Array, ticks: Any, rng: np.random.Generator) -> Array:
        declared, attitudes = self.scenario.sensors[sensor], _rotations(truth[ticks])
        if declared.measures == GYRO:
            before = attitudes[np.maximum(np.arange(len(ticks)) - 1, 0)]
            exact = (before.inv() * attitudes).as_rotvec() / declared.period
        else:
            exact = attitudes.apply(self.vectors[declared.measures][ticks], inverse=True)
        exact = exact @ declared.mounting() / self.estimate.units(sensor).scale + declared.offset
        read = declared.read(times[ticks], exact, rng)
        return read if declared.limit is None else np.clip(read, -declared.limit, declared.limit)

    def answer(self, record: Record) -> Any:
        return None if record.value is None else (record.roll, record.pitch, record.heading)

    def miss(self, answers: Array, truth: Array) -> Array:
        """The rotation from the truth, about east, north and up."""
        turns: Array = (_rotations(answers) * _rotations(truth).inv()).as_rotvec(degrees=True)
        return np.where(np.isnan(answers), np.nan, turns)

    def covers(self, answers: Array, uncertainties: Array, truth: Array) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sum(np.square(self.miss(answers, truth) / uncertainties), axis=1) <= _CHI_SQUARED_95

    def baselines(self, times: Array, truth: Array, readings: dict[str, Array], first_scored: int) -> dict[str, Array]:
        """Each takes the mean of the sensors of a sort. The filters are told the start, and Mahony's its best gain."""
        rates, forces, fields = (self._mean(quantity, readings, len(times)) for quantity in QUANTITIES)
        x, y, z, w = _rotations(truth[:1]).as_quat()[0].tolist()
        tracks = [_mahony((w, x, y, z), times, rates, forces, fields, gain) for gain in (0.0, *_GAINS)]
        best = min(tracks[1:], key=lambda track: self.error(track[first_scored:], truth[first_scored:]))
        answers = {"gyro alone": tracks[0], "best Mahony": best}
        if fields.any():
            answers["no gyro"] = _without_gyro(forces, fields)
        return answers

    def _mean(self, quantity: str, readings: dict[str, Array], count: int) -> Array:
        """In the body's frame, and 0 before there is any."""
        total, heard = np.zeros((count, 3)), np.zeros((count, 3))
        for name, sensor in self.scenario.sensors.items():
            if sensor.measures == quantity:
                latest = held(readings[name]) @ sensor.mounting().T * self.estimate.units(name).scale
                total, heard = total + np.nan_to_num(latest), heard + ~np.isnan(latest)
        return total / np.maximum(heard, 1)


def _without_gyro(forces: Array, fields: Array) -> Array:
    east = np.cross(fields, forces)
    north = np.cross(forces, east) / np.maximum(np.linalg.norm(forces, axis=1, keepdims=True), 1e-9)
    roll, pitch = np.arctan2(forces[:, 1], forces[:, 2]), np.arctan2(forces[:, 0], np.hypot(*forces[:, 1:].T))
    angles: Array = np.degrees(np.c_[roll, pitch, np.arctan2(east[:, 0], north[:, 0])])
    return angles


def _mahony(start: rotation.Quaternion, times: Array, rates: Array, forces: Array, fields: Array, gain: float) -> Array:
    """Mahony, Hamel and Pflimlin, IEEE Transactions on Automatic Control 53(5), 2008."""
    attitude, bias, track = start, rotation.ZERO, []
    vectors = ([(x, y, z) for x, y, z in rows.tolist()] for rows in (rates, forces, fields))
    for gap, rate, force, field in zip(np.diff(times, prepend=times[0]).tolist(), *vectors, strict=True):
        attitude = rotation.product(attitude, rotation.quaternion(rotation.scaled(rotation.minus(rate, bias), gap)))
        frame = rotation.matrix_of(attitude)
        up, north = (rotation.applied(frame, rotation.direction(vector)) for vector in (force, field))
        error = rotation.plus(
            (up[1], -up[0], 0.0), rotation.cross(north, (0.0, rotation.horizontal(north), north[2])), 1.0
        )
        attitude = rotation.product(rotation.quaternion(rotation.scaled(error, gain * gap)), attitude)
        bias = rotation.plus(bias, rotation.applied(rotation.transposed(frame), error), -gain * gain / 4 * gap)
        track.append(rotation.angles(attitude))
    return np.array(track)
