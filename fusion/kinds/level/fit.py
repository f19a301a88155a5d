"""Calibrates each sensor of a level against the truth: reading = gain · truth + bias."""

import math
from typing import Any, Final

import numpy as np

from fusion.confidence.arrays import Array
from fusion.engine.record import Record
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.fitting.labelled import FOLDS, LEAST_READINGS, Fitted, Labelled, folds_of, rounded, times_of
from fusion.runtime.tally import log
from fusion.trust import wording
from fusion.trust.consensus import SD_PER_MAD
from fusion.trust.outliers import GATE
from fusion.trust.presence import TIMEOUT_PERIODS

# Huber's threshold, in standard deviations: 95% as efficient as least squares on Gaussian noise.
_HUBER: Final = 1.345
_REWEIGHTINGS: Final = 15
_COVERAGE: Final = 0.95
_Z95: Final = 1.96
_MOST_DECIMALS: Final = 12  # of a bias; further ones are rounding
# A gain must cut the error on unseen stretches by this share, since a wrong one grows outside the range that was seen.
_GAIN_MUST_SAVE: Final = 0.05


def _spread(errors: Array) -> float:
    """The root mean square, without spikes. Where most errors are 0, as in coarse readings, the rest are no spikes."""
    typical = SD_PER_MAD * float(np.median(np.abs(errors))) or float(np.abs(errors).max())
    return math.sqrt(float(np.mean(errors[np.abs(errors) <= GATE * typical] ** 2)))


def _line(truth: Array, values: Array, with_gain: bool) -> tuple[float, float]:
    """(gain, bias), by Huber's regression."""
    gain, bias = 1.0, float(np.median(values - truth))
    for _ in range(_REWEIGHTINGS):
        errors = values - gain * truth - bias
        limit = _HUBER * _spread(errors)
        if limit == 0:
            break
        weights = limit / np.maximum(np.abs(errors), limit)
        centre = float(np.average(truth, weights=weights))
        if with_gain and np.ptp(truth) > 0:
            gain = float(weights @ ((truth - centre) * values) / (weights @ (truth - centre) ** 2))
        bias = float(np.average(values, weights=weights)) - gain * centre
    return gain, bias


def _held_out_errors(truth: Array, values: Array, with_gain: bool) -> Array:
    errors, folds = np.empty(len(truth)), folds_of(len(truth))
    for fold in range(FOLDS):
        gain, bias = _line(truth[folds != fold], values[folds != fold], with_gain)
        errors[folds == fold] = (values - gain * truth - bias)[folds == fold]
    return errors


def _calibration(truth: Array, values: Array) -> dict[str, Any] | None:
    if np.ptp(values) == 0 < np.ptp(truth):
        return None
    plain, scaled = (_held_out_errors(truth, values, with_gain) for with_gain in (False, True))
    with_gain = _spread(scaled) < (1 - _GAIN_MUST_SAVE) * _spread(plain)
    gain = rounded(_line(truth, values, with_gain)[0], 5)
    if gain <= 0:
        return None
    _, bias = _line(gain * truth, values, False)
    # Real errors have long tails, as when the sun warms a box. A 95% interval has to hold those too.
    errors = scaled if with_gain else plain
    error = max(_spread(errors), float(np.quantile(np.abs(errors), _COVERAGE)) / _Z95)
    # What changes from one reading to the next is noise. The rest of the error is what averaging cannot remove.
    noise = min(error, _spread(np.diff(values - gain * truth)) / math.sqrt(2))
    decimals = 2 - math.floor(math.log10(error)) if error else _MOST_DECIMALS
    return {
        "gain": gain if with_gain else None,
        "bias": round(bias, min(decimals, _MOST_DECIMALS)) + 0.0,
        "noise": rounded(noise) or None,
        "accuracy": rounded(math.sqrt(max(error**2 - noise**2, noise**2 / len(truth)))) or None,
    }


def truth_at(labelled: Labelled, times: Array) -> Array:
    """Interpolated between its samples, and NaN beyond them and across its outages."""
    known = [label for label in labelled.truth if isinstance(label.value, float)]
    stamps, values = times_of(known), np.array([label.value for label in known])
    truth = np.interp(times, stamps, values, left=math.nan, right=math.nan)
    gaps = np.diff(np.unique(stamps))
    if len(gaps):
        later = np.searchsorted(stamps, times).clip(1, len(stamps) - 1)
        outage = stamps[later] - stamps[later - 1] > TIMEOUT_PERIODS * np.median(gaps)
        truth[outage & ~np.isin(times, stamps)] = math.nan
    return np.asarray(truth, dtype=np.float64)


def fit(labelled: Labelled, config: EstimateConfig) -> Fitted:
    fitted = Fitted()
    if len(config.inputs()) > len(config.sensors):
        log.warning("covariates are not fitted; their effect is learned from a sensor with `reference = true`")
    lowest, highest = config.range or (-math.inf, math.inf)
    for sensor, readings in labelled.readings.items():
        truth, values = truth_at(labelled, times_of(readings)), np.array([reading.value for reading in readings])
        usable = ~np.isnan(truth) & (lowest <= values) & (values <= highest)
        if usable.sum() < LEAST_READINGS:
            log.warning("%s has only %d readings beside the truth, so it is left as it was", sensor, usable.sum())
            continue
        units = config.units(sensor)  # a sensor's keys are in its own unit
        keys = _calibration((truth[usable] - units.offset) / units.scale, (values[usable] - units.offset) / units.scale)
        if keys is None:
            log.warning("%s does not rise and fall with the truth, so it is left as it was", sensor)
        else:
            fitted.sensors[sensor] = keys
    return fitted


def appraise(labelled: Labelled, config: EstimateConfig, records: list[Record]) -> str:
    errors = np.array([record.value for record in records]) - truth_at(labelled, times_of(records))
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return ""
    error = wording.size(math.sqrt(np.mean(errors**2)), config.published_unit())
    return f"its RMS error is {error} over {len(errors):,} records"
