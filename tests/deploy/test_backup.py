import os
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from dashboard.accounts import links
from dashboard.backups import after_restore
from dashboard.demo import manifests as m
from scheduling import gate
from scheduling.models import Cluster
from tests.deploy import rows
from tests.deploy.manual import blocks, run
from tests.deploy.scene import is_tainted, set_scene
from tests.support.product import SCHEDWATCH, environment, run_python, schedwatch
from tests.support.rig import changes_sent, make_orphan, set_modes, set_policy, status
from tests.upgrades.test_upgrades import RELEASES

pytestmark = pytest.mark.real


def follow(heading, folder, env):
    return run("sh", "-c", blocks(heading)[0], cwd=folder, env=env | {"PATH": f"{SCHEDWATCH.parent}:{os.defpath}"})


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_a_backup_taken_while_up_runs_is_restored_paused(product, lab, cluster, tmp_path):
    cluster.api.create(m.node("only"))
    running = product(lab.kubeconfig(tmp_path / "kubeconfig", [cluster]))
    running.await_cluster("cluster", state="ready")
    kept = running.override("cluster", "silence")
    follow("Back up SQLite", tmp_path, running.env)
    backup = tmp_path / "schedwatch.backup"
    assert backup.stat().st_mode & 0o077 == 0
    running.override("cluster", "silence", reason="after the backup")
    running.stop()

    refusal = schedwatch("restore", "--move", backup, env=environment(tmp_path / "elsewhere"))
    assert (refusal.returncode, "Stop it, then back up again" in refusal.stderr) == (2, True)

    saved = backup.read_bytes()
    assert "Writes are paused" in follow("Restore SQLite", tmp_path, running.env)
    assert backup.read_bytes() == saved
    before, after = map(rows.in_sqlite, (backup, Path(running.env["SCHEDWATCH_DATA_DIR"], "schedwatch.sqlite3")))
    lost = {table for table in before if any(after[table].get(key) != row for key, row in before[table].items())}
    assert lost == {"scheduling_policy", "scheduling_cluster", "accounts_signinlink"}  # The precautions.

    running.start()
    assert [each["id"] for each in running.list("overrides", kind="silence")] == [kept["id"]]
    assert running.send("GET", "policy/")["paused"]
    running.await_polls("cluster")


def test_a_restored_database_does_not_act_on_the_past(rig, cluster, hub):
    set_scene(cluster, hub)
    set_policy(untaint_after_seconds=3600)
    orphan = make_orphan(cluster)
    worker = rig(cluster, hub)
    worker.await_state("cluster", "ready")
    worker.await_action(kind="delete_pod", outcome="would")
    # As a backup may have it: a taint due, and a request that no worker has picked up.
    set_modes("cluster", taint_mode="enforce", cleanup_mode="enforce", taint_due_since=timezone.now() - timedelta(1))
    who = Cluster.objects.get(name="cluster"), "delete_pod", "default", "db-0", ""
    asked = gate.new_delete(*who, motive="before the backup", actor="operator")
    asked.save()
    key = links.make_link(links.local_admin(), "").partition("key=")[2]
    session = SessionStore()
    session.create()

    after_restore.pause_writes()

    assert links.redeem(key) is None
    assert not session.exists(session.session_key)
    asked.refresh_from_db()
    assert (asked.outcome, "backup" in asked.reason) == ("skipped", True)
    set_policy(paused=False)
    worker.keep_trying()
    assert changes_sent(cluster) == changes_sent(hub) == []
    assert status("cluster").accepting_work
    assert not is_tainted(hub)

    status("cluster").overrides.update(expires_at=timezone.now())  # An hour later.
    worker.poll_until(lambda: cluster.api.find(orphan) is None)


@pytest.fixture(scope="module")
def good(_prepared_data, tmp_path_factory):
    """A data folder, a backup of it, and an empty data folder."""
    folder = tmp_path_factory.mktemp("backups")
    data = shutil.copytree(_prepared_data[0], folder / "data")
    made = schedwatch("backup", folder / "backup", env=environment(data))
    assert (made.returncode, made.stderr) == (0, "")
    run(SCHEDWATCH, "migrate", env=environment(folder / "empty"))
    return data, folder / "backup", folder / "empty"


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


DAMAGE = {
    "a page short": (lambda path: cut(path, 4096), "damaged or cut short"),
    "a byte short": (lambda path: cut(path, 1), "damaged or cut short"),
    "empty": (lambda path: path.write_bytes(b""), "not made by `schedwatch backup`"),
    "missing": (Path.unlink, "No such file"),
    "a dump": (lambda path: path.write_bytes(b"PGDMP\1"), "pg_restore"),
    "a working database": (lambda path: execute(path, "PRAGMA journal_mode=WAL"), "newest rows may be in a -wal file"),
    "another program's": (lambda path: execute(path, "DROP TABLE django_migrations"), "not a database of Schedwatch's"),
    "a newer version's": (
        lambda path: execute(
            path, "INSERT INTO django_migrations VALUES (999, 'scheduling', '9999_new', '2030-01-01')"
        ),
        "A newer Schedwatch made it",
    ),
}


@pytest.mark.parametrize(("damage", "words"), DAMAGE.values(), ids=list(DAMAGE))
def test_a_bad_backup_is_refused(good, tmp_path, damage, words):
    _, backup, empty = good
    bad = Path(shutil.copy(backup, tmp_path))
    damage(bad)
    before = rows.in_sqlite(empty / "schedwatch.sqlite3")
    refusal = schedwatch("restore", bad, env=environment(empty))
    assert refusal.returncode == 2, refusal.stderr
    assert words in refusal.stderr
    assert rows.in_sqlite(empty / "schedwatch.sqlite3") == before


def test_nothing_is_overwritten(good):
    data, backup, _ = good
    before = backup.read_bytes(), rows.in_sqlite(data / "schedwatch.sqlite3")
    assert "exists already" in schedwatch("backup", backup, env=environment(data)).stderr
    assert "not empty" in schedwatch("restore", backup, env=environment(data)).stderr
    assert (backup.read_bytes(), rows.in_sqlite(data / "schedwatch.sqlite3")) == before


def test_nothing_passes_for_a_backup_or_a_restore(good, tmp_path):
    refusal = schedwatch("backup", tmp_path / "backup", env=environment(tmp_path / "mistyped"))
    assert (refusal.returncode, "There is no database" in refusal.stderr) == (2, True)
    assert not (tmp_path / "backup").exists()
    assert "The database is empty" in schedwatch("restore", "--in-place", env=environment(good[2])).stderr


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_the_backup_of_each_release_is_restored_as_its_database_is_upgraded(release, engine, request, tmp_path):
    upgraded, backup = tmp_path / "schedwatch.sqlite3", tmp_path / "backup"
    with closing(sqlite3.connect(upgraded)) as database:
        database.executescript(release.read_text())
        database.execute("VACUUM INTO ?", [str(backup)])
    run(SCHEDWATCH, "migrate", env=environment(tmp_path))
    url = request.getfixturevalue("postgres").new_database() if engine == "postgresql" else ""

    run(SCHEDWATCH, "restore", "--move", backup, env=environment(tmp_path / "new", DATABASE_URL=url))

    restored = rows.in_postgres(url) if url else rows.in_sqlite(tmp_path / "new/schedwatch.sqlite3")
    assert restored == rows.in_sqlite(upgraded)
    assert restored["scheduling_action"]


PACKED_PEAK = """
from datetime import timedelta
from django.utils import timezone
from scheduling.models import Cluster, UsageSample
from scheduling.models.samples import read_points
from scheduling.retention import prune
now = timezone.now()
prune(now + timedelta(hours=2))
points = read_points(Cluster.objects.get(), now - timedelta(days=1), now, 3600)
print(UsageSample.objects.count(), max(point.high["pending_pods"] for point in points))
"""
ONE_SAMPLE = """
from django.utils import timezone
from scheduling.models import Cluster
east = Cluster.objects.create(name="east")
east.samples.create(at=timezone.now(), pending_pods=40, allocatable={}, used={}, reserved={})
"""


def test_packed_samples_move_to_postgresql(good, postgres, tmp_path):
    old = environment(shutil.copytree(good[2], tmp_path / "old"))
    new = environment(tmp_path / "new", DATABASE_URL=postgres.new_database())
    assert run_python(ONE_SAMPLE + PACKED_PEAK, old) == "0 40"
    run(SCHEDWATCH, "backup", tmp_path / "backup", env=old)
    run(SCHEDWATCH, "restore", "--move", tmp_path / "backup", env=new)
    assert run_python(PACKED_PEAK, new) == "0 40"
