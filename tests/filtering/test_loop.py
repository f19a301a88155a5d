"""The filter loop, driven as a new kind would drive it, against FilterPy and SciPy."""

import math

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from fusion.engine.plain import copied
from fusion.filtering.belief import Belief, Row
from fusion.filtering.constant_velocity import ConstantVelocity
from fusion.filtering.innovation import Reading, View
from fusion.filtering.loop import Filter, FilterState, Trust
from fusion.filtering.motion import Motion

INTENSITY = 0.3
FIRST_MEAN, FIRST_COVARIANCE = [3.0, 1.0], [[1.0, 0.1], [0.1, 0.5]]
# One sensor reads the place. The other reads two mixtures, with correlated errors and half the confidence.
SLOPES = {"a": np.array([[1.0, 0]]), "b": np.array([[1.0, 0.5], [0, 1]])}
NOISES = {"a": np.array([[0.04]]), "b": np.array([[0.09, 0.03], [0.03, 0.05]])}
TRUSTS = {"a": 1.0, "b": 0.5}


class AsStated(Trust):
    def noises(self, reading, stated):
        return stated

    def accept_move(self, time, innovations):
        return []

    def weigh(self, innovations, prior):
        pass

    def learn(self, time, innovations):
        return None


def rows(innovations, slopes):
    return [
        Row(error, list(enumerate(line))) for error, line in zip(innovations.tolist(), slopes.tolist(), strict=True)
    ]


class Linear(View):
    def __init__(self, slopes):
        self.slopes = slopes

    def linearise(self, values, belief):
        return rows(values - self.slopes @ belief.mean, self.slopes), None


class Pushed(Motion):
    """Constant velocity, but for a known acceleration."""

    coasting = ConstantVelocity(1, INTENSITY)

    def predict(self, belief, since, until, inputs):
        belief, gap, [push] = self.coasting.predict(belief, since, until, {}), until - since, inputs["push"]
        return Belief(self.retract(belief.mean, [push * gap * gap / 2, push * gap]), belief.covariance)

    def transition(self, belief, since, until, inputs):
        return self.coasting.transition(belief, since, until, {})


def instants(force):
    """Each one's time, readings and inputs, at uneven gaps."""
    rng, time = np.random.default_rng(0), 0.0
    for _ in range(40):
        time += rng.uniform(0.05, 0.5)
        values = {name: rng.normal(slopes @ [3 + time, 1], 0.2).tolist() for name, slopes in SLOPES.items()}
        readings = [Reading(n, Linear(SLOPES[n]), values[n], NOISES[n].tolist(), TRUSTS[n]) for n in SLOPES]
        yield time, readings, {"push": [rng.normal(0, force)]}


def cart():
    loop = Filter(Pushed(), AsStated(), FilterState(Belief(FIRST_MEAN, FIRST_COVARIANCE).copy()))
    loop.emits_steps = True
    loop.start(0.0, loop.state.belief)
    return loop


def by_filterpy(force):
    """The filter, its means and covariances after each instant, and the F and Q that led there."""
    kalman, last, history = KalmanFilter(2, 3), 0.0, []
    kalman.x, kalman.P = np.array(FIRST_MEAN), np.array(FIRST_COVARIANCE)
    kalman.H, kalman.R = np.vstack(list(SLOPES.values())), block_diag(*[NOISES[n] / TRUSTS[n] for n in SLOPES])
    for time, readings, inputs in instants(force):
        gap, last = time - last, time
        move, walk = np.array([[1, gap], [0, 1]]), INTENSITY * np.array([[gap**3 / 3, gap**2 / 2], [gap**2 / 2, gap]])
        kalman.predict(np.array(inputs["push"]), np.array([[gap * gap / 2], [gap]]), move, walk)
        kalman.update(np.concatenate([reading.values for reading in readings]))
        history.append((kalman.x.copy(), kalman.P.copy(), move, walk))
    return kalman, *map(np.array, zip(*history, strict=True))


def smoothed(loop):
    """Rauch, Tung and Striebel's backward pass, from the emitted steps alone."""
    steps, motion = loop.steps(), loop.motion
    beliefs = [(steps[-1].posterior.mean, np.array(steps[-1].posterior.covariance))]
    for step, later in zip(steps[-2::-1], steps[:0:-1], strict=True):
        (mean, covariance), own, prior = beliefs[-1], np.array(step.posterior.covariance), later.prior
        gain = own @ np.transpose(later.transition) @ np.linalg.inv(prior.covariance)
        mean = motion.retract(step.posterior.mean, (gain @ motion.difference(mean, prior.mean)).tolist())
        beliefs.append((mean, own + gain @ (covariance - prior.covariance) @ gain.T))
    return map(np.array, zip(*beliefs[::-1], strict=True))


@pytest.mark.parametrize("force", [0, 2])
@pytest.mark.parametrize("order", [1, -1])
def test_it_is_filterpys_filter_with_a_control_input_and_readings_in_any_order(force, order):
    loop, (_, means, covariances, _, _) = cart(), by_filterpy(force)
    for (time, readings, inputs), mean, covariance in zip(instants(force), means, covariances, strict=True):
        loop.forecast(time + 1, inputs)
        loop.step(time, readings[::order], inputs)
        assert loop.state.belief.mean == pytest.approx(mean, abs=1e-12)
        assert loop.state.belief.covariance == pytest.approx(covariance, abs=1e-12)


def test_its_steps_give_filterpys_smoother_even_after_rollbacks():
    loop, (kalman, *history) = cart(), by_filterpy(0)
    for time, readings, inputs in instants(0):
        checkpoint = copied(loop.state)
        loop.step(time + 1, readings[:1], inputs)
        loop.state = checkpoint
        loop.step(time, readings, inputs)
    means, covariances = smoothed(loop)
    expected = kalman.rts_smoother(*history)
    assert means[1:] == pytest.approx(expected[0], abs=1e-9)
    assert covariances[1:] == pytest.approx(expected[1], abs=1e-9)
    assert [step.transition is None for step in loop.steps()] == [True] + [False] * 40


class Turning(Motion):
    """The mean is a quaternion, and a step is a rotation vector in the body's frame."""

    GYRO_NOISE = 0.05  # rad/√s

    def predict(self, belief, since, until, inputs):
        move, gap = np.array(self.transition(belief, since, until, inputs)), until - since
        covariance = move @ belief.covariance @ move.T + self.GYRO_NOISE**2 * gap * np.eye(3)
        return Belief(self.retract(belief.mean, gap * np.array(inputs["gyro"])), covariance.tolist())

    def transition(self, belief, since, until, inputs):
        return Rotation.from_rotvec((since - until) * np.array(inputs["gyro"])).as_matrix().tolist()

    def retract(self, mean, step):
        return (Rotation.from_quat(mean) * Rotation.from_rotvec(step)).as_quat().tolist()

    def difference(self, state, mean):
        return (Rotation.from_quat(mean).inv() * Rotation.from_quat(state)).as_rotvec().tolist()


class Direction(View):
    """A vector that is fixed in the world, as the body sees it."""

    def __init__(self, vector):
        self.vector = vector

    def linearise(self, values, belief):
        seen = Rotation.from_quat(belief.mean).inv().apply(self.vector)
        return rows(values - seen, np.cross(np.eye(3), seen)), None


def test_a_quaternion_tumbles_through_whole_turns_with_an_honest_covariance_and_can_be_smoothed():
    rng, gap, noise, motion = np.random.default_rng(0), 0.1, 0.1, Turning()
    loop = Filter(motion, AsStated(), FilterState(Belief([0.0, 0, 0, 1], (0.1 * np.eye(3)).tolist())))
    loop.emits_steps = True
    views, truths = {"up": Direction([0, 0, 1]), "north": Direction([0, 1, 0])}, [Rotation.from_rotvec([0.2, 0.3, 0])]
    for tick in range(200):
        rates = np.array([2, math.sin(tick / 10), -1])
        truths.append(truths[-1] * Rotation.from_rotvec(gap * rates))
        seen = {name: rng.normal(truths[-1].inv().apply(view.vector), noise).tolist() for name, view in views.items()}
        readings = [Reading(name, views[name], seen[name], (noise**2 * np.eye(3)).tolist(), 1.0) for name in views]
        loop.step(gap * tick, readings, {"gyro": rng.normal(rates, motion.GYRO_NOISE / math.sqrt(gap)).tolist()})

    def scores(means, covariances):
        errors = (Rotation.from_quat(means).inv() * Rotation.concatenate(truths[1:])).as_rotvec()
        assert np.linalg.norm(means, axis=1) == pytest.approx(1)
        return np.sqrt(np.mean(errors**2)), np.mean(
            np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
        )

    posteriors = [step.posterior for step in loop.steps()]
    error, nees = scores([each.mean for each in posteriors], [each.covariance for each in posteriors])
    smoothed_error, smoothed_nees = scores(*smoothed(loop))
    assert smoothed_error < 0.9 * error < 0.4 * noise
    assert (nees, smoothed_nees) == pytest.approx((3, 3), rel=0.3)
