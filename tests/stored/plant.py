"""The models and readings of `plant.toml`. The fixtures hold what was learned from these, so they must not change."""

import math
import random
from pathlib import Path

import numpy as np
from filterpy.kalman import KalmanFilter

from fusion import FilterPyModel, Model, Observation
from fusion.engine.observation import Provenance

CONFIGURATION = Path(__file__).with_suffix(".toml")
PERIOD = 0.1
REFERENCES_LEAVE, SENSORS_SLIP, SAVED_AT = 110, 120, 160  # in steps
# Of the sensors of `air`, as (offset, gain).
ERRORS = {"steep": (-1.0, 1.2), "low": (1.5, 0.9), "high": (2.0, 1.0)}
ANCHORS = {"dock": (0, 0), "office": (30, 0), "racks": (30, 20), "gate": (0, 20)}
RECORD_LIFETIME = 20.0


def roll(state, seconds):
    return state[0] + state[1] * seconds, state[1]


cart = Model(initial=[0, 1], covariance=1, move=roll, process_noise=0.01, readouts={"place": lambda state: state[0]})
kalman = KalmanFilter(dim_x=2, dim_z=1)
kalman.F, kalman.H = np.array([[1, PERIOD], [0, 1]]), np.array([[1.0, 0]])
kalman.Q, kalman.R = np.diag([0, 1e-3]), np.array([[0.01]])
filtered = FilterPyModel(kalman, step=PERIOD)


def air(step):
    return 20 + 5 * math.sin(step / 15)


def values(step):
    """By topic."""
    chance, seconds, has_slipped = random.Random(step), step * PERIOD, step >= SENSORS_SLIP
    wind, place = 350 + step / 8, (15 + 8 * math.cos(seconds / 4), 10 + 6 * math.sin(seconds / 4))
    numbers = {f"air/{name}": gain * air(step) + offset for name, (offset, gain) in ERRORS.items()}
    numbers |= {"oven/known": 363, "oven/plain": 180.3, "oven/spare": 179.8, "oven/slips": 180 + 4 * has_slipped}
    numbers |= {"textbook/one": 8, "gained/one": 5.1, "gained/two": 4.9, "wind/askew": (wind + 15) % 360}
    numbers |= {f"tag/{name}": math.dist(place, at) + 0.3 * (name == "gate") for name, at in ANCHORS.items()}
    numbers |= {"cart/one": seconds, "cart/two": seconds, "cart/slips": seconds + 2 * has_slipped}
    numbers |= {"filtered/one": seconds, "hub/east": 7, "hub/west": 7, "fridge/dairy/top": 4, "fridge/meat/top": -18}
    if step < REFERENCES_LEAVE:
        numbers |= {"air/reference": air(step), "wind/mast": wind % 360}
    room = "busy" if step > 40 else "empty"
    return {
        **{topic: round(chance.gauss(number, 0.05), 3) for topic, number in numbers.items()},
        **dict.fromkeys(["room/camera", "room/door", "masses/camera"], room),
        "room/slips": "empty" if has_slipped else room,
        "ferry/gnss": (round(chance.gauss(54 + 3e-5 * seconds, 3e-6), 7), round(chance.gauss(10, 5e-6), 7)),
    }


def readings(step, start):
    found = []
    for topic, value in values(step).items():
        estimate, _, sensor = topic.rpartition("/")
        said = {"sd": 0.1, "provenance": Provenance("level", lifetime=RECORD_LIFETIME)} if estimate == "hub" else {}
        found.append(Observation(sensor, value, start + step * PERIOD, estimate=estimate, **said))
    return found


def carry_on(manager, step, start):
    """Every estimate's record, by name: as it was opened, after late readings, and after each of two seconds more."""
    stages = []
    for steps in ([], [step - 1.5], range(step, step + 10), range(step + 10, step + 20)):
        for later in steps:
            manager.observe(*readings(later, start))
        stages.append({record.estimate: record.to_dict() for record in manager.records()})
    return stages
