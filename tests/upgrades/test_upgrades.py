"""The database of each release must open, whole, in this one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dashboard.demo.processes import Child, free_port
from tests.support.product import SCHEDWATCH, Api, environment, schedwatch
from tests.upgrades.record import TABLES

pytestmark = pytest.mark.real

RELEASES = sorted(Path(__file__).parent.glob("*.sql"))


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tables = [row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        ours = [table for table in tables if table.startswith(("scheduling_", "accounts_"))]
        return {
            table: [dict(row) for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")] for table in ours
        }


def test_a_release_has_been_kept():
    assert "0.1.0.sql" in [path.name for path in RELEASES]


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
        assert [{name: new[name] for name in old} for old, new in zip(rows, after[table], strict=True)] == rows
    every_model = schedwatch("dumpdata", "scheduling", "accounts", env=env)
    assert every_model.returncode == 0, every_model.stderr

    api = Api(f"http://127.0.0.1:{port}", {"admin": schedwatch("token", "admin", env=env).stdout.strip()})
    with Child([SCHEDWATCH, "web", "--port", str(port)], log=tmp_path / "log", env=env) as web:
        web.wait_until(lambda: "Serving on" in web.output())
        for name, table in TABLES.items():
            rows = api.list(name)
            made_here = name == "history"  # The token is recorded.
            assert len(rows) - made_here == len(before[table]) > 0, name
            for row in rows:
                assert api.send("GET", f"{name}/{row['id']}/")["id"] == row["id"]
        assert api.send("GET", "policy/")["max_deletes_per_hour"] == 7
