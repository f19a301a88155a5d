"""What a level has learned of its sensors, to and from the stored state's physical terms."""

import math

from fusion.engine.stored import Physical
from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.calibration import Calibration
from fusion.kinds.level.panel import Panel
from fusion.kinds.level.peer import FIRST_READINGS, Peer
from fusion.kinds.level.zero import UNKNOWN
from fusion.trust.consensus import median
from fusion.trust.cusum import CEILING, Cusum
from fusion.trust.noise import USUAL_MEMORY


def describe_sensor(peer: Peer, peers: list[Peer], panel: Panel, circle: float) -> Physical:
    dossier, line, gain = peer.dossier, peer.dossier.calibration, peer.gain
    if peer.is_new():
        return {"readings": dossier.readings}
    offset = nearest_turn(line.error_at(-panel.zero.level) - panel.zero.level, 0.0, circle)  # where 0 is published
    size = dossier.deviation + (offset if dossier.is_far else 0.0)
    known = {
        "offset": None if dossier.is_far else peer.bias + gain * offset,
        "gain": gain * (1 + line.slope),
        "noise": gain * math.sqrt(dossier.last_noise),
        "readings": dossier.readings,
        "status": dossier.fault or "ok",
        "since": dossier.fault_since if dossier.fault else None,
        "fault": gain * size if dossier.is_far or dossier.fault in ("offset", "drifting") else None,
    }
    had_reference = panel.calibration_error >= 0 and any(p.is_reference and not p.is_new() for p in peers)
    if had_reference and line.count > FIRST_READINGS / 2 and not (dossier.is_far or peer.is_reference):
        variance = panel.calibration_error + panel.zero.variance + dossier.last_noise / line.count
        known |= {"calibrated": True, "calibration_sd": gain * math.sqrt(variance)}
    return known


def moments(belief: Physical) -> tuple[float, float]:
    return belief["mean"][0], math.inf if belief["covariance"] is None else belief["covariance"][0][0]


def resume(peers: dict[str, Peer], panel: Panel, sensors: dict[str, Physical], belief: Physical) -> Bank | None:
    """Fills fresh dossiers and a fresh panel, in the published frame. Gives no bank while nothing has a scale."""
    (mean, variance), time = moments(belief), belief["time"]
    sensors = {name: known for name, known in sensors.items() if known["noise"] is not None and known["readings"]}
    periods = [known["period"] for known in sensors.values() if known["period"]]
    if not periods or variance == math.inf:
        return None
    panel.usual_level, panel.level_variance = belief.get("usual_mean", mean), belief.get("usual_sd", 0.0) ** 2
    panel.accord, panel.rounds = time, float(max(known["readings"] for known in sensors.values()))
    for name, known in sensors.items():
        _resume_sensor(peers[name], known, panel)
    errors = [
        (known["calibration_sd"] / peers[name].gain) ** 2 for name, known in sensors.items() if known["calibrated"]
    ]
    if errors:
        panel.wander = panel.calibration_error = median(errors)
    change = max(variance, median([peers[name].dossier.last_noise for name in sensors]))
    bank = Bank(time, mean, variance, min(periods), change, mean, time)
    bank.populate()
    return bank


def _resume_sensor(peer: Peer, known: Physical, panel: Panel) -> None:
    dossier, count, status = peer.dossier, float(known["readings"]), known["status"]
    slope, fault = (known["gain"] or peer.gain) / peer.gain - 1, (known["fault"] or 0.0) / peer.gain
    dossier.readings, dossier.is_far = known["readings"], known["offset"] is None
    offset = fault if dossier.is_far else (known["offset"] - peer.bias) / peer.gain
    squares = count * panel.level_variance if slope else 0.0
    pivot = panel.usual_level if slope else 0.0
    dossier.calibration = Calibration(offset + slope * pivot, slope, pivot, count, squares, slope * squares)
    peer.admit(max((known["noise"] / peer.gain) ** 2, UNKNOWN), 0.0 if dossier.is_far else fault)
    dossier.noise.information += min(count, USUAL_MEMORY)
    if status != "ok":
        dossier.fault, dossier.fault_since = status, known["since"]
    if status == "noisy":
        dossier.noise.noisy = Cusum(CEILING, True, known["since"])
    elif status in ("offset", "drifting"):
        dossier.shifted = Cusum(CEILING, True, known["since"])
