"""The database of each release must open, whole, in this one."""

import json
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from dashboard.demo.processes import Child, free_port
from tests.support.product import SCHEDWATCH, Api, environment, run_python, schedwatch
from tests.upgrades.record import TABLES

pytestmark = pytest.mark.real

RELEASES = sorted(Path(__file__).parent.glob("*.sql"))
MOVED = {"scheduling_finding": "scheduling_open_finding", "scheduling_pendinggroup": "scheduling_pending"}  # By 0.2.0.


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tables = [row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        ours = [table for table in tables if table.startswith(("scheduling_", "accounts_"))]
        return {
            table: [dict(row) for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")] for table in ours
        }


def assert_holds(new_rows, old_rows):
    assert [{name: new[name] for name in old} for old, new in zip(old_rows, new_rows, strict=True)] == old_rows


def test_each_release_has_been_kept():
    assert {"0.1.0", version("schedwatch")} <= {path.stem for path in RELEASES}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_it_migrates_and_reads_whole(release, tmp_path):
    path, env, port = tmp_path / "schedwatch.sqlite3", environment(tmp_path), free_port()
    with closing(sqlite3.connect(path)) as database:
        database.executescript(release.read_text())
    before = contents(path)

    migrated = schedwatch("migrate", env=env)
    assert migrated.returncode == 0, migrated.stderr
    # A migration that moves or rewrites data must say here what it becomes.
    after = contents(path)
    for table, rows in before.items():
        assert_holds(after[table], rows)
    for old_table, new_table in MOVED.items():
        if new_table not in before:
            assert_holds(after[new_table], before[old_table])
            before[new_table] = after[new_table]
    before["scheduling_pending"] = [row for row in before["scheduling_pending"] if not row["ended_at"]]
    every_model = schedwatch("dumpdata", "scheduling", "accounts", env=env)
    assert every_model.returncode == 0, every_model.stderr

    api = Api(f"http://127.0.0.1:{port}", {"admin": schedwatch("token", "admin", env=env).stdout.strip()})
    with Child([SCHEDWATCH, "web", "--port", str(port)], log=tmp_path / "log", env=env) as web:
        web.wait_until(lambda: "Serving on" in web.output())
        for name, table in TABLES.items():
            if table not in before:
                continue
            rows = api.list(name)
            made_here = name == "history"  # The token is recorded.
            assert len(rows) - made_here == len(before[table]) > 0, name
            for row in rows:
                assert api.send("GET", f"{name}/{row['id']}/")["id"] == row["id"]
        assert api.send("GET", "policy/")["max_deletes_per_hour"] == 7


ALERT_ROUNDS = """
import time_machine
from django.utils import timezone
from scheduling.alerts import evaluate_alerts
from scheduling.models import Alert, Cluster
before = Alert.objects.first().pk
with time_machine.travel(timezone.now(), tick=False) as clock:
    for _ in range(20):
        Cluster.objects.update(judged_at=timezone.now(), observed_at=timezone.now())
        evaluate_alerts()
        clock.shift(30)
print(*Alert.objects.filter(pk__gt=before, kind__in=("loss", "recovered")).values_list("title", flat=True))
"""


def test_a_loss_that_0_1_0_has_paged_stays_open_and_pages_nobody_again(tmp_path):
    loss = "Every node in zone eu-1a is not Ready or under pressure."
    checks = [{"name": "Coverage", "state": "degraded", "detail": loss}]
    trouble = {"kind": "loss", "cluster_id": 1, "name": "east", "incident": "paged"}
    with closing(sqlite3.connect(tmp_path / "schedwatch.sqlite3")) as database:
        database.executescript(Path(__file__).with_name("0.1.0.sql").read_text())
        lost = json.dumps(checks), json.dumps([loss])
        database.execute("UPDATE scheduling_cluster SET judged_state='degraded', checks=?, losses=? WHERE id=1", lost)
        memory = json.dumps({"troubles": {f"loss 1 {loss}": trouble}})
        database.execute("REPLACE INTO scheduling_alertmemory VALUES (1, ?)", [memory])
        database.commit()
    assert schedwatch("migrate", env=environment(tmp_path)).returncode == 0
    assert run_python(ALERT_ROUNDS, environment(tmp_path)) == ""
