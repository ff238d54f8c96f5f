"""Starting and stopping a worker or beat inside this process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from celery.beat import Service
from celery.worker import state
from django.db import connection

from scheduling.kube.config.kubeconfig import Catalog
from scheduling.ownership import LeaseManager
from scheduling.tasks import tasks
from scheduling.tasks.app import THREADS, app, queue_of
from scheduling.tasks.background import refreshing
from scheduling.tasks.beat import FleetScheduler
from scheduling.tasks.dispatch import send_poll_later

_STOP_SECONDS = 10
# SQLite has one writer at a time, and no queue for the others: with many, one can wait until "database is locked".
_SQLITE_THREADS = 2


@contextmanager
def worker(name: str, catalog: Catalog) -> Iterator[threading.Thread]:
    controller = app.WorkController(
        hostname=f"schedwatch@{name}",
        queues=[queue_of(name)],
        pool_cls="threads",
        concurrency=_SQLITE_THREADS if connection.vendor == "sqlite" else THREADS,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    leases = LeaseManager(name, catalog, tasks.sessions, partial(send_poll_later, name))
    thread = threading.Thread(target=controller.start, name="worker", daemon=True)
    thread.start()
    leases.start()
    try:
        with refreshing(tasks.sessions):
            yield thread
    finally:
        state.should_stop = 0  # type: ignore[assignment]  # Celery takes it as the exit status.
        connection.close()  # This thread has not used it since the start, and the database may have restarted.
        leases.stop()
        thread.join(_STOP_SECONDS)


@contextmanager
def beat() -> Iterator[threading.Thread]:
    service = Service(app, scheduler_cls=FleetScheduler)  # type: ignore[arg-type]
    thread = threading.Thread(target=service.start, name="beat", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        service.stop()
        thread.join(_STOP_SECONDS)
