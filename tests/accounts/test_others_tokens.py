from scheduling.models import Event
from tests.accounts.helpers import JSON, TOKENS, gets_in, session_of, token_of


def test_only_an_admin_sees_and_revokes_the_tokens_of_another(viewer, operator, admin):
    program, token = token_of(viewer), viewer.tokens.get()
    listed, revoke = f"/accounts/users/{viewer.pk}/tokens/", f"/accounts/tokens/{token.pk}/revoke/"
    assert (session_of(operator).get(listed).status_code, session_of(operator).post(revoke).status_code) == (403, 404)
    assert gets_in(program)

    assert revoke in session_of(admin).get(listed).text
    session_of(admin).post(revoke)
    assert not gets_in(program)
    assert Event.objects.values_list("actor", "name").get() == ("admin", "viewer")


def test_the_reference_starts_with_a_token_request_that_works(viewer):
    session = session_of(viewer)
    body = session.get("/api/v1/schema/?format=json").json()["paths"][TOKENS]["post"]["requestBody"]
    (example,) = body["content"][JSON]["examples"].values()
    assert session.post(TOKENS, example["value"], JSON).status_code == 201
