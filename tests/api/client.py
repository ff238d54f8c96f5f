import json
from datetime import timedelta

from django.test import Client
from django.utils import timezone

from dashboard.accounts.models import User
from tests.accounts.helpers import unrecorded_token


def token_for(role):
    user, _ = User.objects.get_or_create(username=role, role=role)
    return unrecorded_token(user, days=300)


def in_hours(hours):
    return (timezone.now() + timedelta(hours=hours)).isoformat()


class Api:
    """Paths are relative to /api/v1/. A body that is text or bytes is sent as it is."""

    def __init__(self, token=None):
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def ask(self, method, path, body=b"", **query):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        url = path if path.startswith("http") else f"/api/v1/{path}"
        return self.client.generic(method, url, data, "application/json", query_params=query)

    def send(self, method, path, body=b"", status=200, **query):
        response = self.ask(method, path, body, **query)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.send("GET", path, **query)

    def rows(self, path, **query):
        return self.get(path, **query)["results"]

    def names(self, path, **query):
        return [row["name"] for row in self.rows(path, **query)]

    def patch(self, path, body):
        return self.send("PATCH", path, body)

    def create(self, path, body):
        return self.send("POST", path, body, 201)

    def refused(self, method, path, body=b"", **query):
        """The names of the fields that a 400 blames."""
        return set(self.send(method, path, body, 400, **query).get("errors", ()))
