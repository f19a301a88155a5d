"""All estimates' state, and what of it still holds under other declarations. See docs/reference/stored-state.md."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fusion.engine.channel import Channel
from fusion.engine.declarations import Change, change_between
from fusion.engine.derived import Derived
from fusion.engine.fleet import fleet_of
from fusion.engine.packed import Packed, load_packed, pack, told_in
from fusion.engine.record import FORGOTTEN, Event, Output
from fusion.engine.roster import Roster
from fusion.engine.saving import load_channel, save_channel
from fusion.engine.stored import ENGINE, STATE_VERSION, NewerStateError
from fusion.engine.version1 import newest_time, upgraded, upgraded_estimate


def saved_state(roster: Roster, derived: Derived, skipped: Counter[str], may_pack: bool) -> dict[str, Any]:
    """Strict JSON data, but where it `may_pack`, an estimate may be a `Packed`, or left out if nothing has happened."""
    estimates: dict[str, Any] = {}
    for name in list(roster.entries):
        entry = roster.entries[name]
        if may_pack and isinstance(entry, Channel) and roster.packs():
            entry = pack(entry, roster.form(name)) or entry
        if not may_pack or isinstance(entry, Channel):
            estimates[name] = _saved(roster, name)
        elif entry is not None:
            estimates[name] = entry
    return {
        "version": STATE_VERSION,
        "skipped": dict(skipped),
        "declared": roster.declared,
        "farewells": ENGINE.encode(roster.untold),
        "paused": roster.pauses.save(),
        "estimates": estimates,
        **({"derived": derived.save()} if derived.specs else {}),
    }


def _saved(roster: Roster, name: str) -> dict[str, Any]:
    saved: list[dict[str, Any]] = []
    out: list[Output] = []
    roster.contained(name, lambda channel, _: saved.append(save_channel(channel)), out)
    roster.tell_later(out)
    return saved[0] if saved else save_channel(roster.channel(name))


def restore(roster: Roster, derived: Derived, skipped: Counter[str], saved: Mapping[str, Any]) -> None:
    """Fills these, which are new, from a `saved_state`. An estimate may be a function that gives its state."""
    version = saved.get("version")
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"`saved` must be a result of `save()`, but its version is {version!r}")
    if version > STATE_VERSION:
        raise NewerStateError("learned state", version, STATE_VERSION)
    given, states = saved, saved["estimates"]
    if version == 1:
        saved = upgraded(given)
    skipped.update(saved["skipped"])
    roster.untold = ENGINE.decode(saved["farewells"])
    declared, fleets = saved["declared"], roster.fleets
    changes = {
        name: change_between(declared[name], new, roster.specs[name])
        for name, new in roster.declared.items()
        if name in declared
    }
    # Where a limit was lowered, the members that spoke last are the ones kept.
    for name in sorted(states, key=lambda name: (-_heard(_opened(states[name]), version), name)):
        fleet = None if name in declared else fleet_of(name, declared)
        if fleet in fleets and not fleets[fleet].keeps(fleet, name):
            continue
        state = upgraded_estimate(name, _opened(states[name]), given) if version == 1 else _opened(states[name])
        change = changes.get(fleet or name)
        fits = (fleet or name) in changes and (change is None or change.fits)
        if fits and fleet in fleets and roster.sizes[fleet] < fleets[fleet].limit:
            roster.enrol(name, fleet)
        if fits and name in roster.entries:
            _load(roster, name, state, change)
        elif name not in roster.entries:
            told = told_in(state) if isinstance(state, Packed) else state["told"]
            reason = "it is no longer declared" if fleet is None else "its fleet's configuration changed"
            if told["status"] is not None:
                roster.untold.append(Event(ENGINE.decode(told["until"]), name, None, FORGOTTEN, told["status"], reason))
    changed = {name for name in derived.specs if name not in changes or changes[name] is not None}
    records = [record for name in sorted(roster.entries if derived.specs else ()) if (record := roster.latest(name))]
    roster.untold += derived.load(saved.get("derived", {}), records, changed)


def _opened(state: Any) -> Any:
    return state() if callable(state) else state


def _heard(state: Any, version: int) -> float:
    """The time of the newest reading."""
    if version == 1:
        return newest_time(state)
    return state.heard if isinstance(state, Packed) else float(ENGINE.decode(state["timeline"]["newest"]))


def _load(roster: Roster, name: str, state: Any, change: Change | None) -> None:
    if isinstance(state, Packed) and change is None and roster.adopt(name, state):
        if state.latest is None:  # unpacking works out a record that could not be stored
            roster.settle(roster.channel(name))
        return
    out: list[Output] = []
    channel = roster.channel(name)
    (load_packed if isinstance(state, Packed) else load_channel)(channel, state, change, out)
    roster.tell_later(out)
    roster.settle(channel)
