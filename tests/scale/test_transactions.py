import pytest

from tests.scale.stack import PATIENCE
from tests.support.product import environment, schedwatch
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

WRITERS = {
    "scheduling_policy": "web",
    "scheduling_worker": "worker",
    "scheduling_chore": "beat",
    "accounts_signinlink": "a command",
}


def test_a_service_may_not_idle_in_a_transaction_but_a_slow_command_may(make_stack, cluster, tmp_path):
    stack = make_stack(cluster)
    stack.sql("""
        CREATE TABLE limits (writer text, idle text);
        CREATE FUNCTION note_limit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO limits VALUES (TG_ARGV[0], current_setting('idle_in_transaction_session_timeout'));
            RETURN NEW;
        END $$
    """)
    for table, writer in WRITERS.items():
        stack.sql(
            f"CREATE TRIGGER noted AFTER INSERT OR UPDATE ON {table} "
            f"FOR EACH ROW EXECUTE FUNCTION note_limit('{writer}')"
        )
    stack.start("worker")
    stack.set_policy(poll_seconds=2)
    assert schedwatch("signin-link", env=environment(tmp_path, **stack.settings)).returncode == 0

    def limits():
        found = set(stack.sql("SELECT * FROM limits"))
        return len(found) >= len(WRITERS) and found

    assert eventually(limits, PATIENCE) == {("web", "5s"), ("worker", "5s"), ("beat", "5s"), ("a command", "0")}
