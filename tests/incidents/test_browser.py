"""Choosing a window and reading a chart in Chromium."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from scheduling.models import StateChange
from tests.pages import seed
from tests.pages.test_live import next_refresh, visit  # noqa: F401

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]

START = datetime.now(UTC).replace(hour=10, minute=0, second=0, microsecond=0) - timedelta(days=1)
MINUTE = timedelta(minutes=1)


@pytest.fixture
def chart(page, visit):  # noqa: F811
    """An hour from 19:00 in Tokyo, with an outage from minute 30 to 34."""
    cluster = seed.cluster("east")
    for minute in range(60):
        down = 30 <= minute < 34
        nothing = {name: {} for name in ("allocatable", "used", "reserved")}
        nodes = {"all": 10, "usable": 0 if down else 10}
        cluster.samples.create(at=START + minute * MINUTE, pending_pods=40 * down, nodes=nodes, **nothing)
    for minute, state in ((-60, "ready"), (30, "not_ready"), (34, "ready")):
        StateChange.record(cluster, state, f"At minute {minute}.", START + minute * MINUTE)
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    visit(
        f"/clusters/{cluster.pk}/?from={START:%Y-%m-%d}T19:00&to={START:%Y-%m-%d}T20:00"
    )  # As a person would type it.
    expect(page).to_have_url(re.compile(r"T10:00:00Z&to=.*T11:00:00Z$"))
    found = page.locator("#chart-waiting-pods .chart")
    found.scroll_into_view_if_needed()
    return found


def minutes(page):
    query = dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))
    return [(datetime.fromisoformat(query[name]) - START) / MINUTE for name in ("from", "to")]


def test_hovering_gives_values_and_dragging_chooses_the_window_of_the_timeline_too(page, chart):
    box = chart.bounding_box()

    def move(minute):
        page.mouse.move(box["x"] + box["width"] * minute / 60, box["y"] + 50)

    move(31.5)
    expect(page.locator(".chart-tip")).to_contain_text(re.compile("19:31:00.*Without a node 40.*Not ready"))
    next_refresh(page)
    page.mouse.down()
    move(20)
    page.mouse.up()
    assert minutes(page) == pytest.approx([20, 31.5], abs=0.3)
    expect(page.locator("#timeline li")).to_have_text([re.compile("At minute 30")])
    expect(page.get_by_label("From", exact=True)).to_have_value(re.compile("T19:(19|20)"))
    page.go_back()
    expect(page.locator("#timeline li")).to_have_count(2)
    expect(page.get_by_label("From", exact=True)).to_have_value(re.compile("T19:00"))


def test_the_keyboard_reads_and_zooms(page, chart):
    chart.focus()
    for key in ("Home", *["PageDown"] * 3):
        page.keyboard.press(key)
    expect(page.locator(".chart-tip")).to_contain_text("Without a node 40")
    for key in ("Shift+ArrowRight", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert minutes(page) == [30, 32]
    expect(chart).to_be_focused()


def test_typed_times_are_the_readers_and_survive_a_refresh_and_a_filter(page, chart):
    page.get_by_role("link", name="In the history").click()
    expect(page.locator("#count")).to_have_text("2 events")
    page.get_by_label("From", exact=True).fill(f"{START:%Y-%m-%d}T19:32")
    next_refresh(page)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#count")).to_have_text("1 event")
    page.get_by_label("Category").select_option("state")
    expect(page).to_have_url(re.compile("category=state"))
    assert minutes(page) == [32, 60]

    page.get_by_role("link", name="Week").click()
    expect(page.locator("#count")).to_have_text("3 events")
    start, end = minutes(page)
    assert end - start == pytest.approx(7 * 1440, abs=0.1)
    page.get_by_role("button", name="Last night").click()
    expect(page).to_have_url(re.compile(r"T09:00:00Z.*T00:00:00Z"))
