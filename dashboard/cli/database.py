"""The first step of each command that needs the database."""

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from dashboard.cli import UsageError


def open_database(*, migrate: bool = False) -> None:
    """Set Django up and see that the tables are current. A shared database is migrated only when asked."""
    django.setup()
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "migrate.lock"):
            _bring_up_to_date(migrate=True)
    else:
        _bring_up_to_date(migrate=migrate)


def open_shared_database() -> None:
    """For the processes that run side by side: one that freezes must not keep its row locks from the others.

    A command gets no such limit, since on a busy machine it may need that long for a migration or an import.
    """
    if connection.vendor == "postgresql":
        options = connection.settings_dict["OPTIONS"]
        options["options"] = f"-c idle_in_transaction_session_timeout=5s {options.get('options', '')}"
    open_database()


def _bring_up_to_date(*, migrate: bool) -> None:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        raise UsageError(f"Cannot open the database: {str(error).splitlines()[0]}") from error
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    if not migrate:
        raise UsageError("The database's tables are missing or out of date. Run `schedwatch migrate`.")
    call_command("migrate", verbosity=0, interactive=False)
