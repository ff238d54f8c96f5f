"""An open page in Chromium: refreshing, alarms, times, the theme and a phone's width."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.conf import settings
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from scheduling.models import Cluster, Override, Policy
from tests.pages import seed
from tests.pages.site import addresses

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def visit(page, live_server, admin):
    Policy(pk=1, poll_seconds=3600).save()  # Nothing polls here, and the rows must stay fresh.
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": admin.cookies[name].value, "url": live_server.url}])
    page.clock.install()
    return lambda path: page.goto(f"{live_server.url}{path}")


def next_refresh(page):
    page.clock.fast_forward(5000)


def test_a_refresh_keeps_scroll_focus_typed_text_and_the_dialog(page, visit):
    seed.fleet(clusters=30)
    visit("/")
    page.get_by_label("Search").fill("half typed")
    row = page.get_by_role("row").filter(has_text="member-29")
    row.get_by_role("link", name="Hold taint on").click()
    page.get_by_label("Reason").press_sequentially("Network wo")
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0

    Cluster.objects.get(name="member-29").pending_groups.update(count=4321)
    next_refresh(page)
    expect(row).to_contain_text("4,321")
    page.keyboard.type("rk")
    expect(page.get_by_label("Reason")).to_have_value("Network work")
    expect(page.get_by_label("Search")).to_have_value("half typed")
    assert page.evaluate("scrollY") == scrolled

    page.keyboard.press("Escape")
    Cluster.objects.filter(name="member-29").update(judged_state="not_ready")
    next_refresh(page)
    expect(page.locator("tbody tr").nth(1)).to_contain_text("member-29")
    expect(row.get_by_role("link", name="Hold taint on")).to_be_focused()
    expect(page).to_have_title(re.compile(r"^\(2 not ready\) Fleet"))


def test_a_holds_preview_follows_the_start_as_it_is_typed(page, visit):
    cluster = seed.cluster("east")
    seed.override(cluster, "taint")
    visit(f"/clusters/{cluster.pk}/")
    page.get_by_role("link", name="Hold taint off").click()
    page.get_by_label("Reason").fill("Typed first")
    start, preview = page.locator("#id_starts_at"), page.locator(".preview")
    for typed, promise in (
        (f"{datetime.now(UTC) + timedelta(days=2):%Y-%m-%dT%H:%M}", "until it starts"),
        ("", "replaces"),
    ):
        start.fill(typed)
        expect(preview).to_contain_text(promise)
    expect(page.get_by_label("Reason")).to_have_value("Typed first")


def test_a_refresh_keeps_ticks_and_they_choose_the_clusters(page, visit):
    seed.fleet(clusters=3)
    visit("/settings/modes/")
    page.get_by_label("Tick member-0").check()
    page.get_by_label("Tick member-2").check()
    seed.cluster("a-new-one")
    next_refresh(page)
    expect(page.locator("#count")).to_have_text("5 clusters")
    page.get_by_role("button", name="Change ticked").click()
    page.get_by_role("group", name="Cleanup mode").get_by_label("enforce").check()
    page.get_by_role("button", name="Save modes").click()
    expect(page.locator("tbody .enforce")).to_have_count(2)
    assert [each.name for each in Cluster.objects.filter(cleanup_mode="enforce")] == ["member-0", "member-2"]


@pytest.mark.parametrize("path", ["/", "/fit/"])
def test_an_unreachable_server_and_an_ended_session_are_loud(page, visit, browser_errors, path):
    seed.cluster("one")
    visit(path)
    title = page.title()
    page.context.set_offline(True)
    next_refresh(page)
    expect(page.get_by_text("Schedwatch cannot be reached")).to_be_visible()
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    expect(page).to_have_title(f"Not live · {title}")

    page.context.set_offline(False)
    next_refresh(page)
    expect(page.get_by_text("Schedwatch cannot be reached")).to_be_hidden()
    expect(page).to_have_title(title)

    Session.objects.all().delete()
    next_refresh(page)
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    page.close()  # Or its next refresh adds an error.
    assert all("DISCONNECTED" in error or "401" in error for error in browser_errors)
    browser_errors.clear()


def test_an_action_that_is_refused_or_lost_says_so_and_keeps_the_reason(page, visit, browser_errors):
    visit(addresses(seed.fleet())["cluster"])
    page.get_by_role("link", name="Hold taint on").click()
    page.get_by_role("button", name="Hold the taint on").click()
    expect(page.get_by_text("Say why")).to_be_visible()
    expect(page.get_by_label("Reason")).to_be_focused()

    page.get_by_label("Reason").fill("Network work")
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("The server did not answer")
    expect(page.get_by_label("Reason")).to_have_value("Network work")
    assert not Override.objects.filter(kind="taint").exists()
    page.close()  # Or its next refresh adds an error.
    assert all(re.search("DISCONNECTED|htmx:", error) for error in browser_errors)
    browser_errors.clear()


def test_times_are_in_the_readers_zone_and_countdowns_run(page, visit):
    cluster = seed.cluster("one")
    seed.override(cluster, created_at=datetime(2026, 3, 4, 20, 30, tzinfo=UTC))
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    visit("/overrides/")
    expect(page.locator("[data-label=Placed]")).to_have_text("Mar 5, 05:30")
    page.route("**/overrides/", lambda route: None)  # No refresh answers, so only the page's own clock can do it.
    page.clock.fast_forward("30:30")
    expect(page.locator("[data-label=Ends]")).to_have_text("in 29 min")


def test_the_theme_follows_the_system_until_it_is_switched(page, visit):
    page.emulate_media(color_scheme="dark")
    visit("/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_filters_and_views_go_into_the_address(page, visit):
    urls = addresses(seed.fleet(clusters=2))
    visit("/")
    page.get_by_label("State", exact=True).select_option("not_ready")
    expect(page).to_have_url(re.compile(r"/\?state=not_ready$"))
    visit(urls["cluster"])
    page.get_by_role("link", name="By pool").click()
    expect(page.locator("#heat")).to_contain_text("pool-0")
    expect(page).to_have_url(re.compile(r"\?group=pool$"))


def test_every_page_fits_a_phone_and_breaks_no_policy(page, visit):
    urls = addresses(seed.fleet(clusters=2, rows=3, text="-" + "x" * 60))
    page.set_viewport_size({"width": 360, "height": 740})
    too_wide = []
    for name in urls.keys() - {"pulse", "elsewhere", "export_policy"}:
        visit(urls[name])
        if page.evaluate("document.documentElement.scrollWidth") > 360:
            too_wide.append(name)
    assert too_wide == []


def test_an_override_is_planned_in_the_browsers_zone_and_cancelled(page, visit):
    cluster, day = seed.cluster("east"), datetime.now(UTC) + timedelta(days=30)
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    visit(f"/clusters/{cluster.pk}/")
    page.get_by_role("link", name="Hold taint on").click()
    page.get_by_label("Reason").fill("Upgrade")
    page.get_by_role("dialog").get_by_label("From").fill(f"{day:%Y-%m-%d}T19:00")
    page.get_by_role("button", name="Hold the taint on").click()
    expect(page.locator("#outcome")).to_contain_text("Nothing changes until it starts")
    assert [f"{at:%H:%M}" for at in Override.objects.values_list("starts_at", "expires_at").get()] == ["10:00", "11:00"]

    visit("/overrides/")
    page.locator("#ahead").get_by_role("link", name="Cancel").click()
    page.get_by_label("Reason").fill("Put off")
    page.get_by_role("button", name="Cancel the override").click()
    expect(page.locator("#outcome")).to_contain_text("will not start")
    assert Override.objects.get().cancelled


def test_after_back_a_menu_shows_the_filter_that_applies(page, visit):
    seed.fleet()
    visit("/nodes/")
    page.get_by_label("Cordoned").select_option("true")
    expect(page).to_have_url(re.compile("cordoned=true"))
    page.go_back()
    expect(page.get_by_label("Cordoned")).to_have_value("")
