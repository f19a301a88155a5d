"""The model of the `pendulum` scenario. Its state is the angle from the vertical and the rate of swing."""

import math

from fusion import Model

LENGTH = 4.0
GRAVITY = 9.81
LONGEST_STEP = 0.02


def swing(state, seconds):
    angle, rate = state
    steps = max(1, math.ceil(seconds / LONGEST_STEP))
    for _ in range(steps):
        rate -= GRAVITY / LENGTH * math.sin(angle) * seconds / steps
        angle += rate * seconds / steps
    return angle, rate


model = Model(
    initial=[0.6, 0.0],
    covariance=0.01,
    move=swing,
    process_noise=[[0, 0], [0, 1e-3]],
    readouts={"sideways": lambda state: LENGTH * math.sin(state[0]), "rate": lambda state: state[1]},
)
