"""Builds a recorded configuration again, though the files and packages that it names may have gone since."""

import json
from pathlib import Path
from typing import Any, Final, NamedTuple

from fusion.runtime.config import Config
from fusion.runtime.config.alike import values_of
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError

# A change to one of these makes a sensor another device. The engine judges changes to all that it is told itself.
_ORIGIN: Final = ("topic", "format", "field", "unit")


class Rebuilt(NamedTuple):
    config: Config
    faults: dict[str, str]  # why each estimate that is not as recorded could not be built
    replaced: list[tuple[str, str]]  # the sensors of those that `config` takes from another device


def declarations_of(config: Config) -> dict[str, Any]:
    """As they come back from the journal."""
    plain: dict[str, Any] = json.loads(config.declarations_text())
    return plain


def origins(config: Config, name: str) -> dict[str, list[Any]]:
    """The device that each input of an estimate reads."""
    if name not in config.estimates:
        return {}
    keys = [values_of(config.estimates, name, key) for key in _ORIGIN]
    return {sensor: [values[sensor] for values in keys] for sensor in keys[0]}


def build(declarations: dict[str, Any], folder: Path) -> Config:
    """Relative paths start at `folder`. Raises `InputError` alone."""
    try:
        return validate(Config, declarations, folder=folder)
    except Exception as error:  # it may name another package's code, which may raise anything
        raise InputError("; ".join(str(error).splitlines())) from None


def rebuild(declarations: dict[str, Any], present: Config) -> Rebuilt:
    """An estimate that cannot be built is declared as in `present`, or left out if that lacks it."""
    if json.dumps(declarations) == present.declarations_text():
        return Rebuilt(present, {}, [])
    folder = present.resolve(Path())
    try:
        return Rebuilt(build(declarations, folder), {}, [])
    except InputError as error:
        whole = str(error)
    stand_ins = declarations_of(present)
    recorded, faults = declarations["estimates"], {}
    tables: dict[str, Any] = {}
    formulas = {name: table for name, table in recorded.items() if "formula" in table}
    for name in sorted(recorded, key=formulas.__contains__):
        table = recorded[name]
        try:
            build(declarations | {"estimates": tables | formulas if name in formulas else {name: table}}, folder)
            tables[name] = table
        except InputError as error:
            faults[name] = str(error)
            if name in stand_ins["estimates"]:
                tables[name] = stand_ins["estimates"][name]
    try:
        config = build(declarations | {"estimates": tables}, folder)
    except InputError:  # none is left, or they do not go together
        config, tables, faults = present, stand_ins["estimates"], dict.fromkeys(recorded, whole)
    replaced = [
        (name, sensor)
        for name in faults
        if name in tables
        for table in ("sensors", "covariates")
        for sensor, now in tables[name].get(table, {}).items()
        if any(recorded[name].get(table, {}).get(sensor, now).get(key) != now.get(key) for key in _ORIGIN)
    ]
    return Rebuilt(config, faults, replaced)
