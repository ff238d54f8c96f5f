"""Beat. Its schedule is the database, so a change of policy applies at once, and it sends only to live workers."""

import logging
from datetime import datetime, timedelta
from typing import Any

from celery.beat import Scheduler
from celery.worker import state
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone

from scheduling.models import Policy, Worker
from scheduling.ownership import schedule
from scheduling.ownership.leases import preferred_owner
from scheduling.ownership.liveness import touch_liveness_file
from scheduling.tasks.app import app, queue_of
from scheduling.tasks.dispatch import ALERT, BROKER_ERRORS, POLL, PRUNE, poll_soon, send

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
PERIODIC_TASKS = {PRUNE: timedelta(minutes=10), ALERT: timedelta(seconds=2)}
MAX_QUEUED = 500  # For one worker. Past this it is behind, and more messages would not help.
_REMOVE_AGAIN_AFTER = timedelta(minutes=1)  # The broker puts back what a dead worker had taken and not started.


class FleetScheduler(Scheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._last_tick = timezone.now()
        self._checked_at: dict[str, datetime] = {}
        self._removed_at: dict[str, datetime] = {}

    def tick(self, *args: Any, **kwargs: Any) -> float:
        touch_liveness_file("beat")
        try:
            self._send_due(timezone.now())
        except (DatabaseError, *BROKER_ERRORS) as error:
            log.warning("Beat could not send what is due", extra={"error": str(error)})
            connection.close()
            return 1
        except Exception:
            log.exception("Beat failed")
            return 5
        return TICK_SECONDS

    def _send_due(self, now: datetime) -> None:
        policy = Policy.current()
        expiries = dict(Worker.objects.values_list("name", "expires_at"))
        alive = [name for name, expires_at in expiries.items() if expires_at > now]
        queued = self._tend_queues(alive, expiries.keys() - alive, now)
        keeping_up = {name: count for name, count in queued.items() if count < MAX_QUEUED}
        for cluster_id, owner in schedule.claim_due_polls(policy, keeping_up, now):
            if not send(POLL, owner, cluster_id):
                break
        if clusters := schedule.clusters_whose_overrides_changed(self._last_tick, now):
            poll_soon(*clusters)
        self._last_tick = now
        # A worker that is cut off from Redis still has a heartbeat, and must not take the fleet's alerts with it.
        shortest = min(keeping_up.values(), default=0)
        listening = [name for name, count in keeping_up.items() if count == shortest]
        for task, every in PERIODIC_TASKS.items():
            worker = preferred_owner(task, listening)
            if worker and now - self._checked_at.get(task, now - every) >= every / 2:
                self._checked_at[task] = now
                if schedule.claim_periodic_task(task, every, now):
                    send(task, worker)

    def _tend_queues(self, alive: list[str], dead: set[str], now: datetime) -> dict[str, int]:
        """Remove the queues of dead workers, and return how many messages wait for each live one."""
        self._removed_at = {
            name: at for name, at in self._removed_at.items() if name in dead and now - at < _REMOVE_AGAIN_AFTER
        }
        pool: Any = app.pool  # Of connections. Its stub says producers.
        with pool.acquire(block=True) as broker:
            broker.ensure_connection(max_retries=0)
            channel = broker.default_channel
            for name in dead - self._removed_at.keys():
                queue = app.amqp.queues[queue_of(name)](channel)
                queue.declare()  # Only a queue that this connection has declared can be deleted.
                queue.delete()
                self._removed_at[name] = now
            taken = len(state.reserved_requests)  # By a worker in this process, which takes all that it is sent.
            return {name: channel.queue_declare(queue_of(name)).message_count + taken for name in alive}
