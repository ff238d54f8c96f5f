from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.accounts.models import Role, Token
from dashboard.accounts.tokens import create_token, in_days
from dashboard.accounts.users import change_user
from dashboard.pages.lists import PAGE_SIZE
from scheduling.models import Event
from tests.accounts.helpers import JSON, TOKENS, USERS, bearer, gets_in, session_of, token_of
from tests.pages.reading import csv_rows, row_ids, words

PAGE = "/accounts/tokens/"


def test_the_page_shows_a_token_once_and_stores_only_its_hash(operator):
    client = session_of(operator)
    response = client.post(f"{PAGE}add/", {"name": "deploys", "role": "viewer", "days": 7})
    secret = response.context["secret"]
    assert secret in response.text
    assert "no-store" in response["Cache-Control"]
    assert gets_in(bearer(secret))
    assert secret not in client.get(PAGE).text + client.get(TOKENS).text + str(Token.objects.values().get())


@pytest.mark.parametrize(("field", "value"), [("name", " "), ("days", 0), ("days", 367), ("role", "admin")])
def test_the_page_refuses_bad_input_beside_its_field(operator, field, value):
    response = session_of(operator).post(f"{PAGE}add/", {"name": "deploys", "role": "viewer", "days": 7, field: value})
    assert list(response.context["form"].errors) == [field]
    assert not Token.objects.exists()


def test_making_and_revoking_a_token_are_in_the_history(operator):
    client = session_of(operator)
    client.post(f"{PAGE}add/", {"name": "by page", "role": "viewer", "days": 7})
    client.post(f"{PAGE}{Token.objects.get().pk}/revoke/")
    made = client.post(TOKENS, {"name": "by API", "role": "operator"}, JSON).json()
    client.delete(f"{TOKENS}{made['id']}/")
    told = Event.objects.filter(summary__contains="token", actor="operator", name="operator").order_by("pk")
    assert [event.summary for event in told] == [
        "Made the viewer token “by page”",
        "Revoked the viewer token “by page”",
        "Made the operator token “by API”",
        "Revoked the operator token “by API”",
    ]


def test_a_token_expires(viewer):
    client = token_of(viewer, days=1)
    assert gets_in(client)
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        assert not gets_in(client)


@pytest.mark.parametrize("secret", ["", "guess", "two words", "é"])
def test_a_made_up_token_is_refused(viewer, secret):
    token_of(viewer)
    assert not gets_in(bearer(secret))


def test_a_token_opens_no_page(admin):
    assert token_of(admin).get(PAGE).status_code == 302


def test_using_a_token_writes_nothing(viewer):
    client = token_of(viewer)
    with CaptureQueriesContext(connection) as queries:
        assert gets_in(client)
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


@pytest.mark.parametrize(("method", "path"), [("post", PAGE + "{}/revoke/"), ("delete", TOKENS + "{}/")])
def test_only_its_owner_revokes_a_token(viewer, admin, method, path):
    client = token_of(viewer)
    path = path.format(viewer.tokens.get().pk)
    assert getattr(session_of(admin), method)(path).status_code == 404
    assert gets_in(client)
    getattr(session_of(viewer), method)(path)
    assert not gets_in(client)


def test_a_token_acts_with_the_lower_of_its_own_role_and_its_users(admin, operator):
    older = token_of(operator)
    operator = change_user(operator, role=Role.ADMIN, actor="test")
    newer = token_of(operator)
    assert (older.get(USERS).status_code, newer.get(USERS).status_code) == (403, 200)
    change_user(operator, role=Role.VIEWER, actor="test")
    assert newer.get(USERS).status_code == 403


def test_the_api_makes_a_token_that_lasts_no_longer_than_the_one_that_asks(admin):
    response = token_of(admin, days=1).post(TOKENS, {"name": "child"}, JSON)
    assert (response.status_code, response.json()["role"]) == (201, "viewer")
    assert gets_in(bearer(response.json()["token"]))
    assert len({token.expires_at for token in admin.tokens.all()}) == 1


@pytest.mark.parametrize(("field", "days"), [("role", None), ("expires_at", 2), ("expires_at", -1)])
def test_a_token_cannot_make_a_better_one(admin, field, days):
    value = in_days(days).isoformat() if days else "admin"
    response = token_of(admin, Role.VIEWER, days=1).post(TOKENS, {"name": "child", field: value}, JSON)
    assert response.status_code == 400
    assert field in response.text
    assert admin.tokens.count() == 1


def test_a_read_only_token_cannot_revoke_a_stronger_one(admin):
    stronger = token_of(admin)
    path = f"{TOKENS}{admin.tokens.get().pk}/"
    assert token_of(admin, Role.VIEWER).delete(path).status_code == 404
    assert gets_in(stronger)


def test_ones_own_tokens_are_searched_paged_and_exported_like_any_list(viewer, admin):
    token_of(admin)
    for index in range(PAGE_SIZE + 1):
        create_token(viewer, f"deploy-{index:02}", in_days(1 if index else -1), actor="viewer")
    client = session_of(viewer)
    assert f"{PAGE_SIZE + 1} to {PAGE_SIZE + 1} of {PAGE_SIZE + 1}" in words(client.get(PAGE, {"page": 2}))
    assert row_ids(client.get(PAGE, {"q": "loy-07"})) == [viewer.tokens.get(name="deploy-07").pk]
    (row,) = csv_rows(client.get(PAGE, {"expired": "true", "format": "csv"}))
    assert list(row) == ["name", "role", "created_at", "expires_at", "expired"]
    assert (row["name"], row["role"], row["expired"]) == ("deploy-00", "viewer", "true")
