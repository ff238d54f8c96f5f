"""While Helm rolls, the pods of the last release share the database with ours."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from scheduling.alerts import evaluate_alerts
from scheduling.installed import finding_kind_choices
from scheduling.models import Alert, AlertMemory, Cluster, Policy
from scheduling.polling.status import VERDICT_FIELDS, apply_verdict
from scheduling.rules.readiness import Check, Problem, Readiness, State
from tests.api.rows import add_cluster
from tests.upgrades.test_upgrades import RELEASES

pytestmark = [pytest.mark.django_db, pytest.mark.both_databases]

ZONE = Check("Coverage", State.DEGRADED, "Zone a is lost.", Problem.ZONE_LOST, "a")
GPUS = Check("Coverage", State.DEGRADED, "Every GPU is lost.", Problem.GPUS_LOST)
AS_0_1_0_SAID = {
    ZONE: "Every node in zone a is not Ready or under pressure.",
    GPUS: "Every GPU node is not Ready or under pressure.",
}


def select(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return [value for (value,) in cursor.fetchall()]


def poll(cluster, check):
    apply_verdict(cluster, Readiness(check.state, (check,)), Policy.current(), timezone.now())
    cluster.save(update_fields=VERDICT_FIELDS)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_they_can_read_their_columns_and_insert_without_ours(release):
    with closing(sqlite3.connect(":memory:")) as old, connection.cursor() as cursor:
        old.executescript(release.read_text())
        for table in {name for (name,) in old.execute("SELECT tbl_name FROM sqlite_master")} - {"sqlite_sequence"}:
            theirs = {name for (name,) in old.execute("SELECT name FROM pragma_table_info(?)", [table])}
            ours = connection.introspection.get_table_description(cursor, table)
            assert theirs <= {column.name for column in ours}, table
            assert {column.name for column in ours if not column.null_ok and column.default is None} <= theirs, table


def test_0_1_0_sees_no_finding_of_ours_since_a_new_kind_fails_its_pages():
    cluster = add_cluster("east")
    for kind, _ in finding_kind_choices():
        cluster.findings.create(kind=kind)
    assert select("SELECT kind FROM scheduling_finding") == []


def test_0_1_0_keeps_its_own_sentence_for_a_loss_since_it_would_page_for_another():
    cluster = add_cluster("east", old_losses=[AS_0_1_0_SAID[ZONE]])
    poll(cluster, ZONE)
    assert Cluster.objects.get().losses == [ZONE.detail]
    assert select("SELECT CAST(losses AS TEXT) FROM scheduling_cluster") == [f'["{AS_0_1_0_SAID[ZONE]}"]']


@pytest.mark.parametrize("loss", AS_0_1_0_SAID, ids=lambda loss: loss.code)
def test_a_loss_that_0_1_0_pages_after_the_migration_is_not_paged_again_and_recovers(loss, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    cluster = add_cluster("east")
    paged = {"kind": "loss", "cluster_id": cluster.pk, "name": "east", "incident": "paged"}
    theirs = AlertMemory.objects.create(pk=1, memory={"troubles": {f"loss {cluster.pk} {AS_0_1_0_SAID[loss]}": paged}})

    def six_minutes(check):
        for _ in range(12):
            poll(cluster, check)
            evaluate_alerts()
            time_machine.shift(timedelta(seconds=30))
        return list(Alert.objects.values_list("kind", "incident"))

    assert six_minutes(loss) == []
    assert six_minutes(Check("Nodes", State.READY, "All are usable.")) == [("recovered", "paged")]
    assert AlertMemory.objects.get(pk=1).memory == theirs.memory
