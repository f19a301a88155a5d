"""Turns a stored state of version 1 into version 2.

This file is frozen. It works on the data alone, so it holds whatever becomes of the classes that the tags once named.
Each method's data becomes that method's version 1.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeAlias

from fusion.engine.fleet import fleet_of
from fusion.engine.stored import Physical, finite, known_sensor

_Data: TypeAlias = dict[str, Any]
_Described: TypeAlias = tuple[dict[str, Physical], Physical | None]

_WRAPPERS: Final = {"float": "@float", "tuple": "@tuple", "dict": "@map", "array": "@array"}
# A level's sensor showed its resolution after so many changes, over so many of the least.
_LATTICE_CHANGES: Final = 3
_LATTICE_STEPS: Final = 1.5
# The weight of a level's first guess at an offset. Only a calibration rests on more.
_FIRST_GUESS: Final = 3.0


def upgraded(saved: Mapping[str, Any]) -> _Data:
    """All but its estimates, which are taken one at a time to spare memory."""
    parts = {"declared": _declared(saved["declared"]), "farewells": _untagged(saved["farewells"])}
    return {"version": 2, "skipped": saved["skipped"], **parts}


def upgraded_estimate(name: str, old: _Data, saved: Mapping[str, Any]) -> _Data:
    declared = saved["declared"]
    return _estimate(old, declared[name if name in declared else fleet_of(name, declared)])


def newest_time(old: _Data) -> float:
    return float(_read(old["times"])[0])


def _untagged(old: Any) -> Any:
    """In version 2's encoding."""
    if isinstance(old, list):
        return [_untagged(item) for item in old]
    if not isinstance(old, dict):
        return old
    if old["@"] in _WRAPPERS:
        return {_WRAPPERS[old["@"]]: _untagged(old["value"])}
    return {key: _untagged(item) for key, item in old.items() if key != "@"}


def _read(old: Any) -> Any:
    """As plain dictionaries, lists and numbers."""
    if isinstance(old, list):
        return [_read(item) for item in old]
    if not isinstance(old, dict):
        return old
    if old["@"] not in _WRAPPERS:
        return {key: _read(item) for key, item in old.items() if key != "@"}
    value = _read(old["value"])
    return float(value) if old["@"] == "float" else dict(value) if old["@"] == "dict" else value


def _declared(old: Any) -> Any:
    if isinstance(old, dict):
        return _untagged(old) if old.get("@") == "float" else {key: _declared(item) for key, item in old.items()}
    return [_declared(item) for item in old] if isinstance(old, list) else old


def _checkpoint(old: list[Any]) -> _Data:
    presence = {"@map": [[name, known | {"last_gap": 0.0}] for name, known in _untagged(old[1])["@map"]]}
    return {"presence": presence, "method": {"version": 1, "data": _untagged(old[2])}}


def _estimate(old: _Data, declared: _Data) -> _Data:
    presences, state = _read(old["state"][1]), old["state"][2]
    describe = _DESCRIBERS.get(state["@"] if isinstance(state, dict) else "")
    whole = declared["whole"] | {"turn": _turn(declared["whole"]) if declared["shape"][0] == "angle" else 0.0}
    known, belief = ({}, None) if describe is None else describe(_read(state), whole)
    if belief is not None and belief["time"] is None:
        belief["time"] = max(presence["usable"] for presence in presences.values())
    sensors = {
        name: known_sensor(p["mean_gap"] and p["mean_square_gap"] / p["mean_gap"], known.get(name, {}))
        for name, p in presences.items()
        if p["heard"] > -math.inf
    }
    until, status, told, shown, due = _untagged(old["told"])
    newest, closed = _untagged(old["times"])
    return {
        "kind": declared["shape"][0],
        "sensors": sensors,
        "belief": finite(belief),
        **_checkpoint(old["state"]),
        "told": {"until": until, "status": status, "sensors": dict(told["@map"]), "shown": shown, "due": due},
        "timeline": {
            "newest": newest,
            "closed": closed,
            "before": None if old["before"] is None else _checkpoint(old["before"]),
            "instants": _untagged(old["instants"]),
        },
    }


def _turn(whole: _Data) -> float:
    is_radians = (whole.get("unit") or "").startswith("rad")
    return float(whole["kind"].get("circle") or (math.tau if is_radians else 360.0))


def _number(time: float | None, mean: float, variance: float, turn: float) -> Physical:
    covariance = [[variance]] if variance < math.inf else None
    return {"time": time, "mean": [mean % turn if turn else mean], "covariance": covariance}


def _learned_level(state: _Data, whole: _Data) -> _Described:
    bank, panel, zero, turn = state["bank"], state["panel"], state["panel"]["zero"], whole["turn"]
    sensors: dict[str, Physical] = {name: {"readings": d["readings"]} for name, d in state["dossiers"].items()}
    if bank is None:
        return sensors, None if math.isnan(state["mean"]) else _number(None, state["mean"], state["variance"], turn)
    admitted = {name: dossier for name, dossier in state["dossiers"].items() if dossier["noise"]["usual"]}
    had_reference = panel["calibration_error"] >= 0 and any(whole["sensors"][n].get("reference") for n in admitted)
    for name, dossier in admitted.items():
        declared, line, fault = whole["sensors"][name], dossier["calibration"], dossier["fault"]
        bias, gain, slope = declared.get("bias", 0.0), declared.get("gain", 1.0), line["slope"]
        # (reading − bias) / gain = level + offset + slope · (level − pivot), and level + zero was published.
        offset = line["offset"] - slope * line["pivot"] - (1 + slope) * zero["level"]
        offset = math.remainder(offset, turn) if turn else offset
        size = dossier["deviation"] + (offset if dossier["is_far"] else 0.0)
        sensors[name] |= {
            "offset": None if dossier["is_far"] else bias + gain * offset,
            "gain": gain * (1 + slope),
            "noise": gain * math.sqrt(dossier["last_noise"]),
            "status": fault or "ok",
            "since": dossier["fault_since"] if fault else None,
            "fault": gain * size if dossier["is_far"] or fault in ("offset", "drifting") else None,
            "resolution": _resolution(dossier["repeats"]) or None,
            "spike_rate": dossier["reliability"]["spike_rate"],
        }
        if fault == "stuck":
            sensors[name]["stuck_at"] = dossier["repeats"]["value"]
        if had_reference and line["count"] > _FIRST_GUESS and not (dossier["is_far"] or declared.get("reference")):
            variance = panel["calibration_error"] + zero["variance"] + dossier["last_noise"] / line["count"]
            sensors[name] |= {"calibrated": True, "calibration_sd": gain * math.sqrt(variance)}
            sensors[name]["comparisons"] = line["count"]
            if line["level_squares"]:
                spread = math.sqrt(line["level_squares"] / line["count"])
                sensors[name] |= {"compared_mean": line["pivot"] + zero["level"], "compared_sd": spread}
    own = state if "learner" in whole.get("kind", {}) else bank
    mean, variance = own["mean"] + panel["centre"] + zero["level"], own["variance"] + panel["systematic"]
    usual = {"usual_mean": panel["usual_level"] + zero["level"], "usual_sd": math.sqrt(panel["level_variance"])}
    return sensors, _number(bank["time"], mean, variance, turn) | usual | {"wander": math.sqrt(panel["tolerance"])}


def _resolution(repeats: _Data) -> float:
    step, reach = repeats["least_change"], repeats["highest"] - repeats["lowest"]
    return float(step) if repeats["changes"] >= _LATTICE_CHANGES and reach > _LATTICE_STEPS * step else 0.0


def _textbook_level(state: _Data, whole: _Data) -> _Described:
    sensors = {
        name: {"offset": declared.get("bias"), "gain": declared.get("gain"), "noise": declared.get("noise")}
        for name, declared in whole["sensors"].items()
    }
    is_known = state["variance"] < math.inf
    return sensors, _number(state["time"], state["mean"], state["variance"], whole["turn"]) if is_known else None


def _witness(witness: _Data, declared: _Data) -> Physical:
    parts, gain = witness["parts"], declared.get("gain", 1.0)
    noises = [gain * math.sqrt(part["usual"]) for part in parts]
    known = {"offset": declared.get("bias"), "gain": gain, "readings": witness["readings"]}
    known["noise"] = _one_or_all(noises) if all(noises) else declared.get("noise")
    noisy = [part["noise"]["noisy"]["since"] for part in parts if part["noise"]["noisy"]["raised"]]
    if witness["stuck"]:
        return known | {"status": "stuck", "since": max(part["repeats"]["since"] for part in parts)}
    if witness["aside"]:
        status, shifts = "offset" if witness["jumped"] else "drifting", [gain * p["shift"]["mean"] for p in parts]
        return known | {"status": status, "since": witness["offset"]["since"], "fault": _one_or_all(shifts)}
    return known | {"status": "noisy", "since": min(noisy)} if noisy else known


def _one_or_all(numbers: list[float]) -> float | list[float]:
    return numbers[0] if len(numbers) == 1 else numbers


def _model(state: _Data, whole: _Data) -> _Described:
    sensors = {name: _witness(witness, whole["sensors"][name]) for name, witness in state["witnesses"].items()}
    return sensors, {"time": state["time"], **state["belief"]} if state["informed"] else None


def _position(state: _Data, whole: _Data) -> _Described:
    sensors, mean, covariance = {}, state["belief"]["mean"], state["belief"]["covariance"]
    for name, witness in state["witnesses"].items():
        sensors[name] = known = _witness(witness, whole["sensors"][name])
        biases, start = state["biases"]["parked"].get(name), state["biases"]["places"].get(name)
        if start is not None:
            biases = [(mean[index], covariance[index][index]) for index in range(start, start + len(witness["parts"]))]
        if biases:
            known["offset"] = _one_or_all([(known["offset"] or 0.0) + known["gain"] * bias for bias, _ in biases])
            known["offset_sd"] = _one_or_all([known["gain"] * math.sqrt(variance) for _, variance in biases])
    size = 2 * whole["kind"].get("dimensions", 2)
    belief = {"time": state["time"], "mean": mean[:size], "covariance": [line[:size] for line in covariance[:size]]}
    belief |= {"origin": state["origin"], "process_noise": math.sqrt(state["agility"]["intensity"])}
    return sensors, belief if state["tracking"] else None


def _named_state(state: _Data, whole: _Data) -> _Described:
    sensors: dict[str, Physical] = {}
    for name, witness in state["witnesses"].items():
        if witness["stuck"] or witness["outvoted"]["raised"]:
            is_steady = not witness["erratic"]["raised"] and 2 * witness["contradictions"] > witness["readings"]
            status = "offset" if is_steady and not isinstance(witness["value"], str) else "noisy"
            status = "stuck" if witness["stuck"] or witness["relapse"] else status
            sensors[name] = {"status": status, "since": witness["outvoted"]["since"]}
            sensors[name] |= {"stuck_at": witness["value"]} if witness["stuck"] else {}
    chances = state["probabilities"]
    if state["focal"] is not None:
        chances = [sum(mass / len(m) for m, mass in state["focal"] if i in m) for i in range(len(chances))]
    belief = {"time": state["time"], "probabilities": dict(zip(whole["kind"]["states"], chances, strict=True))}
    return sensors, belief if state["time"] > -math.inf else None


def _records(state: _Data, whole: _Data) -> _Described:
    kept = ("time", "value", "covariance", "trust")
    return {
        name: {"record": {key: held[key] for key in kept} | held["provenance"]}
        for name, held in state.items()
        if isinstance(held, dict) and "provenance" in held and not held["withdrawn"]
    }, None


# By the tag of an estimator's whole state.
_DESCRIBERS: Final[dict[str, Callable[[_Data, _Data], _Described]]] = {
    "fusion.engine.level_learned:LevelState": _learned_level,
    "fusion.engine.level_textbook:Belief": _textbook_level,
    "fusion.engine.position_track:PositionState": _position,
    "fusion.engine.model:ModelState": _model,
    "fusion.engine.state_estimator:StateBelief": _named_state,
    "dict": _records,
}
