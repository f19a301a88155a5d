"""Learns about a sensor from one of its readings, once the estimate has taken that instant in."""

import math

from fusion.kinds.level.panel import ACCUSE, ACQUIT, Panel
from fusion.kinds.level.peer import SEASONED
from fusion.kinds.level.verdict import pass_verdict
from fusion.kinds.level.weighing import Evidence
from fusion.trust.cusum import ALARM, MOST_FOR
from fusion.trust.repeats import rounding_variance
from fusion.trust.shift import JUMP_RUN


def study(time: float, item: Evidence, panel: Panel, level: float, variance: float, is_doubted: bool) -> bool:
    """`is_doubted`: enough sensors deny that the world has moved. Returns whether the panel must sit at once."""
    peer = item.peer
    dossier = peer.dossier
    fault, is_frozen = dossier.fault, dossier.repeats.is_frozen()
    remaining = item.error + dossier.shift.mean - panel.gauge - panel.centre
    others = panel.voters - (0 if fault else 1)
    has_company = others > 0
    if has_company and not (is_frozen and item.counts):
        # Sensors wander apart, but that does not explain a run that is too long in itself.
        wander = panel.tolerance if dossier.repeats.improbability() < ALARM else 0.0
        dossier.repeats.test(level, remaining, peer.resolution(), item.usual + variance + wander, others)
    if not is_frozen and not item.is_held:
        _study_noise(time, item, panel, has_company)
    if not fault:
        dossier.reliability.learn(item.weight)

    shift, is_stray = dossier.shift, item.weight < 0.5
    shift.note(item.error, item.noise, is_stray)
    # Until then, a voter's run of strays may yet prove to be a real step.
    has_jumped = shift.run >= (JUMP_RUN if is_doubted or not item.counts else 2 * JUMP_RUN - 1)
    if has_jumped:
        shift.jump(time, item.noise)
    elif not is_stray:
        step = shift.follow(item.error, item.noise, dossier.memory)
        if item.counts:
            panel.gauge += dossier.share * step
        if not is_frozen and not peer.is_reference and panel.calibrates(peer):
            _calibrate(item, panel, level, remaining)

    if dossier.is_far or (has_jumped and dossier.shifted.evidence == 0):
        dossier.shifted.weigh(time, MOST_FOR)
    elif panel.is_split and not fault:
        dossier.shifted.weigh(time, -MOST_FOR)
    else:
        dossier.shifted.weigh(time, (dossier.surprise - (ACQUIT if dossier.shifted.raised else ACCUSE)) / 2)
    pass_verdict(time, dossier)
    return has_jumped or dossier.fault != fault


def _study_noise(time: float, item: Evidence, panel: Panel, has_company: bool) -> None:
    peer = item.peer
    dossier, noise, step = peer.dossier, peer.dossier.noise, peer.resolution()
    repeats = dossier.repeats
    if not step and (repeats.run or (repeats.rests() and not repeats.echoes())):
        return  # flat is not precise, and without a resolution there is no floor to say so
    # With no peer to compare it with, a noisier sensor cannot be told from a livelier signal.
    is_testable = dossier.readings > SEASONED and has_company
    noise.watch(time, item.residual, item.doubt, item.usual, panel.crowd if is_testable else math.inf)
    if dossier.readings <= SEASONED and item.usual == noise.usual:
        noise.catch_up()
    if item.weight >= 0.5 and not noise.noisy.raised:
        noise.learn(item.residual, item.doubt)
        noise.usual = max(noise.usual, rounding_variance(step))
    if peer.deadband and not has_company:
        # It reports only what it takes for a change, and nothing here can say otherwise.
        noise.usual, noise.ratio = min(noise.usual, peer.held_variance()), 1.0


def _calibrate(item: Evidence, panel: Panel, level: float, error: float) -> None:
    dossier = item.peer.dossier
    before = dossier.calibration.correct(item.value)
    if panel.has_reference and not item.peer.has_known_gain:
        dossier.calibration.learn_line(level, error, item.usual + panel.lasting_tolerance)
    else:
        dossier.calibration.learn_offset(error)
    # What is now known to be steady is no longer a shift, so the corrected reading stays as it was.
    dossier.shift.mean += dossier.calibration.correct(item.value) - before
