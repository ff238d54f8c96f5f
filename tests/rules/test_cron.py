import random
from datetime import UTC, datetime, timedelta

import pytest

from scheduling.rules.cron import current_and_next, why_bad_cron, why_bad_zone

BERLIN = "Europe/Berlin"  # In 2027 its clocks skip 02:00 to 03:00 on 28 March, and repeat that hour on 31 October.


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


def spans(cron, minutes, now, zone=BERLIN):
    return [
        f"{each.start:%m-%d %H:%M} to {each.end:%m-%d %H:%M}" for each in current_and_next(cron, zone, minutes, at(now))
    ]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("01-09 00:59:59", ["01-09 01:00 to 01-09 03:00"]),
        ("01-09 01:00", ["01-09 01:00 to 01-09 03:00", "01-16 01:00 to 01-16 03:00"]),
        ("01-09 02:59:59", ["01-09 01:00 to 01-09 03:00", "01-16 01:00 to 01-16 03:00"]),
        ("01-09 03:00", ["01-16 01:00 to 01-16 03:00"]),
        ("07-01 00:00", ["07-03 00:00 to 07-03 02:00"]),
    ],
)
def test_a_window_is_open_from_its_start_until_just_before_its_end(now, expected):
    assert spans("0 2 * * SAT", 120, now) == expected


@pytest.mark.parametrize("now", ["03-28 00:30", "03-28 00:59", "03-28 01:00", "03-28 01:45"])
def test_a_start_that_the_clocks_skip_moves_to_the_moment_of_the_change(now):
    assert spans("30 2 * * *", 60, now)[0] == "03-28 01:00 to 03-28 02:00"


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("10-31 00:10", ["10-31 00:30 to 10-31 01:15"]),
        ("10-31 01:10", ["10-31 00:30 to 10-31 01:15", "11-01 01:30 to 11-01 02:15"]),  # 02:10 for the second time.
        ("10-31 01:35", ["11-01 01:30 to 11-01 02:15"]),
    ],
)
def test_a_start_that_the_clocks_repeat_happens_once(now, expected):
    assert spans("30 2 * * *", 45, now) == expected


@pytest.mark.parametrize(
    ("now", "span"), [("03-27 23:00", "03-28 00:00 to 03-28 03:00"), ("10-30 22:00", "10-30 23:00 to 10-31 02:00")]
)
def test_a_window_lasts_its_minutes_across_a_change(now, span):
    assert spans("0 1 * * *", 180, now) == [span]


def test_occurrences_that_touch_are_one():
    assert spans("0 0 * * SAT,SUN", 1440, "01-09 12:00", "UTC") == ["01-09 00:00 to 01-11 00:00"]


@pytest.mark.parametrize("seed", range(10))
def test_what_was_announced_is_what_then_happens(seed):
    chance = random.Random(seed)
    zone, change = chance.choice(
        [(BERLIN, "03-28"), (BERLIN, "10-31"), ("America/New_York", "11-07"), ("Australia/Lord_Howe", "04-04")]
    )
    cron = f"{chance.choice(['0', '30', '*/20'])} {chance.choice(['1', '2', '3', '*', '1-3'])} * * *"
    minutes, now = chance.choice([5, 19]), at(f"{change} 00:00") - timedelta(days=1)
    for _ in range(60):
        coming = current_and_next(cron, zone, minutes, now)[-1]
        assert coming.start > now
        assert current_and_next(cron, zone, minutes, coming.start - timedelta(seconds=1))[-1] == coming
        now = coming.end - timedelta(seconds=1)
        assert current_and_next(cron, zone, minutes, now)[0] == coming


@pytest.mark.parametrize(
    ("cron", "said"),
    [
        ("0 2 * *", "five fields"),
        ("0 0 2 * * SAT", "five fields"),
        ("0 25 * * *", "hour"),
        ("0 2 30 2 *", "day-of-month"),
    ],
)
def test_a_bad_expression_says_what_is_wrong(cron, said):
    assert said in why_bad_cron(cron)


@pytest.mark.parametrize("zone", ["Berlin", "", "../UTC", "localtime", "Europe"])
def test_only_zones_of_the_database_are_taken(zone):
    assert "is not a time zone" in why_bad_zone(zone)
    assert (why_bad_zone(BERLIN), why_bad_cron("0 2 * * sat")) == ("", "")
