"""The tasks. Each takes an id, loads and delegates, so running one twice or late does no harm."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from scheduling import alerts, availability, polling, retention, windows
from scheduling.models import NotOwner
from scheduling.ownership.backlog import backlog
from scheduling.tasks.app import app
from scheduling.tasks.dispatch import ALERT, FIT, POLL, PRUNE, SENT_AT, poll_hubs_soon, send_poll_later
from scheduling.tasks.pool import Pool
from scheduling.tasks.requests_first import requests_first

log = logging.getLogger(__name__)

_MAX_DELAY_FOR_REQUESTS = 1  # Seconds. Polls that are later than this no longer wait for pages.

sessions: dict[int, polling.ClusterSession] = {}  # This process's. Its LeaseManager fills it.
_simulations = Pool(sessions)


@app.task(name=POLL)
def poll_cluster(cluster_id: int) -> None:
    session = sessions.get(cluster_id)
    if session is None:
        return  # It moved to another worker while the message waited.
    sent_at = poll_cluster.request.get(SENT_AT)
    if sent_at and backlog.record(sent_at) and session.polled_at > sent_at:
        return  # We are behind, and a poll has begun since it was asked for. So a backlog is never over one round.
    if backlog.seconds < _MAX_DELAY_FOR_REQUESTS:
        requests_first.wait()
    if not session.begin_poll():
        return
    with ExitStack() as ending:
        ending.callback(_end_poll, session)
        with _errors_logged(session):
            result = polling.run_poll(session)
            if result.hub_has_work:
                poll_hubs_soon(cluster_id)
            if result.gate_work:
                # However many clusters are slow, none holds one of Celery's threads. Each has at most one of its own.
                name = f"{session.context.name} gate"
                threading.Thread(target=_run_gate, args=(session, result.gate_work), name=name, daemon=True).start()
                ending.pop_all()


def _run_gate(session: polling.ClusterSession, work: Callable[[], None]) -> None:
    try:
        with _errors_logged(session):
            work()
    except Exception:
        log.exception("A poll failed", extra={"cluster": session.context.name})
    finally:
        _end_poll(session)
        connection.close()


def _end_poll(session: polling.ClusterSession) -> None:
    if session.end_poll():
        send_poll_later(session.owner, session.cluster_id)


@contextmanager
def _errors_logged(session: polling.ClusterSession) -> Iterator[None]:
    try:
        yield
    except NotOwner:
        log.info("Another worker has taken the cluster over", extra={"cluster": session.context.name})
    except DatabaseError as error:
        log.warning("A poll could not be stored", extra={"cluster": session.context.name, "error": str(error)})


@app.task(name=FIT)
def fit(reply_id: str, question: str) -> None:
    _simulations.submit(reply_id, question)


@app.task(name=ALERT)
def alert() -> None:
    requests_first.wait()
    try:
        windows.plan_windows(timezone.now())  # First, so that a window which began while we were off silences.
        windows.record_starts_and_expiries(timezone.now())
        alerts.register_channels()
        alerts.evaluate_alerts()
        alerts.start_delivery()
        availability.note_gate()
    except DatabaseError as error:
        log.warning("Alerts could not be stored", extra={"error": str(error)})


@app.task(name=PRUNE)
def prune() -> None:
    retention.prune(timezone.now())
