"""An estimate as a Home Assistant device: its discovery message, and the state that its entities read."""

import math
import re
import zlib
from importlib.metadata import version
from typing import Any, Final

from fusion.engine.fields import PLACE, Field, Role, companion, shown
from fusion.engine.record import Record, SensorStatus, Status
from fusion.runtime.config import Config
from fusion.runtime.config.estimate import EstimateConfig
from fusion.runtime.offline.quantities import quantity
from fusion.runtime.units import canonical, measured_in
from fusion_adapters.payloads.statestream import OWN_ENTITIES

# Entities turn unavailable after this many seconds with no state, as when their estimate is no longer configured.
EXPIRY: Final = 180
_VERSION: Final = version("fusion-sensors")
# Home Assistant refuses a class with any other spelling of its unit.
_SPELLINGS: Final = {"degC": "°C", "degF": "°F", "percent": "%", "degree": "°", "knot": "kn"}
_CLASS_OF_QUANTITY: Final = {
    **{name: name for name in ("temperature", "pressure", "speed", "voltage", "current", "power", "energy")},
    **{"length": "distance", "illuminance": "illuminance"},
}
# Where the unit does not settle it, by the unit and a word in the estimate's names.
_CLASS_BY_WORD: Final = {
    "%": {"moisture": "moisture", "soil": "moisture", "humidity": "humidity", "battery": "battery"},
    "ppm": {"co2": "carbon_dioxide"},
    "°": {"wind": "wind_direction"},
    **{unit: {"wind": "wind_speed"} for unit in ("m/s", "km/h", "mph", "kn")},
}


def slug(name: str) -> str:
    """Safe in a topic, an id and a template. A checksum keeps apart the names that would come out alike."""
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return name if plain == name else f"{plain}_{zlib.crc32(name.encode()):08x}".lstrip("_")


def _device_class(name: str, estimate: EstimateConfig, unit: str) -> str | None:
    names = [name, estimate.unit or ""]
    for sensor_name, sensor in estimate.sensors.items():
        names += [sensor_name, str(sensor.field or sensor.topic or ""), sensor.unit or ""]
    words = {word for text in names for word in (quantity(text), *re.findall(r"[a-z]+", text.lower()))}
    by_word = (found for word, found in _CLASS_BY_WORD.get(unit, {}).items() if word in words)
    return next(by_word, _CLASS_OF_QUANTITY.get(measured_in(unit) or ""))


def _unit(field: Field) -> str | None:
    return field.unit and _SPELLINGS.get(canonical(field.unit), canonical(field.unit))


def _sensor(name: str | None, key: str, **settings: Any) -> dict[str, Any]:
    given = {setting: value for setting, value in settings.items() if value is not None}
    return {"platform": "sensor", "name": name, "value_template": f"{{{{ value_json.{key} }}}}", **given}


class Device:
    def __init__(self, name: str, config: Config, device_class: str | None = None) -> None:
        self.name, self._estimate = name, config.estimate_of(name)
        prefix = config.mqtt.prefix
        self.id = OWN_ENTITIES + (slug(name) if prefix == "fusion" else f"{slug(prefix)}_{slug(name)}")
        self.state_topic = f"{prefix}/homeassistant/{name}"
        self._status_topic, self._device_class = config.status_topic(), device_class
        fields = self._estimate.fields
        self._place = [field for field in shown(fields) if field.role in PLACE]
        others = [field for field in shown(fields) if field.role not in PLACE]
        # The entity that bears the device's own name shows the value, or its first part.
        self._main = None if self._place else next((field for field in others if field.path[0] == "value"), None)
        self._further = {slug(field.name): field for field in others if field.name != "value"}
        sds = [field for field in fields if field.role is Role.SD and field.path[0] == "sd"]
        self._sds = sds if len({field.unit for field in sds}) == 1 else sds[:1]
        self._has_probability = any(field.role is Role.PROBABILITY for field in fields)

    def discovery(self) -> dict[str, Any]:
        components = self._value_entities()
        components["status"] = _sensor(
            "Status",
            "status",
            device_class="enum",
            options=[status.value for status in Status],
            entity_category="diagnostic",
            **self._attributes("about"),
        )
        for name in self._estimate.sensors:
            components[f"{slug(name)}_problem"] = {
                **_sensor(f"{name} problem", f"problems['{slug(name)}']", device_class="problem"),
                "platform": "binary_sensor",
                "entity_category": "diagnostic",
                **self._attributes(f"sensors['{slug(name)}']"),
            }
        for key, entity in components.items():
            object_id = self.id if key == "value" else f"{self.id}_{key}"
            # Two underscores, which no slug has, keep `air` + `status` apart from an estimate `air_status`.
            entity.update(unique_id=f"{self.id}__{key}", default_entity_id=f"{entity['platform']}.{object_id}")
            if entity["platform"] != "device_tracker":
                entity.update(state_topic=self.state_topic, expire_after=EXPIRY)
        return {
            "device": {"identifiers": [self.id], "name": self.name, "manufacturer": "fusion", "sw_version": _VERSION},
            "origin": {"name": "fusion", "sw_version": _VERSION},
            "availability": [{"topic": self._status_topic}],
            "components": components,
        }

    def _attributes(self, key: str) -> dict[str, str]:
        template = f"{{{{ value_json.{key} | tojson }}}}"
        return {"json_attributes_topic": self.state_topic, "json_attributes_template": template}

    def _value_entities(self) -> dict[str, dict[str, Any]]:
        entities, main = {}, self._main
        diagnostic = {"state_class": "measurement", "entity_category": "diagnostic"}
        if self._sds:
            # The uncertainty has no class: as a temperature, 0.2 °C would be shown as 32.36 °F.
            entities["uncertainty"] = _sensor(
                "Uncertainty", "sd", unit_of_measurement=_unit(self._sds[0]), **diagnostic
            )
        if main is not None and main.name == "value":
            entities["value"] = self._entity(None, "value", main)
        if self._has_probability:
            entities["probability"] = _sensor("Probability", "probability", unit_of_measurement="%", **diagnostic)
        if any(field.role is Role.LATITUDE for field in self._place):
            entities["value"] = {"platform": "device_tracker", "name": None, **self._attributes("location")}
        else:
            entities |= {axis: self._entity(axis.upper(), axis, f) for axis, f in zip("xyz", self._place, strict=False)}
        for key, field in self._further.items():
            own_key, title = ("value", None) if field is main else (key, field.title)
            entities[own_key] = self._entity(title, f"fields['{key}']", field)
        return entities

    def _entity(self, name: str | None, key: str, field: Field) -> dict[str, Any]:
        if field.role is Role.LABEL:
            return _sensor(name, key, device_class="enum", options=list(field.labels))
        unit = _unit(field)
        device_class = self._device_class if field is self._main or field in self._place else None
        device_class = device_class or (_device_class(self.name, self._estimate, unit) if unit else None)
        state_class: str | None = "total" if device_class == "energy" else "measurement"
        if field.role is Role.ANGLE or device_class == "wind_direction":
            state_class = "measurement_angle" if unit == "°" else None
        return _sensor(name, key, device_class=device_class, state_class=state_class, unit_of_measurement=unit)

    def state(self, record: Record | None) -> dict[str, Any]:
        """Every key is always there, `null` where unknown: a template with an empty result leaves the old number."""
        document = {} if record is None else record.to_dict()
        value = document.get("value")
        sds = [sd for field in self._sds if (sd := field.read(document)) is not None]
        reports = {slug(name): document.get("sensors", {}).get(name, {}) for name in self._estimate.sensors}
        state = {
            "value": value,
            "sd": math.hypot(*sds) if sds else None,
            "status": document.get("status"),
            "about": {"reason": document.get("reason")},
            "problems": {
                key: ("OFF" if report["status"] == SensorStatus.OK else "ON") if report else None
                for key, report in reports.items()
            },
            "sensors": reports,
        }
        if self._further:
            state["fields"] = {key: field.read(document) for key, field in self._further.items()}
        if self._has_probability:
            chance = companion(self._estimate.fields, Role.PROBABILITY, value)
            state["probability"] = chance and round(100 * chance.read(document), 1)
        if self._place:
            state.update(zip("xyz", [*(field.read(document) for field in self._place), None, None], strict=False))
            state["location"] = {"latitude": state["x"], "longitude": state["y"], "gps_accuracy": math.hypot(*sds[:2])}
        return state
