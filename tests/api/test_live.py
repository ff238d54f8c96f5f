"""The answers that need workers, from `schedwatch up` watching real API servers."""

import pytest
import yaml
from jsonschema import Draft202012Validator

from dashboard.demo import manifests as make
from tests.support.product import LONG_LEASE
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def ask(cluster, other_cluster, product):
    """Asks as a viewer, and checks each answer against the schema."""
    cluster.api.create(make.node("small", cpu="2"))
    big = cluster.api.create(make.pod("big", requests={"cpu": "3"}))
    cluster.start_scheduler()
    other_cluster.api.create(make.node("large", cpu="8"))
    eventually(lambda: "Insufficient cpu" in str(cluster.api.get(big)["status"]))
    running = product(cluster, other_cluster, policy=LONG_LEASE)
    schema = running.send("GET", "schema/")

    def ask(route, body=None, **path):
        method = "post" if body else "get"
        answer = running.send(method, route.format(**path), body, role="viewer")
        promised = schema["paths"][f"/api/v1/{route}"][method]["responses"]["200"]["content"]["application/json"]
        Draft202012Validator(promised["schema"] | {"components": schema["components"]}).validate(answer)
        return answer

    return ask


def test_fit_and_pending(ask, cluster, other_cluster):
    eventually(lambda: ask("fleet/")["states"]["ready"] == 2)
    manifest = yaml.safe_dump(make.pod("wanted", requests={"cpu": "4"}))
    answers = ask("fit/", {"manifest": "\ufeff" + manifest.replace("\n", "\r\n")})["results"]
    assert [(each["cluster"], each["takes_it"], each["replicas"], each["nodes"]) for each in answers] == [
        ("other", True, 1, ["large"]),
        ("cluster", False, 0, []),
    ], [each["reasons"] for each in answers]
    assert answers[1]["reasons"]
    assert [each["replicas"] for each in ask("fit/", {"cpu": "1500m", "replicas": 9})["results"]] == [5, 1]

    (group,) = eventually(lambda: [each for each in ask("pending/")["results"] if each["cause"] == "resources"], 60)
    assert "Insufficient cpu" in group["scheduler_message"]
    (other,) = ask("pending/{id}/elsewhere/", id=group["id"])["results"]
    assert (other["cluster"], other["takes_it"]) == ("other", True)

    for row in ask("clusters/")["results"]:
        for part in ("", "checks/", "access/", "stranded/", "usage/"):
            ask(f"clusters/{{id}}/{part}", id=row["id"])
    assert [ask("nodes/{id}/", id=node["id"])["stale"] for node in ask("nodes/")["results"]] == [False, False]
    # Asking what we may do is a POST too.
    assert cluster.writes() + other_cluster.writes() == []
