"""What a level has learned, to and from the stored state's physical terms."""

import math
from typing import Final

from fusion.engine.record import SensorStatus
from fusion.engine.stored import Physical
from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.bank import Bank, Extent
from fusion.kinds.level.baseline import LARGEST_GAIN, Baseline, Moments
from fusion.kinds.level.calibration import AGEING, Calibrator
from fusion.kinds.level.comparison import Comparison
from fusion.kinds.level.flatline import Flatline
from fusion.kinds.level.group import Group
from fusion.kinds.level.health import CEILING, Health
from fusion.kinds.level.noise import LEAST_SPIKE_RATE, Noise
from fusion.kinds.level.offset import Offset
from fusion.kinds.level.regression import Line
from fusion.kinds.level.running import TINY, clip, square
from fusion.kinds.level.source import Frame, Latest, Source, Standing

_SHIFTED: Final = (SensorStatus.OFFSET, SensorStatus.DRIFTING)
# A line that is flatter than this has no inverse to speak of.
_FLAT: Final = 1e-9


def calibration(source: Source, calibrator: Calibrator) -> tuple[float, float]:
    """A sound reading's error at the present value, once declared bias and gain are removed, and its whole gain."""
    group = calibrator.group_of(source)
    value, line = _value(calibrator, group), calibrator.line(source)
    if line is None or source.is_anchor or abs(line.slope) < _FLAT:
        error = source.frame.base - group.belief.shift + (group.belief.value - value)
        return error, source.gain * (1 + source.frame.slope)
    return line.means[-2] + (value - line.means[-1]) / line.slope - value, source.gain / line.slope


def _value(calibrator: Calibrator, group: Group) -> float:
    return calibrator.value() if group is calibrator.sensors else group.belief.value


def describe_sensor(source: Source, health: Health, calibrator: Calibrator) -> Physical:
    if source.is_new():
        return {"readings": source.latest.count}
    group = calibrator.group_of(source)
    (error, gain), value, line = calibration(source, calibrator), _value(calibrator, group), calibrator.line(source)
    is_shifted = health.is_named and health.status in _SHIFTED
    is_far = is_shifted and line is None and abs(source.frame.base) > abs(health.size) / 2
    fault = health.size - (source.frame.base if health is source.health else error) + (error if is_far else 0.0)
    offset = source.bias + source.gain * (value + nearest_turn(error, 0.0, group.circle)) - gain * value
    known: Physical = {
        "offset": None if is_far else offset,
        "gain": gain,
        "noise": source.gain * math.sqrt(source.variance()),
        "readings": source.latest.count,
        "status": (health.status if health.is_named else SensorStatus.OK).value,
        "since": health.since if health.is_named else None,
        "fault": source.gain * fault if is_shifted else None,
        "resolution": source.gain * source.noise.grain or None,
        "spike_rate": source.noise.spike_rate,
    }
    if source.flatline.is_stuck:
        known |= {"status": SensorStatus.STUCK.value, "since": source.flatline.since, "stuck_at": source.latest.raw}
    return known if line is None else known | _describe_line(source, line, gain, calibrator.state.covariates)


def _describe_line(source: Source, line: Line, gain: float, names: list[str]) -> Physical:
    noise = source.variance() * square(line.slope)
    covariates = {
        name: {"effect": -gain * line.effects[i], "usual": line.means[i], "sd": math.sqrt(line.covariance[i][i])}
        for i, name in enumerate(names)
        if not math.isnan(line.means[i])
    }
    return {
        "calibrated": True,
        "calibration_sd": abs(gain) * math.sqrt(max(line.residual - noise, 0.0) + noise / line.comparisons),
        "comparisons": line.comparisons,
        "compared_mean": line.means[-1],
        "compared_sd": math.sqrt(line.covariance[-1][-1]),
        **({"covariates": covariates} if covariates else {}),
    }


def describe_signal(calibrator: Calibrator, value: float) -> Physical:
    bank = (calibrator.sensors if calibrator.sensors.known else calibrator.references).bank
    return {"usual_mean": value + bank.extent.centre - bank.mean, "usual_sd": math.sqrt(bank.extent.spread)}


def resume(calibrator: Calibrator, sensors: dict[str, Physical], belief: Physical) -> None:
    """Fills fresh groups, so that they go on from the belief."""
    usable = {name: known for name, known in sensors.items() if known["noise"] is not None and known["readings"]}
    if belief["covariance"] is None or not any(known["period"] for known in usable.values()):
        return
    for group in (calibrator.sensors, calibrator.references):
        sources = [source for source in group.sources if source.name in usable]
        if sources:
            _resume_group(group, sources, usable, belief)
    state = calibrator.state
    for source in calibrator.sensors.known:
        if usable[source.name]["calibrated"]:
            line = _line(source, usable[source.name], belief, state.covariates)
            state.comparisons[source.name] = Comparison(line)
    if state.comparisons:
        state.value, state.origin = belief["mean"][0], calibrator.sensors.belief.value
        state.unchecked = AGEING * min(comparison.line.residual for comparison in state.comparisons.values())


def _sound_reading(source: Source, known: Physical, value: float) -> float:
    offset = source.bias + (known["fault"] or 0.0) if known["offset"] is None else known["offset"]
    return source.corrected((known["gain"] or source.gain) * value + offset)


def _resume_group(group: Group, sources: list[Source], sensors: dict[str, Physical], belief: Physical) -> None:
    """A group's own level is that of its median sensor, or of those with a declared bias."""
    value, time, spread = belief["mean"][0], belief["time"], square(belief.get("usual_sd", 0.0))
    levels, gains, noises, periods = Ballot(), Ballot(), Ballot(), Ballot()
    has_anchor = any(source.is_anchor for source in sources)
    for source in sources:
        known = sensors[source.name]
        vote = 1.0 if known["offset"] is not None and source.is_anchor == has_anchor else TINY
        levels.add(_sound_reading(source, known, value), vote)
        gains.add((known["gain"] or source.gain) / source.gain, vote)
        noises.add(square(known["noise"] / source.gain), 1.0)
        periods.add(known["period"] or 0.0, 1.0 if known["period"] else 0.0)
    level, unit, bank = levels.median(), gains.median() or 1.0, group.bank
    bank.restart(level, noises.median() + TINY, group.walk)
    usual = level + unit * (belief.get("usual_mean", value) - value)
    seen = float(max(sensors[source.name]["readings"] for source in sources))
    bank.extent = Extent(usual, unit * unit * spread, level, level, bank.variance, seen)
    for source in sources:
        known = sensors[source.name]
        slope = clip((known["gain"] or source.gain) / source.gain / unit, 1 / LARGEST_GAIN, LARGEST_GAIN) - 1
        _resume_sensor(source, known, time, bank, Frame(_sound_reading(source, known, value) - level, slope))
    is_calibrated = any(sensors[source.name]["calibrated"] for source in sources)
    state = group.belief
    state.time, state.value, state.variance = time, level if is_calibrated else value, belief["covariance"][0][0]
    state.shift = state.value - level
    state.is_open, state.learner_mean, state.learner_variance = True, level, bank.variance
    state.lowest, state.highest = level - math.sqrt(bank.extent.spread), level + math.sqrt(bank.extent.spread)
    group.roll()


def _resume_sensor(source: Source, known: Physical, time: float, bank: Bank, frame: Frame) -> None:
    count, noise, spread = float(known["readings"]), square(known["noise"] / source.gain), bank.extent.spread
    fault = 0.0 if known["offset"] is None else (known["fault"] or 0.0) / source.gain
    value, step = bank.mean + frame.base + fault, (known.get("resolution") or 0.0) / source.gain
    raw = known.get("stuck_at", source.gain * value + source.bias)
    value, reach = source.corrected(raw), math.sqrt(spread)
    moments = (count, bank.mean, frame.base, spread, frame.slope * spread, noise + square(frame.slope) * spread)
    health = Health(Baseline(Moments(*moments), Moments(*moments), noise), smooth=frame.base + fault)
    health.limit = math.sqrt(noise) + TINY
    if known["status"] != SensorStatus.OK:
        health.enter(SensorStatus(known["status"]))
        health.odds, health.since, health.size, health.excess = CEILING, known["since"], frame.base + fault, fault
    flatline = Flatline(since=known["since"] or time, level=bank.mean, is_stuck="stuck_at" in known)
    latest = Latest(value, raw, time=time, count=max(known["readings"], source.opening + 1), stated=source.declared)
    latest.lowest, latest.highest = value - reach, value + reach
    standing = Standing(is_live=True, soundness=TINY if health.is_named else 1.0, view=frame.base)
    spikes = max(known.get("spike_rate", 0.0), LEAST_SPIKE_RATE)
    quick = Noise(noise, changes=count, step=step, grain=step, spike_rate=spikes)
    track = source.track
    track.latest, track.standing, track.noise, track.offset = latest, standing, quick, Offset(frame.base, noise / count)
    track.frame, track.flatline, track.health = frame, flatline, health
    source.adopt(track)


def _line(source: Source, known: Physical, belief: Physical, names: list[str]) -> Line:
    """The moments that reference = slope · reading + Σ effect · covariate + residual implies, for independent terms."""
    gain, centre = known["gain"] or source.gain, known.get("compared_mean", belief["mean"][0])
    slope, absent = source.gain / gain, {"effect": 0.0, "usual": math.nan, "sd": 0.0}
    covariates = [known.get("covariates", {}).get(name, absent) for name in names]
    effects = [-covariate["effect"] / gain for covariate in covariates]
    spread = square((known.get("compared_sd") or 0.0) / slope)
    variances, weights = [*[square(covariate["sd"]) for covariate in covariates], spread], [*effects, slope]
    residual = (square(known["calibration_sd"]) + square(known["noise"])) / square(gain)
    crossed = [weights[i] * variance for i, variance in enumerate(variances)]
    covariance = [[v if i == j else 0.0 for j in range(len(variances))] + [crossed[i]] for i, v in enumerate(variances)]
    covariance.append([*crossed, residual + sum([weights[i] * cross for i, cross in enumerate(crossed)], 0.0)])
    means = [*[covariate["usual"] for covariate in covariates], _sound_reading(source, known, centre), centre]
    return Line(float(known.get("comparisons") or known["readings"]), means, covariance, effects, slope, residual)
