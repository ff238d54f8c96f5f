from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import time_machine
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.accounts.models import Role, Token, digest
from dashboard.accounts.tokens import create_token, in_days, revoke_token
from dashboard.accounts.users import change_user
from dashboard.pages.lists import PAGE_SIZE
from scheduling.models import Event
from tests.accounts.helpers import (
    JSON,
    TOKENS,
    USERS,
    bearer,
    gets_in,
    hidden_fields,
    session_of,
    token_of,
    unrecorded_token,
)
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


def test_using_a_token_writes_once_a_minute(viewer):
    client = token_of(viewer)
    with time_machine.travel(timezone.now(), tick=False) as clock:
        assert gets_in(client)
        clock.shift(59)
        with CaptureQueriesContext(connection) as queries:
            assert gets_in(client)
        assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
        clock.shift(1)
        assert gets_in(client)
        assert Token.objects.get().last_used_at == timezone.now()


@pytest.mark.both_databases
@pytest.mark.django_db(transaction=True)
def test_a_token_works_while_its_use_cannot_be_stored(viewer):
    client = token_of(viewer)
    with closing(connection.copy()) as writer, writer.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("UPDATE accounts_token SET name = 'locked'")
        assert gets_in(client)
    assert Token.objects.get().last_used_at is None


def test_the_lists_show_a_prefix_and_the_last_use(viewer):
    session = session_of(viewer)
    made = session.post(TOKENS, {"name": "deploys"}, JSON).json()
    assert (made["prefix"], made["last_used_at"]) == (made["token"][:17], None)
    assert made["prefix"] in words(session.get(PAGE))
    assert "Never" in words(session.get(PAGE))
    assert gets_in(bearer(made["token"]))
    assert session.get(f"{TOKENS}{made['id']}/").json()["last_used_at"] >= made["created_at"]
    assert "Never" not in words(session.get(PAGE))


def test_a_token_that_was_stored_without_a_prefix_gets_one_at_its_next_use(viewer):
    secret = "schedwatch_" + "0123456789ab" * 4
    viewer.tokens.create(name="old", role="viewer", digest=digest(secret), expires_at=in_days(1))
    assert "Not recorded" in words(session_of(viewer).get(PAGE))
    assert bearer(secret).get(TOKENS).json()["results"][0]["prefix"] == "schedwatch_012345"


def test_reloading_the_page_that_shows_a_token_makes_no_second_one(viewer):
    client = session_of(viewer)
    first, second = (
        hidden_fields(client.get(f"{PAGE}add/")) | {"name": "ci", "role": "viewer", "days": 7} for _ in "12"
    )
    secret = client.post(f"{PAGE}add/", first).context["secret"]
    again = client.post(f"{PAGE}add/", first, follow=True)
    assert Token.objects.count() == 1
    assert "already made the token “ci”" in words(again)
    assert secret not in again.text
    assert gets_in(bearer(client.post(f"{PAGE}add/", second).context["secret"]))


@pytest.mark.both_databases
@pytest.mark.django_db(transaction=True)
def test_requests_with_one_idempotency_key_make_one_token(viewer):
    secret = unrecorded_token(viewer, days=1)

    def ask(_):
        with closing(connection):
            return bearer(secret).post(TOKENS, {"name": "ci", "idempotency_key": "run 7"}, JSON).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(ask, range(4))) == [201, 400, 400, 400]
    assert Token.objects.filter(name="ci").count() == 1


def made_by(client, name):
    return bearer(client.post(TOKENS, {"name": name}, JSON).json()["token"])


@pytest.mark.both_databases
@pytest.mark.parametrize(("method", "path"), [("post", PAGE + "{}/revoke/"), ("delete", TOKENS + "{}/")])
def test_revoking_a_token_ends_those_that_it_made_and_no_others(admin, method, path):
    session, root = session_of(admin), token_of(admin)
    leaked, sibling = made_by(root, "leaked"), made_by(root, "sibling")
    child = made_by(leaked, "child")
    grandchild = made_by(child, "grandchild")
    getattr(session, method)(path.format(Token.objects.get(name="leaked").pk))
    assert [gets_in(each) for each in (leaked, child, grandchild, root, sibling)] == [False, False, False, True, True]
    assert Event.objects.filter(summary__startswith="Revoked").get().summary == (
        "Revoked the viewer token “leaked”, and 2 tokens made with it: “child” and “grandchild”"
    )


def test_the_dialog_and_the_lists_say_which_token_made_which(admin):
    made_by(token_of(admin), "child")
    session, parent = session_of(admin), Token.objects.get(name="test")
    assert "1 token made with it: “child”" in words(session.get(f"{PAGE}{parent.pk}/revoke/"))
    assert "Made with “test”" in words(session.get(PAGE))
    assert [row["parent"] for row in session.get(TOKENS).json()["results"]] == [parent.pk, None]


def test_no_chain_of_tokens_is_too_long_to_revoke(viewer):
    Token.objects.bulk_create(
        Token(pk=n, parent_id=n - 1 or None, user=viewer, role="viewer", digest=n, expires_at=in_days(1))
        for n in range(1, 1200)
    )
    assert session_of(viewer).delete(f"{TOKENS}1/").status_code == 204
    assert not Token.objects.exists()


@pytest.mark.parametrize("ended", ["token", "user"])
def test_a_request_that_was_under_way_makes_no_token_once_its_access_has_ended(viewer, ended):
    token_of(viewer)
    parent = Token.objects.get() if ended == "token" else None
    if parent:
        revoke_token(Token.objects.get())
    else:
        change_user(viewer, is_active=False, actor="test")
    with pytest.raises(ValidationError, match="has just been revoked or disabled"):
        create_token(viewer, "late", in_days(1), actor="viewer", parent=parent)
    assert not Token.objects.exists()


@pytest.mark.parametrize(("method", "path"), [("post", PAGE + "{}/revoke/"), ("delete", TOKENS + "{}/")])
def test_another_user_cannot_revoke_a_token(viewer, operator, method, path):
    client = token_of(viewer)
    path = path.format(viewer.tokens.get().pk)
    assert getattr(session_of(operator), method)(path).status_code == 404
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
    assert list(row) == ["name", "role", "created_at", "expires_at", "expired", "prefix", "last_used_at"]
    assert (row["name"], row["role"], row["expired"]) == ("deploy-00", "viewer", "true")
