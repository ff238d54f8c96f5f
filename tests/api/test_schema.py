import subprocess
import sys

import pytest
from django.conf import settings
from django.core.management import call_command
from django.test import Client
from playwright.sync_api import expect

from dashboard.accounts.models import User
from dashboard.api.urls import router
from scheduling.models import Cluster
from tests.api import rows
from tests.api.client import Api, token_for
from tests.api.test_roles import ROUTES

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
PHASES = "examples,coverage,fuzzing"


@pytest.mark.slow
def test_the_schema_is_valid_has_no_warnings_and_needs_no_database(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")


def test_the_schema_has_every_route(viewer):
    assert set(viewer.get("schema/")["paths"]) == {f"/api/v1/{route}" for route in ROUTES if route != "schema/"}


@pytest.mark.real
def test_schemathesis_finds_no_500_and_no_mismatch(live_server, east, tmp_path):
    rows.add_failed_cluster(rows.AWKWARD)
    Cluster.objects.create(name="never read")
    token_for("viewer")
    token = token_for("admin")
    api = Api(token)
    # With real ids and names, it gets past "not found". It must not lock itself out, though.
    ids = {prefix: api.rows(f"{prefix}/")[0]["id"] for prefix, *_ in router.registry} | {"tokens": 0}
    config = [
        f'[[operations]]\ninclude-path-regex = "^/api/v1/{prefix}/[{{]"\nparameters = {{ "path.id" = {number} }}'
        for prefix, number in ids.items()
    ]
    (tmp_path / "schemathesis.toml").write_text("\n".join(config))
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{live_server.url}/api/v1/schema/"),
        *("--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--phases", PHASES),
        *("--header", "Connection: close"),  # Kept open, the test server takes 40 ms longer for each answer.
        *("--seed", "1", "--max-examples", "5", "--generation-database", "none", "--no-color"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert api.rows("actions/", actor="admin"), "It got no write through."


@pytest.mark.real
def test_the_interactive_docs_work_offline_under_the_csp(page, live_server):
    client = Client()
    client.force_login(User.objects.create_user("operator", role="operator"), settings.AUTHENTICATION_BACKENDS[-1])
    session = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": session, "value": client.cookies[session].value, "url": live_server.url}])
    response = page.goto(f"{live_server.url}/api/v1/docs/")
    assert "unsafe" not in response.headers["content-security-policy"]

    operation = page.locator("#operations-policy-policy_partial_update")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.locator("textarea").fill('{"paused": true}')
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"paused": true')
