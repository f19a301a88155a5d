"""A user's own dynamics and measurements, as Python functions or as a FilterPy filter."""

import copy
from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from fusion.filtering.belief import Belief, Matrix, Row, factor
from fusion.filtering.innovation import View
from fusion.filtering.motion import Inputs, Motion
from fusion.kinds.model.readout import ModelError, Readout

Array = NDArray[np.float64]
Linearised = tuple[list[Row], Matrix | None]

# A central difference is best with a step near the cube root of the machine's precision.
_NUDGE: Final = 1e-5
# A filter that moves in fixed steps is not run through a longer silence than this, about 0.2 s of work.
MOST_STEPS: Final = 10_000


def call(what: str, function: Callable[..., Any], shape: tuple[int, ...] | None, *arguments: Any) -> Array:
    """A user's function on copies of its arguments. With no `shape`, it may give a vector of any length."""
    try:
        with np.errstate(all="ignore"):
            result = function(*[copy.copy(argument) for argument in arguments])
    except Exception as error:  # the user's code may raise anything
        raise ModelError(f"{what} raised {type(error).__name__}: {error}") from error
    return array(what, result, shape)


def array(what: str, values: Any, shape: tuple[int, ...] | None) -> Array:
    try:
        result = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must give numbers, not {values!r}") from None
    if shape is not None and result.squeeze().shape != tuple(length for length in shape if length != 1):
        wanted, found = ("×".join(map(str, lengths)) or "1" for lengths in (shape, result.shape))
        raise ModelError(f"{what} must give {wanted} numbers, not {found}")
    if not result.size or not np.isfinite(result).all():
        raise ModelError(f"{what} must give finite numbers, not {result.tolist()}")
    return result.reshape(shape or -1)


def covariance(what: str, values: Any, size: int) -> Array:
    """A matrix, a variance for each component, or one for all."""
    given = array(what, values, None)
    is_diagonal = np.shape(values) in ((), (size,))
    matrix = given * np.eye(size) if is_diagonal else array(what, values, (size, size))
    try:
        factor(matrix.tolist())
    except ValueError as error:
        raise ModelError(f"{what}: {error}") from None
    return matrix


def _slopes(change: Callable[[Array, Array], Array], mean: Array, spread: Array) -> Array:
    """The Jacobian by central differences. `change` is the function at one point less that at another."""
    nudges = _NUDGE * np.maximum(np.sqrt(np.abs(np.diag(spread))), np.abs(mean) * np.sqrt(_NUDGE))
    steps = np.diag(np.where(nudges > 0, nudges, _NUDGE))
    return np.array([change(mean + step, mean - step) / (2 * step.sum()) for step in steps]).T


def _matrix(values: Array) -> Matrix:
    lines: Matrix = values.tolist()
    return lines


def _belief(mean: Array, spread: Array) -> Belief:
    size = mean.size
    symmetric = array("the prediction", (spread + spread.T) / 2, (size, size))
    return Belief(array("the prediction", mean, (size,)).tolist(), symmetric.tolist())


class System(Motion):
    """What the engine needs of any model. Readouts are linearised as in the extended Kalman filter."""

    def __init__(self, initial: Any, spread: Any) -> None:
        mean = array("the initial state", initial, None)
        self.size = mean.size
        self.initial = _belief(mean, covariance("the initial covariance", spread, self.size))
        self.began = 0.0  # the time of the first reading

    def argument(self, state: Array) -> Array:
        """The state as the user's functions take it."""
        return state

    def read(self, name: str, readout: Readout, state: Array, size: int | None = None) -> Array:
        return call(f"the readout {name!r}", readout.function, None if size is None else (size,), self.argument(state))

    def residual(self, name: str, readout: Readout, left: Array, right: Array) -> Array:
        if readout.residual is None:
            return left - right
        return call(f"the residual of {name!r}", readout.residual, left.shape, *map(self.argument, (left, right)))

    def linearise(self, name: str, readout: Readout, values: list[float], belief: Belief) -> Linearised:
        mean, size = np.array(belief.mean), len(values)
        residual = self.residual(name, readout, np.array(values), self.read(name, readout, mean, size))
        if readout.jacobian is not None:
            return _rows(
                residual, call(f"the jacobian of {name!r}", readout.jacobian, (size, self.size), self.argument(mean))
            )

        def change(left: Array, right: Array) -> Array:
            return self.residual(name, readout, *(self.read(name, readout, point, size) for point in (left, right)))

        return _rows(residual, _slopes(change, mean, np.array(belief.covariance)))


def _rows(residual: Array, slopes: Array, curvature: Matrix | None = None) -> Linearised:
    lines = [[(index, slope) for index, slope in enumerate(line) if slope] for line in slopes.tolist()]
    return [Row(error, line) for error, line in zip(residual.tolist(), lines, strict=True)], curvature


class ReadoutView(View):
    """A sensor's readout, tried once at the initial state."""

    def __init__(self, system: System, name: str, readout: Readout) -> None:
        self.system, self.name, self.readout = system, name, readout
        self.size = system.read(name, readout, np.array(system.initial.mean)).size
        self.linearise([0.0] * self.size, system.initial)
        noise = None if readout.noise is None else covariance(f"the noise of {name!r}", readout.noise, self.size)
        self.noise = None if noise is None else _matrix(noise)

    def linearise(self, values: list[float], belief: Belief) -> Linearised:
        return self.system.linearise(self.name, self.readout, values, belief)


class Functions(System):
    def __init__(self, initial: Any, spread: Any, move: Callable[..., Any], jacobian: Any, process_noise: Any) -> None:
        super().__init__(initial, spread)
        self.move, self.jacobian, self.process_noise = move, jacobian, process_noise
        if not callable(process_noise):
            self.process_noise = covariance("`process_noise`", process_noise, self.size)

    def _call(self, name: str, shape: tuple[int, ...], state: Array, seconds: float, inputs: Inputs) -> Array:
        """Only a model that has inputs is given them."""
        named = {key: values[0] if len(values) == 1 else np.array(values) for key, values in inputs.items()}
        return call(f"`{name}`", getattr(self, name), shape, state, seconds, *([named] if named else []))

    def transition(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Matrix:
        def moved(state: Array) -> Array:
            return self._call("move", (self.size,), state, until - since, inputs)

        mean = np.array(belief.mean)
        if self.jacobian is None:
            slopes = _slopes(lambda left, right: moved(left) - moved(right), mean, np.array(belief.covariance))
        else:
            slopes = self._call("jacobian", (self.size, self.size), mean, until - since, inputs)
        return _matrix(slopes)

    def predict(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Belief:
        mean, gap = np.array(belief.mean), until - since
        slopes = np.array(self.transition(belief, since, until, inputs))
        if callable(self.process_noise):
            given = self._call("process_noise", slopes.shape, mean, gap, inputs)
            noise = covariance("`process_noise`", given, self.size)
        else:
            noise = self.process_noise * gap
        with np.errstate(all="ignore"):
            spread = slopes @ np.array(belief.covariance) @ slopes.T + noise
            return _belief(self._call("move", (self.size,), mean, gap, inputs), spread)


class Stepped(System):
    """A FilterPy `KalmanFilter` or `ExtendedKalmanFilter`, whose own `predict` runs once for each step of time."""

    def __init__(self, template: Any, step: float) -> None:
        super().__init__(template.x, template.P)
        self.template, self.step = copy.deepcopy(template), step
        self.is_column = np.ndim(template.x) == 2

    def argument(self, state: Array) -> Array:
        return state[:, None] if self.is_column else state

    def readout(self) -> Readout | None:
        """The filter's own measurement, if it holds one."""
        matrix = np.atleast_2d(getattr(self.template, "H", 0.0))
        return Readout(matrix.dot, jacobian=lambda _: matrix, noise=self.template.R) if matrix.any() else None

    def working_copy(self, belief: Belief) -> Any:
        """Rollback needs all state to be in the belief, so nothing is kept in the user's object."""
        worker = copy.copy(self.template)
        worker.x, worker.P = self.argument(np.array(belief.mean)), np.array(belief.covariance)
        return worker

    def predict(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Belief:
        # Counting on one grid keeps jitter from adding up.
        steps = round((until - self.began) / self.step) - round((since - self.began) / self.step)
        if steps > MOST_STEPS:
            raise ModelError(f"the silence was longer than {MOST_STEPS:,} steps")
        return self.predicted(self.working_copy(belief), steps)

    def transition(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Matrix:
        def moved(state: Array) -> Array:
            return np.array(self.predict(Belief(state.tolist(), belief.covariance), since, until, inputs).mean)

        mean, spread = np.array(belief.mean), np.array(belief.covariance)
        return _matrix(_slopes(lambda left, right: moved(left) - moved(right), mean, spread))

    def predicted(self, worker: Any, steps: int, *arguments: float) -> Belief:
        def predict() -> Any:
            for _ in range(steps):
                worker.predict(*arguments)
            return worker.x

        return _belief(call("the filter's `predict`", predict, (self.size,)), np.asarray(worker.P))


class Unscented(Stepped):
    """A FilterPy `UnscentedKalmanFilter`. Its `fx` takes any length of time, and Q is in proportion to it."""

    def argument(self, state: Array) -> Array:
        return state

    def readout(self) -> Readout | None:
        template = self.template
        return None if template.hx is None else Readout(template.hx, residual=template.residual_z, noise=template.R)

    def predict(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Belief:
        worker = self.working_copy(belief)
        worker.Q, worker.sigmas_f = np.asarray(worker.Q) * (until - since) / self.step, worker.sigmas_f.copy()
        return self.predicted(worker, 1, until - since)

    def linearise(self, name: str, readout: Readout, values: list[float], belief: Belief) -> Linearised:
        """Regression through the sigma points gives the unscented update as a linear one, which ⊕ can add to others."""
        template, mean, spread = self.template, np.array(belief.mean), np.array(belief.covariance)
        points = call("`sigma_points`", template.points_fn.sigma_points, (len(template.Wm), self.size), mean, spread)
        seen = [self.read(name, readout, point, len(values)) for point in points]
        # Averaging differences from one of them lets a wrapping residual stand in for a mean function.
        offsets = np.array([self.residual(name, readout, reading, seen[0]) for reading in seen])
        centre = template.Wm @ offsets
        offsets -= centre
        slopes = np.linalg.solve(spread, ((points - mean).T * template.Wc) @ offsets).T
        sizes, axes = np.linalg.eigh((offsets.T * template.Wc) @ offsets - slopes @ spread @ slopes.T)
        residual = self.residual(name, readout, np.array(values), seen[0] + centre)
        return _rows(residual, slopes, ((axes * np.maximum(sizes, 0.0)) @ axes.T).tolist())


def from_filterpy(template: Any, step: float | None) -> Stepped:
    if not all(hasattr(template, part) for part in ("x", "P", "Q", "predict")):
        raise ModelError(f"a {type(template).__name__} is neither a `Model` nor a Kalman filter of FilterPy")
    if hasattr(template, "points_fn"):
        return Unscented(template, step or template._dt)
    if step is None:
        raise ModelError("the filter's F and Q are for one step of time; give its length as `step`")
    return Stepped(template, step)
