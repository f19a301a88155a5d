import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from fusion.runtime.errors import InputError
from log_support import T0

PARIS = ZoneInfo("Europe/Paris")
AFTERNOON = datetime(2026, 3, 14, 15, 4, tzinfo=UTC).timestamp()
CLOCKS_GO_BACK = datetime(2026, 10, 25, 1, tzinfo=UTC).timestamp()


def times(folder, cells, heading="time", **options):
    """In the order of the rows."""
    table = f"{heading}\ta\n" + "".join(f"{cell}\t{n}\n" for n, cell in enumerate(cells))
    folder.last = folder.read(table, **options)
    return [sample.time for sample in sorted(folder.last.logs.samples(), key=lambda sample: sample.value)]


def in_paris(instants):
    return [f"{datetime.fromtimestamp(instant, PARIS):%Y-%m-%d %H:%M}" for instant in instants]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-14T15:04:00Z", "2026-03-14t15:04z", "2026-03-14 20:34+0530", "2026-03-14 15:04:00 UTC"),
        *("2026/03/14 15:04", "2026-03-14 15.04.00", "20260314150400", "20260314T150400Z", "2026-3-14_15:04"),
        *("14.03.2026 15:04", "14/03/26 15:04:00,000", "3/14/2026 3:04 PM", "3/14/2026, 3:04:00\u202fpm"),
        *("14 Mar 2026 15:04", "14-Mar-26 15:04", "March 14, 2026 at 3:04 p.m.", "Sat Mar 14 15:04:00 2026"),
        *("Sat, 14 Mar 2026 16:04:00 +0100", "2026-03-14 10:04 GMT-5", "1773500640", "1773500640,0"),
        *("1773500640000", "1773500640000000", "1773500640000000000", "1.77350064e9"),
    ],
)
def test_the_usual_spellings_are_one_instant(folder, spelling):
    assert times(folder, [spelling]) == [AFTERNOON]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %H:%M", "%d %b %Y %H:%M:%S.%f"])
def test_a_long_log_keeps_its_instants_across_a_change_of_the_clocks(folder, spelling):
    instants = [CLOCKS_GO_BACK + 120 * n for n in range(-6_000, 6_000)]
    cells = [datetime.fromtimestamp(instant, PARIS).strftime(spelling) for instant in instants]
    assert times(folder, cells, zone=PARIS) == instants


def test_noon_midnight_and_the_end_of_a_day(folder):
    cells = ["3/14/2026 12:00 AM", "3/14/2026 12:00 PM", "3/14/2026 24:00", "3/14/2026 25:00", "2/30/2026 1:00"]
    midnight = AFTERNOON - 15 * 3600 - 240
    assert times(folder, cells) == [midnight, midnight + 43_200, midnight + 86_400]
    assert folder.last.tally.skipped["malformed"] == 2


def test_day_or_month_first_is_settled_by_any_row_or_else_by_the_option(folder):
    cells = ["10/03/2026 12:00"] * 500
    with pytest.raises(InputError, match=r"line 2: '10/03/2026 12:00'.*--date-order dmy"):
        times(folder, cells)
    assert times(folder, cells, date_order="dmy")[0] == T0
    assert times(folder, [*cells, "13/03/2026 12:00"])[0] == T0
    assert "day first" in folder.last.said
    assert times(folder, [*cells, "10/13/2026 12:00"])[0] == datetime(2026, 10, 3, 12, tzinfo=UTC).timestamp()


def test_the_zone_that_was_taken_is_named(folder):
    assert times(folder, ["2026-03-10 12:00"]) == [T0]
    assert "took them as UTC; --timezone" in folder.last.said
    assert times(folder, ["2026-03-10 13:00"], zone=PARIS) == [T0]
    assert "Europe/Paris" in folder.last.said
    assert times(folder, ["2026-03-10 07:00"], "Date Time, GMT-05:00", zone=PARIS) == [T0]
    assert times(folder, ["2026-03-10T12:00Z"], zone=PARIS) == [T0]
    assert not folder.last.said


def test_an_abbreviation_needs_its_zone(folder):
    cells = ["2026-10-25 02:30 CET", "2026-10-25 02:30 CEST"]
    assert times(folder, cells, zone=PARIS) == [CLOCKS_GO_BACK + 1800, CLOCKS_GO_BACK - 1800]
    with pytest.raises(InputError, match="--timezone"):
        times(folder, cells)


@pytest.mark.parametrize("step", [600, 1800, 3600, -600, -3600])
def test_the_order_of_rows_settles_the_repeated_hour(folder, step):
    instants = [CLOCKS_GO_BACK + n * step for n in range(-12, 12)]
    assert times(folder, in_paris(instants), zone=PARIS) == instants


def test_a_repeated_hour_that_order_does_not_settle_names_the_option(folder):
    shuffled = random.Random(1).sample(in_paris(CLOCKS_GO_BACK + n * 600 for n in range(-12, 12)), 24)
    for cells in (shuffled, ["2026-10-25 01:30", "2026-10-25 02:30", "2026-10-25 03:30"], ["2026-10-25 02:30"]):
        with pytest.raises(InputError, match=r"came twice in Europe/Paris.*--repeated-hour"):
            times(folder, cells, zone=PARIS)
    assert times(folder, cells, zone=PARIS, repeated_hour="first") == [CLOCKS_GO_BACK - 1800]
    assert times(folder, cells, zone=PARIS, repeated_hour="second") == [CLOCKS_GO_BACK + 1800]


def test_a_time_that_spring_skipped_is_refused(folder):
    with pytest.raises(InputError, match=r"never came.*--timezone"):
        times(folder, ["2026-03-29 02:30"], zone=PARIS)


def test_small_numbers_are_seconds_unless_the_heading_or_an_option_says_otherwise(folder):
    assert times(folder, ["0.5", "1500"]) == [0.5, 1500]
    assert times(folder, ["500", "1500"], "time (ms)") == [0.5, 1.5]
    assert times(folder, ["46091.5"]) == [46091.5]
    assert "--date-order serial" in folder.last.said
    assert times(folder, ["46091.5"], date_order="serial") == [T0]
