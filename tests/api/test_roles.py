"""Every URL and method, as everyone."""

import re

import pytest
from django.db import transaction
from django.test import Client

from dashboard.accounts.models import Role, Token, User, rank
from dashboard.api.urls import urlpatterns
from scheduling.models import Event
from tests.api import rows
from tests.api.client import Api, in_hours, token_for

METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
OVERRIDE = {"cluster": "east", "kind": "taint", "reason": "Drill.", "expires_at": in_hours(24)}
DELETE = {"cluster": "east", "kind": "delete_pod", "namespace": "default", "name": "db-0", "reason": "Stuck."}
# Each with the least role, a good body and its status. No other write exists.
WRITES = {
    ("PATCH", "clusters/{id}/"): ("admin", {"taint_mode": "manual"}, 200),
    ("DELETE", "clusters/{id}/"): ("admin", b"", 400),  # It has a context.
    ("POST", "clusters/modes/"): ("admin", {"clusters": ["east"], "taint_mode": "manual"}, 200),
    ("POST", "clusters/{id}/recalculate/"): ("operator", b"", 202),
    ("POST", "clusters/{id}/dismiss/"): ("operator", {"loss": "gpus", "reason": "Sold."}, 400),  # It has none.
    ("POST", "actions/"): ("operator", DELETE, 201),
    ("POST", "overrides/"): ("operator", OVERRIDE, 201),
    ("DELETE", "overrides/{id}/"): ("operator", b"", 204),
    ("POST", "alerts/test/"): ("operator", b"", 201),
    ("PATCH", "members/{id}/"): ("admin", {"chosen_effect": "NoExecute"}, 200),
    ("POST", "members/{id}/untaint/"): ("admin", {"reason": "It has recovered."}, 201),
    ("PATCH", "policy/"): ("operator", {"paused": True}, 200),
    ("POST", "policy/diff/"): ("viewer", {"file": "groups: [{name: all}]"}, 200),
    ("POST", "policy/apply/"): ("admin", {"file": "groups: [{name: all}]"}, 200),
    ("POST", "fit/"): ("viewer", {"cpu": "1"}, 200),
    ("POST", "what-if/"): ("viewer", {"cluster": "east", "drain": "pool=web"}, 200),
    ("POST", "users/"): ("admin", {"username": "on-call"}, 201),
    ("PATCH", "users/{id}/"): ("admin", {"is_active": True}, 200),
    ("POST", "tokens/"): ("viewer", {"name": "pipeline"}, 201),
    ("DELETE", "tokens/{id}/"): ("viewer", b"", 204),
}
ROUTES = [
    re.sub(r"\(\?P<pk>.*\)", "{id}", str(route.pattern)).strip("^$")
    for route in urlpatterns
    if route.name not in (None, "docs")
]


def expected(method, route):
    if (method, route) in WRITES:
        return WRITES[method, route]
    only_posted = route in (
        "fit/",
        "what-if/",
        "policy/diff/",
        "policy/apply/",
        "alerts/test/",
        "clusters/modes/",
        "clusters/{id}/recalculate/",
        "clusters/{id}/dismiss/",
        "members/{id}/untaint/",
    )
    if method in ("GET", "HEAD") and not only_posted:
        return "admin" if route.startswith("users/") else "viewer", b"", 200
    return "viewer", b"", 405


def test_the_table_of_writes_names_only_real_routes():
    assert {route for _, route in WRITES} <= set(ROUTES)


@pytest.mark.parametrize("role", [None, *Role.values])
@pytest.mark.slow
def test_every_url_and_method(east, role):
    admin, api = Api(token_for("admin")), Api(role and token_for(role))
    east.memberships.update(tainted=True)
    before = rows.everything()
    for route in ROUTES:
        listing = route.partition("{id}")[0]
        owner = api if role and listing == "tokens/" else admin
        path = route.format(id=owner.rows(listing)[0]["id"]) if "{id}" in route else route
        for method in METHODS:
            least, body, status = expected(method, route)
            if role is None or rank(role) < rank(least):
                status = 403 if role else 401
            with transaction.atomic():
                response = api.ask(method, path, body)
                assert response.status_code == status, (method, path, response.text)
                if status >= 400 and method != "HEAD":
                    assert set(response.json()) == {"detail", *["errors"] * (status == 400)}, (method, path)
                if status >= 400 and (method, route) in WRITES:
                    assert rows.everything() == before, (method, path)
                transaction.set_rollback(True)


@pytest.mark.parametrize("header", ["Bearer wrong", "Bearer", "Bearer a b", "Basic YTpi", "Bearer \xe9", "Bearer \0"])
def test_a_bad_token_is_401(db, header):
    response = Client().get("/api/v1/clusters/", headers={"Authorization": header})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_an_expired_token_is_401(viewer):
    Token.objects.update(expires_at=in_hours(-1))
    assert "expired" in viewer.send("GET", "clusters/", status=401)["detail"]


def test_a_browser_session_cannot_write_without_the_csrf_token(db):
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.create_user("admin", role="admin"), "django.contrib.auth.backends.ModelBackend")
    assert client.get("/api/v1/policy/").status_code == 200
    assert client.patch("/api/v1/policy/", {"paused": True}, "application/json").status_code == 403
    assert not Event.objects.exists()


def test_the_docs_send_a_stranger_to_sign_in(db):
    assert Client().get("/api/v1/docs/").url == "/accounts/login/?next=/api/v1/docs/"
