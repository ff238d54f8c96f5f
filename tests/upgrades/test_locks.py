"""On PostgreSQL the migration runs beside polls and requests, which take their locks in any order."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.product import environment, schedwatch
from tests.support.waiting import eventually

WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"


@pytest.mark.parametrize(
    ("first", "second"),
    [("scheduling_worker", "scheduling_cluster"), ("scheduling_cluster", "scheduling_alert")],
)
def test_it_deadlocks_with_no_transaction(postgres, tmp_path, first, second):
    url = postgres.new_database()
    env = environment(tmp_path, DATABASE_URL=url)
    assert schedwatch("migrate", "scheduling", "0001", env=env).returncode == 0

    with ThreadPoolExecutor(1) as pool, psycopg.connect(url) as other:
        other.execute(f"DELETE FROM {first}")
        migrating = pool.submit(schedwatch, "migrate", env=env)
        eventually(lambda: other.execute(WAITING, [first]).fetchone(), 90)
        other.execute(f"DELETE FROM {second}")

    assert migrating.result().returncode == 0, migrating.result().stderr
