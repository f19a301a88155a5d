import pytest

from fusion.runtime.config import load_config
from fusion.runtime.errors import InputError
from fusion.runtime.units import conversion


@pytest.fixture
def load(tmp_path):
    def load(estimate="", sensor="", encoding="utf-8"):
        path = tmp_path / "fusion.toml"
        text = f"[estimates.air]\n{estimate}\n[estimates.air.sensors]\nnorth = {{ {sensor} }}\n"
        path.write_text(text, encoding=encoding, newline="\r\n")
        return load_config(path).to_engine()["air"]

    return load


@pytest.mark.parametrize(
    ("estimate", "sensor", "message"),
    [
        ("", "nosie = 1", "estimates.air.sensors.north.nosie: unknown key; did you mean 'noise'?"),
        ('kind = "levl"', "", "estimates.air.kind: 'levl' is not a kind of estimate; did you mean 'level'?"),
        ("", "trust = 2", "north.trust: this must be less than or equal to 1, not 2"),
        ("", "noise = nan", "north.noise: this must be a finite number"),
        ('window = "5 parsecs"', "", "estimates.air.window: '5 parsecs' is not a duration"),
        ('unit = "°C"', 'unit = "hPa"', "north.unit: hPa cannot be converted to °C"),
        ('unit = "°C"', 'unit = "wibbles"', "north.unit: 'wibbles' is not a known unit"),
        ("range = [5, 1]", "", "estimates.air: range must be [lowest, highest]"),
        ("learn = false", "", "needs `process_noise`"),
        ("", 'topic = "a/#/b"', "north.topic: 'a/#/b' is not an MQTT topic"),
        ("unit = ", "", "not valid TOML"),
        ('unit\u00a0= "°C"', "", "(at line 2, column 5); there is a non-breaking"),
        ("unit = “°C”", "", "curly quotation mark"),
        ("", r'column = "C:\Users"', "single quotes"),
        ("", r'column = "C:\logs"', "single quotes"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(load, estimate, sensor, message):
    with pytest.raises(InputError) as caught:
        load(estimate, sensor)
    assert "fusion.toml: " in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_sizes_and_durations_are_converted(load, encoding):
    air = load('unit = "°C"\nwindow = "250ms"', 'unit = "°F", noise = 0.9, timeout = "1h 30m"', encoding)
    assert (air.unit, air.window, air.sensors["north"].timeout) == ("°C", 0.25, 5400)
    assert air.sensors["north"].noise == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [(68, "F", "ºC", 20), (293.15, "K", "℃", 20), (101.325, "kPa", "hPa", 1013.25), (18, "km/h", "m/s", 5)],
)
def test_units(value, source, target, expected):
    units = conversion(source, target)
    assert value * units.scale + units.offset == pytest.approx(expected, abs=1e-9)
