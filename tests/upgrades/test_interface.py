"""A program that was written for a release must find every name that it had."""

import pytest

from tests.api import rows
from tests.api.client import Api, token_for
from tests.upgrades import interface
from tests.upgrades.test_upgrades import RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_no_request_field_or_metric_is_gone(release, client, db):
    rows.fill(rows.add_cluster("east"), rows.add_cluster("hub"))
    token = token_for("viewer")
    metrics = client.get("/metrics", headers={"Authorization": f"Bearer {token}", "Accept": "text/plain"}).text
    ours = interface.names_in(Api(token).get("schema/"), metrics)
    theirs = interface.from_text(release.with_suffix(".names").read_text())

    assert "accepting_work" in theirs["GET /api/v1/clusters/{id}/"]
    assert theirs.keys() - ours.keys() == set()
    assert {subject: gone for subject, names in theirs.items() if (gone := names - ours[subject])} == {}
