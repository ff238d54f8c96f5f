import re
from datetime import timedelta
from urllib.parse import urlencode

import pytest
import time_machine
from django.conf import settings
from django.test import Client, RequestFactory
from django.test.client import ClientHandler
from django.utils import timezone

from dashboard.accounts.links import make_link
from dashboard.accounts.users import change_user
from dashboard.wsgi import behind_proxy
from tests.accounts.helpers import LOGIN, NEW_PASSWORD, PASSWORD, gets_in, session_of


def sign_in(name, password, address="192.0.2.1", **fields):
    return Client(REMOTE_ADDR=address).post(LOGIN, {"username": name, "password": password, **fields})


def lock_out(name):
    return [sign_in(name, "wrong").status_code for _ in range(5)]


def test_the_right_password_leads_to_the_page_that_was_asked_for(viewer):
    response = sign_in("viewer", PASSWORD, next="/accounts/tokens/")
    assert response.url == "/accounts/tokens/"
    assert gets_in(response.client)


def test_next_cannot_lead_to_another_site(viewer):
    assert sign_in("viewer", PASSWORD, next="https://example.org/").url == "/"


@pytest.mark.parametrize("name", ["viewer", "nobody"])
def test_a_refusal_does_not_tell_whether_the_name_exists(viewer, name):
    response = sign_in(name, "wrong")
    assert "The name or the password is wrong." in response.text
    assert not gets_in(response.client)


def test_five_wrong_passwords_lock_the_name_for_a_quarter_of_an_hour(viewer):
    assert lock_out("viewer") == [200, 200, 200, 200, 429]
    with time_machine.travel(timezone.now() + timedelta(minutes=14)):
        response = sign_in("viewer", PASSWORD)
        assert response.status_code == 429
        assert "15 minutes" in response.text
        assert not gets_in(response.client)
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert gets_in(sign_in("viewer", PASSWORD).client)


def test_a_link_lifts_the_lock_in_the_browser_that_opens_it(viewer):
    browser = sign_in("viewer", PASSWORD).client

    def again(password):
        browser.post("/accounts/logout/")
        return browser.post(LOGIN, {"username": "viewer", "password": password}).status_code

    assert [again("wrong") for _ in range(5)][-1] == 429
    browser.get(make_link(viewer, "http://testserver"))
    assert again(PASSWORD) == 302


def test_respelling_the_name_does_not_pass_the_lock(viewer):
    lock_out("viewer")
    assert sign_in(" \N{FULLWIDTH LATIN SMALL LETTER V}iewer ", PASSWORD).status_code == 429


def test_a_lock_shuts_out_no_other_name_or_address(viewer, admin):
    lock_out("admin")
    assert gets_in(sign_in("admin", PASSWORD, address="192.0.2.2").client)
    assert gets_in(sign_in("viewer", PASSWORD).client)


def test_changing_the_address_buys_only_so_many_guesses(viewer, admin):
    guesses = [sign_in("admin", "wrong", address=f"198.51.100.{n}").status_code for n in range(50)]
    assert guesses == [200] * 49 + [429]
    assert "from many addresses" in sign_in("admin", PASSWORD).text
    assert gets_in(sign_in("viewer", PASSWORD).client)
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert gets_in(sign_in("admin", PASSWORD).client)


def test_one_address_cannot_lock_a_name_for_everyone(viewer):
    for _ in range(12):
        lock_out("viewer")
    assert gets_in(sign_in("viewer", PASSWORD, address="192.0.2.2").client)


def test_trying_many_names_from_one_address_is_limited(viewer, settings):
    settings.PASSWORD_CHECKS_PER_MINUTE = 3
    with time_machine.travel(timezone.now(), tick=False):
        assert [sign_in(f"name-{n}", "wrong").status_code for n in range(4)] == [200, 200, 200, 429]
        assert gets_in(sign_in("viewer", PASSWORD, address="192.0.2.2").client)


def test_signing_in_needs_a_csrf_token(viewer):
    response = Client(enforce_csrf_checks=True).post(LOGIN, {"username": "viewer", "password": PASSWORD})
    assert response.status_code == 403
    assert "reload the page and try again" in response.text


def test_signing_out_needs_a_post(viewer):
    client = session_of(viewer)
    assert client.get("/accounts/logout/").status_code == 405
    assert gets_in(client)
    assert client.post("/accounts/logout/").url == LOGIN
    assert not gets_in(client)


def change_password(client, old, new):
    return client.post("/accounts/password/", {"old_password": old, "new_password1": new, "new_password2": new})


def test_a_new_password_ends_only_the_other_sessions(viewer):
    here, elsewhere = session_of(viewer), session_of(viewer)
    assert change_password(here, PASSWORD, NEW_PASSWORD).status_code == 302
    assert gets_in(here)
    assert not gets_in(elsewhere)
    assert gets_in(sign_in("viewer", NEW_PASSWORD).client)


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [("wrong", NEW_PASSWORD, "old_password"), (PASSWORD, "eleven char", "new_password2")],
)
def test_a_refused_change_keeps_the_password(viewer, old, new, field):
    assert list(change_password(session_of(viewer), old, new).context["form"].errors) == [field]
    viewer.refresh_from_db()
    assert viewer.check_password(PASSWORD)


def from_peer(peer, claimed, password, cookies=""):
    """Sign in through the server's handling of proxy headers, and return the status."""
    body = urlencode({"username": "admin", "password": password, "csrfmiddlewaretoken": "a" * 32})
    cookies = f"{settings.CSRF_COOKIE_NAME}={'a' * 32}; {cookies}"
    extra = {"REMOTE_ADDR": peer, "HTTP_X_FORWARDED_FOR": claimed, "HTTP_COOKIE": cookies}
    environ = RequestFactory().post(LOGIN, body, "application/x-www-form-urlencoded", **extra).environ
    return behind_proxy(lambda environ, _: ClientHandler()(environ))(environ, None).status_code


PROXY, POD = "10.0.0.2", "10.0.9.9"


def test_forged_addresses_lock_out_only_the_peer_that_forges_them(admin):
    guesses = [from_peer(POD, f"198.51.100.{n // 5}", "wrong") for n in range(50)]
    assert guesses == [200, 200, 200, 200, 429] * 10
    assert from_peer(POD, "198.51.100.200", PASSWORD) == 429
    assert from_peer(PROXY, "192.0.2.1", PASSWORD) == 302
    assert from_peer(PROXY, "198.51.100.0", PASSWORD) == 302
    assert gets_in(sign_in("admin", PASSWORD).client)


def test_guesses_through_the_real_proxy_do_not_lock_out_a_browser_that_has_signed_in(admin, viewer):
    def browser_of(name):
        cookies = sign_in(name, PASSWORD).cookies
        return "; ".join(f"{key}={cookies[key].value}" for key in cookies if not re.search("session|csrf", key))

    own, anothers = browser_of("admin"), browser_of("viewer")
    for n in range(50):
        from_peer(PROXY, f"198.51.100.{n}", "wrong")
    assert [from_peer(PROXY, "192.0.2.1", PASSWORD, each) for each in ("", anothers, own)] == [429, 429, 302]
    assert [from_peer(PROXY, "192.0.2.1", "wrong", own) for _ in range(5)] == [200, 200, 200, 200, 429]


def test_a_name_signs_in_in_any_case_and_each_case_counts_toward_one_lock(viewer):
    assert gets_in(sign_in("Viewer", PASSWORD).client)
    for name in ("viewer", "Viewer", "VIEWER", "vieweR", "vIewer"):
        sign_in(name, "wrong")
    assert not gets_in(sign_in("viEwer", PASSWORD).client)


def test_a_password_that_an_admin_sets_lifts_that_lock_alone(viewer, operator, admin):
    lock_out("viewer"), lock_out("operator")
    change_user(viewer, actor="admin", password=NEW_PASSWORD)
    assert gets_in(sign_in("viewer", NEW_PASSWORD).client)
    assert not gets_in(sign_in("operator", PASSWORD).client)
