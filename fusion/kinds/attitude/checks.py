"""Checks sensors of different sorts against each other, once a step: for wrong units, and for being stuck."""

import math
from typing import Final

from fusion.kinds.attitude.inertial import GRAVITY
from fusion.kinds.attitude.rotation import (
    DEGREE,
    ZERO,
    Vector,
    cross,
    direction,
    length,
    minus,
    plus,
    scaled,
    square,
    turned,
)
from fusion.kinds.attitude.source import Fault, Source
from fusion.kinds.attitude.strapdown import LONGEST_GAP

# Over seconds, no body feels less or more than this. A reading in g is a tenth of gravity, and one in cm/s² is 100.
LEAST_FORCE: Final = 0.35 * GRAVITY
MOST_FORCE: Final = 10 * GRAVITY
# A gyro in °/s claims 57 times the turn that is seen. It is named at WRONG_RATIO, and cleared at RIGHT_RATIO.
WRONG_RATIO: Final = 8.0
RIGHT_RATIO: Final = 2.0
# That is judged over these seconds, once the claim is more than a bias or a rocking drone could make.
CLAIM_MEMORY: Final = 10.0
LEAST_CLAIM: Final = 2.0
# In a steady curve the force stays put in the body, but within this angle of the axis of the turn.
MOST_BANK: Final = 30 * DEGREE
# A frozen sensor is stuck once this much of a turn is unexplained. A push moves the force too, so that counts less.
UNEXPLAINED_TURN: Final = 6 * DEGREE
FORCE_WEIGHT: Final = 0.4
# Slower turns than this, or than three standard deviations of the bias, are not counted.
LEAST_RATE: Final = 0.5 * DEGREE
# A slow sensor's value is often repeated beside a gyro's readings, for up to this many seconds.
LONGEST_HOLD: Final = 2.0


def check_force(time: float, accelerometer: Source) -> None:
    is_wrong = not LEAST_FORCE < accelerometer.stream.size < MOST_FORCE
    accelerometer.diagnosis.judge(time, Fault.WRONG_UNIT, is_wrong)


def shows_turns(witness: Source, rate: Vector) -> bool:
    """Whether an accelerometer or a compass would have to move in the body, if that turned at this rate."""
    if not witness.stream.has_usual_size():
        return False
    return not witness.is_accelerometer or length(cross(direction(rate), witness.stream.pointing())) > math.sin(
        MOST_BANK
    )


def check_unit(time: float, gyro: Source, rate: Vector, witnesses: list[Source]) -> None:
    diagnosis, kept = gyro.diagnosis, math.exp(-gyro.stream.elapsed / CLAIM_MEMORY)
    claimed, claimed_path = scaled(diagnosis.claimed, kept), kept * diagnosis.claimed_path
    seen_path = kept * diagnosis.seen_path
    for witness in witnesses:
        stream = witness.stream
        if _has_moved_since(witness) and not stream.is_frozen and shows_turns(witness, rate):
            claim = scaled(cross(stream.pointing(), cross(rate, stream.pointing())), stream.elapsed)
            claimed, claimed_path = plus(claimed, claim, 1.0), claimed_path + length(claim)
            seen_path += length(minus(stream.pointing(), direction(stream.previous)))
    diagnosis.claimed, diagnosis.claimed_path, diagnosis.seen_path = claimed, claimed_path, seen_path
    if diagnosis.fault is Fault.WRONG_UNIT:
        diagnosis.judge(time, Fault.WRONG_UNIT, claimed_path > max(RIGHT_RATIO * seen_path, LEAST_CLAIM / RIGHT_RATIO))
    elif not gyro.stream.is_frozen:
        is_wrong = length(claimed) > LEAST_CLAIM and claimed_path > WRONG_RATIO * seen_path
        diagnosis.judge(time, Fault.WRONG_UNIT, is_wrong)


def check_frozen(time: float, source: Source, rate: Vector, witnesses: list[Source], bias_sd: float) -> None:
    """A sensor that repeats itself is stuck only once the gyro's `rate` and the `witnesses` disagree on a turn."""
    diagnosis, stream = source.diagnosis, source.stream
    if not stream.is_frozen:
        diagnosis.unexplained = ZERO
        diagnosis.judge(time, Fault.STUCK, False)
        return
    turn = diagnosis.unexplained
    for witness in witnesses:
        if _has_moved_since(witness) and witness.stream.has_usual_size():
            expected = turned(direction(witness.stream.previous), scaled(rate, -witness.stream.elapsed))
            weight = FORCE_WEIGHT if witness.is_accelerometer else 1.0
            turn = plus(turn, cross(expected, witness.stream.pointing()), weight)
    allowed = max(LEAST_RATE, 3 * bias_sd) * stream.elapsed
    diagnosis.unexplained = scaled(direction(turn), max(0.0, length(turn) - allowed))
    is_held = not source.is_gyro and time - stream.changed_at < LONGEST_HOLD
    if square(diagnosis.unexplained) > UNEXPLAINED_TURN * UNEXPLAINED_TURN and not is_held:
        diagnosis.judge(stream.changed_at, Fault.STUCK, True)


def _has_moved_since(witness: Source) -> bool:
    """Whether its last two means are near enough in time to compare."""
    return witness.stream.elapsed <= LONGEST_GAP
