import math
import re
from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from dashboard.accounts.models import User
from scheduling.models import Cluster, Policy, Worker
from tests.api import rows
from tests.api.client import in_hours, token_for

ROOT = Path(__file__).parents[2]


@pytest.fixture
def scrape(client, db):
    headers = {"Authorization": f"Bearer {token_for('viewer')}", "Accept": "text/plain", "Host": "10.0.0.7:8000"}

    def scrape():
        """Values by short name and labels, the cluster first."""
        families = text_string_to_metric_families(client.get("/metrics", headers=headers).text)
        return {
            (sample.name.removeprefix("schedwatch_").removeprefix("cluster_"), *sample.labels.values()): sample.value
            for family in families
            for sample in [each._replace(labels=_cluster_first(each.labels)) for each in family.samples]
        }

    return scrape


def _cluster_first(labels):
    return dict(sorted(labels.items(), key=lambda label: label[0] != "cluster"))


def test_metrics_need_a_token(client, db):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    client.force_login(User.objects.create_user("admin", role="admin"), "django.contrib.auth.backends.ModelBackend")
    assert client.get("/metrics").status_code == 401


def test_the_figures(scrape):
    east = rows.fill(rows.add_cluster("east", changes_seen=10, changes_dropped=7), rows.add_failed_cluster("hub"))
    east.memberships.update(tainted=True)
    rows.add_action(east, "failed", at=in_hours(-2))
    Worker.objects.create(name="live", expires_at=in_hours(1))
    Worker.objects.create(name="dead", expires_at=in_hours(-1))
    Policy.objects.create(paused=True)
    expected = {
        ("workers",): 1,
        ("paused",): 1,
        ("stale_after_seconds",): 45,
        ("state", "east", "ready"): 1,
        ("state", "east", "not_ready"): 0,
        ("accepting_work", "east", "yes"): 1,
        ("accepting_work", "hub", "no"): 1,
        ("accepting_work", "hub", "yes"): 0,
        ("tainted", "east"): 1,
        ("tainted", "hub"): 0,
        ("only_a_hub", "east"): 0,
        ("cpu_cores", "east", "allocatable"): 8,
        ("cpu_cores", "east", "free"): 3,
        ("memory_bytes", "east", "allocatable"): 16 * 2**30,
        ("gpus", "east", "allocatable"): 2,
        ("stranded_gpus", "east"): 2,
        ("pending_pods", "east"): 1,
        ("queue_workloads", "east", "research", "waiting", "kueue"): 2,
        ("queue_resources", "east", "h100", "used", "research", "cpu", "kueue"): 1.5,
        ("findings", "east", "missing_claim"): 1,
        ("overrides", "east", "silence"): 1,
        ("actions_last_hour", "east", "delete_pod", "done"): 1,
        ("actions_last_hour", "east", "delete_pod", "failed"): 0,
        ("changes_seen_total", "east"): 10,
        ("changes_dropped_total", "east"): 7,
    }
    found = scrape()
    assert {key: found[key] for key in expected} == expected


def test_no_series_goes_away_when_polling_stops_and_the_context_is_lost(scrape):
    cluster = rows.fill(rows.add_cluster(rows.AWKWARD), rows.add_cluster("hub"))
    before = scrape()
    for related in (cluster.findings, cluster.events, cluster.overrides, cluster.memberships):
        related.all().delete()
    Cluster.objects.update(judged_at=in_hours(-1), observed_at=None, has_context=False, removed_at=in_hours(-1))
    after = scrape()
    assert after.keys() == before.keys()
    assert after["state", rows.AWKWARD, "unknown"] == after["removed", rows.AWKWARD] == 1
    assert (after["cpu_cores", rows.AWKWARD, "free"], after["cpu_cores", rows.AWKWARD, "used"]) == (0, 1)
    assert after["data_age_seconds", rows.AWKWARD] == math.inf
    assert after["last_poll_age_seconds",] >= 3600


def test_waits_by_stage_and_cause(scrape, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    east = rows.add_cluster("east")
    for key, (count, hours, ended_at) in enumerate([(2, -1, None), (3, -2, None), (9, -5, in_hours(-4))]):
        fields = {"count": count, "oldest": in_hours(hours), "ended_at": ended_at, "explanation": {}}
        east.pending_groups.create(key=key, stage="not_created", cause="quota", **fields)
    scraped = scrape()
    assert {key: value for key, value in scraped.items() if "wait" in key[0] and value} == {
        ("waiting_pods", "east", "quota", "not_created"): 5,
        ("oldest_wait_seconds", "east", "not_created"): 7200,
    }
    assert scraped["waiting_pods", "east", "image", "not_started"] == 0


def test_a_hub_without_nodes_can_be_left_out_of_a_count(scrape):
    rows.add_cluster("hub", node_count=0, detected=["karmada"])
    assert scrape()["only_a_hub", "hub"] == 1


def test_before_the_first_poll(scrape):
    assert scrape()["last_poll_age_seconds",] == math.inf


def test_queries_do_not_grow_with_clusters(scrape, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    scrape()  # A token's use is stored once a minute.
    counts = []
    for name in ("east", "west"):
        rows.fill(rows.add_cluster(name), rows.add_cluster(f"hub of {name}"))
        with CaptureQueriesContext(connection) as queries:
            scrape()
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_the_docs_list_every_metric_and_the_rules_use_no_other(scrape):
    def named(path):
        return set(re.findall(r"schedwatch_(?:cluster_)?([a-z_]+)", (ROOT / path).read_text()))

    rows.fill(rows.add_cluster("east"), rows.add_cluster("hub"))
    served = {name for name, *_ in scrape()}
    assert named("docs/metrics.md") == served
    assert named("deploy/prometheus/alerts.yml") | named("deploy/grafana/dashboard.json") <= served
