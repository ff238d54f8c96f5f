"""Bad input is a 400 that names it, and changes nothing."""

import pytest
from django.db import OperationalError

from scheduling.models import Policy
from tests.api import rows
from tests.api.client import Api
from tests.api.test_roles import DELETE, OVERRIDE, ROUTES, WRITES

pytestmark = pytest.mark.both_databases

NUL, SURROGATE = "a\0b", "\ud800"
HOSTILE = [NUL, SURROGATE, 10**30, -(10**30), 1e999, [[]], {"a": {}}, None, "x" * 2000, "9999-12-31T23:59:59-23:00"]

BAD = [
    ("PATCH", "policy/", {"pause": True}, "pause"),
    ("PATCH", "policy/", {"paused": True, "poll_seconds": 0}, "poll_seconds"),
    ("PATCH", "policy/", {"poll_seconds": 1.5}, "poll_seconds"),
    ("PATCH", "policy/", {"poll_seconds": True}, "poll_seconds"),
    ("PATCH", "policy/", {"poll_seconds": 10**30}, "poll_seconds"),
    ("PATCH", "policy/", {"paused": "maybe"}, "paused"),
    ("PATCH", "policy/", {"paused": None}, "paused"),
    ("PATCH", "policy/", {"paused": True, "reason": NUL}, "reason"),
    ("PATCH", "policy/", {SURROGATE: 1}, SURROGATE),
    ("PATCH", "policy/", '{"paused": true, "paused": false}', "paused"),
    ("PATCH", "clusters/{id}/", {"taint_mode": "on"}, "taint_mode"),
    ("PATCH", "clusters/{id}/", {"taint_mode": ""}, "taint_mode"),
    ("PATCH", "clusters/{id}/", {"taint_mode": "manual", "state": "ready"}, "state"),
    ("PATCH", "clusters/{id}/", {"kubeconfig": "apiVersion: v1"}, "kubeconfig"),
    ("POST", "clusters/modes/", {"clusters": ["east", "nowhere"], "taint_mode": "manual"}, "clusters"),
    ("POST", "clusters/modes/", {"clusters": ["east"] * 1001, "taint_mode": "manual"}, "clusters"),
    ("POST", "clusters/modes/", {"clusters": [], "taint_mode": "manual"}, "clusters"),
    ("POST", "clusters/modes/", {"clusters": [SURROGATE], "taint_mode": "manual"}, "clusters"),
    ("POST", "clusters/modes/", {"clusters": ["east"]}, "taint_mode"),
    ("POST", "overrides/", OVERRIDE | {"cluster": "nowhere"}, "cluster"),
    ("POST", "overrides/", OVERRIDE | {"kind": "drain"}, "kind"),
    ("POST", "overrides/", OVERRIDE | {"reason": " "}, "reason"),
    ("POST", "overrides/", OVERRIDE | {"reason": SURROGATE}, "reason"),
    ("POST", "overrides/", OVERRIDE | {"reason": "x" * 501}, "reason"),
    ("POST", "overrides/", OVERRIDE | {"actor": "someone"}, "actor"),
    ("POST", "overrides/", OVERRIDE | {"namespace": "default"}, "namespace"),
    ("POST", "overrides/", OVERRIDE | {"kind": "protect", "name": "default/db-0"}, "name"),
    ("POST", "overrides/", OVERRIDE | {"expires_at": "2001-01-01T00:00:00Z"}, "expires_at"),
    ("POST", "overrides/", OVERRIDE | {"expires_at": "2999-01-01T00:00:00"}, "expires_at"),
    ("POST", "overrides/", OVERRIDE | {"expires_at": "9999-12-31T23:59:59Z"}, "expires_at"),
    ("POST", "overrides/", OVERRIDE | {"expires_at": "0001-01-01T00:00:00+23:00"}, "expires_at"),
    ("POST", "actions/", DELETE | {"kind": "taint"}, "kind"),
    ("POST", "actions/", DELETE | {"reason": ""}, "reason"),
    ("POST", "actions/", DELETE | {"namespace": ""}, "namespace"),
    ("POST", "actions/", DELETE | {"name": "../nodes/a"}, "name"),
    ("POST", "actions/", DELETE | {"uid": NUL}, "uid"),
    ("POST", "actions/?dry_run=true", DELETE, "dry_run"),
    ("PATCH", "members/{id}/", {"chosen_effect": "NoSelect"}, "chosen_effect"),
    ("PATCH", "members/{id}/", {"effect": "NoExecute"}, "effect"),
    ("POST", "fit/", {}, "manifest"),
    ("POST", "fit/", {"manifest": "kind: [Pod"}, "manifest"),
    ("POST", "fit/", {"manifest": "kind: Pod", "replicas": 3}, "replicas"),
    ("POST", "fit/", {"memory": "2GB"}, "memory"),
    ("POST", "fit/", {"cpu": "-1"}, "cpu"),
    ("POST", "users/", {"username": "on-call", "rol": "admin"}, "rol"),
    ("PATCH", "users/{id}/", {"username": "renamed"}, "username"),
]


def path_of(api, route):
    return route.format(id=api.rows(route.partition("{id}")[0])[0]["id"]) if "{id}" in route else route


@pytest.mark.parametrize(("method", "route", "body", "field"), BAD, ids=[ascii(case[1::2]) for case in BAD])
@pytest.mark.slow
def test_a_bad_field_is_named(admin, east, method, route, body, field):
    before = rows.everything()
    assert admin.refused(method, path_of(admin, route), body) == {field}
    assert rows.everything() == before


def test_every_missing_field_is_named_at_once(operator):
    assert operator.send("POST", "overrides/", {"kind": "taint", "reason": "Drill."}, 400) == {
        "detail": "cluster: This field is required. expires_at: This field is required.",
        "errors": {"cluster": ["This field is required."], "expires_at": ["This field is required."]},
    }
    assert operator.refused("POST", "actions/") == {"cluster", "kind", "name", "reason"}


@pytest.mark.parametrize(("method", "route"), WRITES)
@pytest.mark.slow
def test_no_hostile_value_in_any_field_is_a_500(admin, east, method, route):
    schema = admin.get("schema/")
    request = schema["paths"][f"/api/v1/{route}"][method.lower()].get("requestBody")
    reference = request["content"]["application/json"]["schema"]["$ref"] if request else "/ReasonRequest"
    good = WRITES[method, route][1] or {}
    path = path_of(admin, route)
    for field in schema["components"]["schemas"][reference.rpartition("/")[2]]["properties"]:
        for value in HOSTILE:
            response = admin.ask(method, path, good | {field: value})
            assert response.status_code < 500, (field, value)
            if value in (NUL, SURROGATE) and route != "tokens/{id}/":
                assert field in response.json()["errors"], (field, value)


BODIES = {
    "cut short": b'{"paused": tr',
    "no object": b"[true]",
    "null": b"null",
    "not UTF-8": b'{"reason": "\xff"}',
    "endless number": b'{"poll_seconds": ' + b"9" * 5000 + b"}",
    "deep": b'{"paused": ' + b"[" * 800 + b"]" * 800 + b"}",
    "very deep": b'{"a":' * 100_000,
}


@pytest.mark.parametrize("body", BODIES.values(), ids=list(BODIES))
def test_a_body_that_is_no_plain_object_is_400(admin, body):
    assert admin.send("PATCH", "policy/", body, 400)["detail"].startswith("The body")


def test_a_body_saved_with_a_byte_order_mark_is_read(admin):
    assert admin.patch("policy/", b'\xef\xbb\xbf{"paused": true}\r\n')["paused"] is True


def test_a_form_is_415(admin):
    response = admin.client.patch("/api/v1/policy/", "paused=true", "application/x-www-form-urlencoded")
    assert (response.status_code, list(response.json())) == (415, ["detail"])
    assert "Content-Type: application/json" in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "route", "body", "advice"),
    [
        ("POST", "overrides/", OVERRIDE | {"kind": "hold"}, "kind: Choose one of taint, untaint, protect, silence."),
        ("GET", "clusters/?state=NotReady", b"", "state: Choose one of not_ready, unknown, degraded, ready."),
        ("GET", "clusters/?taint_mode=on", b"", "taint_mode: Choose one of observe, manual, enforce."),
        ("GET", "clusters/{id}/usage/?span=decade", b"", "span: Choose one of 15min, hour, day, week, month, year."),
        ("GET", "history/?after=2030-01-01T25:00", b"", "after: Give a time such as"),
    ],
)
def test_an_error_says_what_would_be_right(admin, east, method, route, body, advice):
    assert advice in admin.send(method, path_of(admin, route), body, 400)["detail"]


@pytest.mark.parametrize(
    ("path", "advice"), [("clusters", "They all end with a slash."), ("clusters/east/", "by its id, not its name")]
)
def test_a_wrong_url_is_told_what_is_wrong_with_it(admin, east, path, advice):
    assert advice in admin.send("GET", path, status=404)["detail"]


def test_a_request_without_a_token_is_told_how_to_send_one(db):
    assert "Authorization: Bearer TOKEN" in Api().send("GET", "clusters/", status=401)["detail"]


@pytest.mark.parametrize(
    "query",
    [
        "clusters/?accepting_work=maybe",
        "clusters/?accepting_work=unknown",
        "clusters/?accepting_work=",
        "clusters/?acepting_work=true",
        "clusters/?state=fine",
        "clusters/?state=ready&state=",
        "clusters/?taint_mode=on",
        "nodes/?cluster=",
        "nodes/?cluster=east&cluster=hub",
        "nodes/?cluster=a%00",
        "nodes/?limit=0",
        "nodes/?limit=1001",
        "nodes/?cursor=" + "9" * 30,
        "nodes/?page=2",
        "findings/?kind=lost",
        "actions/?outcome=ok",
        "history/?after=yesterday",
        "history/?after=0001-01-01T00:00:00%2B23:00",
        "history/?before=9999-12-31T23:59:59-23:00",
        "overrides/?active=2",
        "reservations/totals/?phase=Gone",
        "users/?role=admin",
        "fleet/?cluster=east",
    ],
)
def test_a_bad_parameter_never_widens_a_list(admin, query):
    assert admin.refused("GET", query) == {query.partition("?")[2].partition("=")[0]}


@pytest.mark.parametrize("number", [0, 10**18 - 1, 10**30, -1, "east"])
def test_no_such_row_is_404(admin, number):
    for route in ROUTES:
        if route.endswith("{id}/"):
            assert list(admin.send("GET", route.format(id=number), status=404)) == ["detail"]


@pytest.mark.parametrize(("method", "path"), [("GET", ""), ("GET", "pods/"), ("PATCH", "policy"), ("POST", "a/%00/")])
def test_an_unknown_url_answers_in_the_error_format(admin, method, path):
    assert "no such URL" in admin.send(method, path, status=404)["detail"]


@pytest.mark.parametrize(("error", "status"), [(OperationalError("at db-host"), 503), (KeyError("at db-host"), 500)])
def test_our_own_failures_keep_the_format_and_tell_only_the_log(viewer, monkeypatch, caplog, error, status):
    def fail():
        raise error

    monkeypatch.setattr(Policy, "current", fail)
    assert "db-host" not in viewer.send("GET", "policy/", status=status)["detail"]
    assert "db-host" in caplog.text
