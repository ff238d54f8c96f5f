import pytest
from playwright.sync_api import expect

from dashboard.accounts.links import first_admin_link
from tests.accounts.helpers import LOGIN, PASSWORD, bearer, change_cookies, gets_in

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]


def sign_in(page, live_server, name, password):
    change_cookies(page)
    page.goto(f"{live_server.url}{LOGIN}?next=/accounts/tokens/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def test_from_the_first_link_to_a_second_user_who_is_then_disabled(page, live_server):
    page.goto(first_admin_link(live_server.url))
    expect(page.get_by_text("That link works only once")).to_be_visible()
    page.goto(f"{live_server.url}/accounts/password/")
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    page.get_by_role("button", name="Set password").click()
    expect(page.get_by_text("Your password is set")).to_be_visible()

    page.goto(f"{live_server.url}/accounts/users/add/")
    page.get_by_label("Name", exact=True).fill("on-call")
    page.get_by_label("Role").select_option("operator")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Add user").click()
    expect(page.get_by_text("Added on-call")).to_be_visible()

    sign_in(page, live_server, "on-call", PASSWORD)
    tokens = []
    for name in ("kept", "<b>revoked</b>"):
        page.get_by_role("link", name="New token").click()
        expect(page.get_by_label("Role").locator("option")).to_have_text(["Viewer", "Operator"])
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_role("button", name="Make token").click()
        tokens.append(bearer(page.locator(".secret pre").inner_text()))
        page.get_by_role("link", name="Done").click()
        expect(page.get_by_role("cell", name=name, exact=True)).to_be_visible()
    page.get_by_role("link", name="Revoke <b>revoked</b>").click()
    expect(page.get_by_role("dialog")).to_contain_text("“<b>revoked</b>”")
    page.get_by_role("button", name="Revoke the token").click()
    expect(page.locator("#count")).to_have_text("1 token")
    assert [gets_in(token) for token in tokens] == [True, False]
    their_cookies = page.context.cookies()

    sign_in(page, live_server, "admin", PASSWORD)
    page.wait_for_url(f"{live_server.url}/accounts/tokens/")
    page.goto(f"{live_server.url}/accounts/users/")
    page.get_by_role("link", name="on-call", exact=True).click()
    page.get_by_label("Enabled").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="on-call")).to_contain_text("Disabled")
    assert not gets_in(tokens[0])
    change_cookies(page, their_cookies)
    page.goto(f"{live_server.url}/accounts/tokens/")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_wrong_passwords_end_in_a_lock(page, live_server, viewer, browser_errors):
    for _ in range(4):
        sign_in(page, live_server, "viewer", "wrong")
        expect(page.get_by_text("The name or the password is wrong.")).to_be_visible()
    for password in ("wrong", PASSWORD):
        sign_in(page, live_server, "viewer", password)
        expect(page.get_by_role("heading", name="Too many tries")).to_be_visible()
    assert all("429" in error for error in browser_errors)
    browser_errors.clear()
