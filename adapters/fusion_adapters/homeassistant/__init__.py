"""Shows each estimate in Home Assistant, by MQTT discovery."""
