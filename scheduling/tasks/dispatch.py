"""Sending tasks to the worker that owns a cluster. The broker may lose them: the next poll makes up for it."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

from celery.exceptions import BackendError
from django.db.models import Q
from kombu.exceptions import OperationalError
from redis import RedisError

from scheduling.models import Cluster, Member, Worker
from scheduling.tasks.app import app, queue_of

log = logging.getLogger(__name__)

POLL = "scheduling.poll_cluster"
FIT = "scheduling.fit"
PRUNE = "scheduling.prune"
ALERT = "scheduling.alert"
SENT_AT = "sent_at"  # A header, in Unix time.

BROKER_ERRORS = (OperationalError, RedisError, BackendError)

_unsent: set[tuple[str, int]] = set()
_sender = ThreadPoolExecutor(1, thread_name_prefix="dispatch")


def publish(task: str, worker: str, *args: object) -> None:
    """Raises one of `BROKER_ERRORS` if the broker does not take it."""
    try:
        app.send_task(
            task, args, queue=queue_of(worker), ignore_result=True, expires=60, headers={SENT_AT: time.time()}
        )
    except AttributeError as error:
        if error.obj is None and error.name:  # During a failover, kombu may use a channel that it has set to None.
            raise OperationalError("the connection was closed") from error
        raise


def send(task: str, worker: str, *args: object) -> bool:
    """Returns whether the broker took it."""
    try:
        publish(task, worker, *args)
    except BROKER_ERRORS as error:
        log.warning("The broker did not take a task", extra={"task": task, "error": str(error)})
        return False
    return True


def poll_soon(*clusters: Cluster) -> None:
    """Poll these clusters and their hubs now, so that what a person asked for does not wait for the interval."""
    ids = [cluster.pk for cluster in clusters]
    _poll(Q(pk__in=ids) | Q(pk__in=Member.objects.filter(cluster__in=ids).values("hub")))


def poll_hubs_soon(cluster_id: int) -> None:
    _poll(Q(pk__in=Member.objects.filter(cluster=cluster_id).values("hub")))


def _poll(which: Q) -> None:
    owned = Cluster.objects.filter(which, owner__in=Worker.objects.alive().values("name"))
    for cluster_id, owner in owned.values_list("pk", "owner"):
        send_poll_later(owner, cluster_id)


def send_poll_later(worker: str, cluster_id: int) -> None:
    """Returns at once, so that nobody waits for a broker that is down or silent."""
    if (worker, cluster_id) not in _unsent:
        _unsent.add((worker, cluster_id))
        _sender.submit(_send_unsent)


def _send_unsent() -> None:
    try:
        while _unsent:
            worker, cluster_id = _unsent.pop()
            if not send(POLL, worker, cluster_id):
                _unsent.clear()
    except Exception:  # Nobody reads this thread's future.
        log.exception("A poll could not be asked for")
