"""The first step of each command that needs the database."""

import shutil
from collections.abc import Callable
from typing import Any

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock
from psycopg.pq import TransactionStatus

from dashboard.cli import UsageError

_FULL_BELOW_BYTES = 2**20


def open_database(*, migrate: bool = False) -> None:
    """Set Django up and see that the tables are current. A shared database is migrated only when asked."""
    django.setup()
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "migrate.lock"):
            _bring_up_to_date(migrate=True)
    else:
        _bring_up_to_date(migrate=migrate)
        if _is_behind_pooler():
            # In session mode, each thread that kept its connection would keep one of the pool's few from the others.
            connection.settings_dict["CONN_MAX_AGE"] = 0
            connection.close()


def open_shared_database() -> None:
    """For the processes that run side by side: one that freezes must not keep its row locks from the others.

    A command gets no such limit, since on a busy machine it may need that long for a migration or an import.
    """
    if connection.vendor == "postgresql":
        connection_created.connect(_limit_idle_transactions)
    open_database()


def _is_behind_pooler() -> bool:
    """A pooler greets each client with a process id of its own making."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != connection.connection.info.backend_pid)


def _limit_idle_transactions(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if _execute_with_idle_limit not in connection.execute_wrappers:  # They outlast a reconnection.
        connection.execute_wrappers.insert(0, _execute_with_idle_limit)


def _execute_with_idle_limit(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    """Set in each transaction: PgBouncer refuses it as a startup option, and may pass a session on to others."""
    if many:
        # psycopg would send them as a pipeline, and a session that stops half way through one never counts as idle.
        script = ";".join(context["connection"].ops.compose_sql(sql, row) for row in params)
        return context["cursor"].execute(script) if script else None
    session = context["cursor"].connection
    if not session.autocommit and session.info.transaction_status == TransactionStatus.IDLE:
        execute("SET LOCAL idle_in_transaction_session_timeout = '5s'", None, False, context)
    return execute(sql, params, many, context)


def describe_error(error: BaseException) -> str:
    """One line with the first cause: a rollback after a failure often fails too."""
    while isinstance(error.__context__, DatabaseError | connection.Database.Error):  # type: ignore[attr-defined]
        error = error.__context__
    cause = str(error).partition("\n")[0]
    # SQLite often calls that only an I/O error.
    if connection.vendor == "sqlite" and shutil.disk_usage(settings.DATA_DIR).free < _FULL_BELOW_BYTES:
        return f"{cause}. The disk that holds {settings.DATA_DIR} is full."
    return cause


def _bring_up_to_date(*, migrate: bool) -> None:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        raise UsageError(f"Cannot open the database: {describe_error(error)}") from error
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    if not migrate:
        raise UsageError("The database's tables are missing or out of date. Run `schedwatch migrate`.")
    call_command("migrate", verbosity=0, interactive=False)
