import pytest

from fusion.runtime import units
from fusion.runtime.errors import InputError


@pytest.mark.parametrize("quantity", units._COMMON)
def test_the_common_units_agree_with_pint(quantity):
    for source in units._COMMON[quantity]:
        for target in units._COMMON[quantity]:
            ours = units.conversion(source, target)
            expected = units._registry().Quantity(37.0, source).to(target).magnitude
            assert 37 * ours.scale + ours.offset == pytest.approx(expected, rel=1e-9)


def test_other_units_go_to_pint_and_unlike_ones_are_refused():
    assert units.conversion("inHg", "hPa").scale == pytest.approx(33.8639, rel=1e-5)
    for source, target in [("°C", "hPa"), ("°", "%"), ("furlong", "V")]:
        with pytest.raises(InputError, match="different things"):
            units.conversion(source, target)
