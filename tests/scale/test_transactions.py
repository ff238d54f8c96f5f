import sys

import psycopg
import pytest

from dashboard.demo.processes import Child
from tests.scale.stack import PATIENCE, STEADY_POLL_SECONDS
from tests.support.product import environment, schedwatch
from tests.support.services import PgBouncer
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

# What each writes in a transaction.
WRITERS = {
    "UPDATE ON scheduling_policy": "web",
    "UPDATE OF owner ON scheduling_cluster": "worker",
    "UPDATE OF poll_sent_at ON scheduling_cluster": "beat",
    "INSERT ON accounts_signinlink": "a command",
}


@pytest.fixture(params=["direct", "through PgBouncer"])
def route(request, postgres):
    if request.param == "direct":
        yield str
    else:  # It hands the sessions of the services on to the command.
        with PgBouncer(postgres, pool_mode="transaction") as pooler:
            yield pooler.url


def test_a_service_may_not_idle_in_a_transaction_but_a_slow_command_may(route, make_stack, cluster, tmp_path):
    stack = make_stack(cluster, route=route, poll_seconds=STEADY_POLL_SECONDS)
    stack.sql("""
        CREATE TABLE limits (writer text, idle text);
        CREATE FUNCTION note_limit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO limits VALUES (TG_ARGV[0], current_setting('idle_in_transaction_session_timeout'));
            RETURN NEW;
        END $$
    """)
    for write, writer in WRITERS.items():
        stack.sql(f"CREATE TRIGGER \"{writer}\" AFTER {write} FOR EACH ROW EXECUTE FUNCTION note_limit('{writer}')")
    stack.start("worker")
    stack.set_policy(max_deletes_per_hour=2)
    assert schedwatch("signin-link", env=environment(tmp_path, **stack.settings)).returncode == 0

    def limits():
        found = set(stack.sql("SELECT * FROM limits"))
        return len(found) >= len(WRITERS) and found

    assert eventually(limits, PATIENCE) == {("web", "5s"), ("worker", "5s"), ("beat", "5s"), ("a command", "0")}


FREEZE_IN_A_BATCH = """
import os, signal
from django.db import connection, transaction
from dashboard.cli.database import open_shared_database

def rows():
    yield from [[1], [2], [3]]
    print("frozen", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

open_shared_database()
connection.close()
with transaction.atomic(), connection.cursor() as cursor:
    cursor.execute("LOCK TABLE batch")
    cursor.executemany("INSERT INTO batch VALUES (%s)", rows())
"""


def test_a_service_that_freezes_in_a_batch_of_writes_loses_its_locks(_prepared_database, postgres, tmp_path):
    url = postgres.new_database(like=_prepared_database[0])
    env = environment(tmp_path, DATABASE_URL=url) | {"DJANGO_SETTINGS_MODULE": "dashboard.settings"}
    with psycopg.connect(url, autocommit=True) as other:
        other.execute("CREATE TABLE batch (number int)")
        service = Child([sys.executable, "-c", FREEZE_IN_A_BATCH], log=tmp_path / "log", env=env)
        try:
            service.wait_until(lambda: "frozen" in service.output())
            other.execute(f"SET lock_timeout = '{PATIENCE}s'")
            assert other.execute("SELECT * FROM batch").fetchall() == []
        finally:
            service.kill()
