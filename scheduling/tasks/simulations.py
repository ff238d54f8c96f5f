"""A fit or what-if question on its way from the web to the workers, and their replies."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Generic, TypeVar
from uuid import uuid4

import msgspec
from celery import states

from scheduling.kinds.member import foreign_taints
from scheduling.kinds.node import Taint
from scheduling.models import Cluster, Member, Worker
from scheduling.rules.matching import NO_CONTEXT
from scheduling.simulator.queries.what_if_job import Job
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit, Fit
from scheduling.tasks import limits
from scheduling.tasks.app import app
from scheduling.tasks.dispatch import BROKER_ERRORS, FIT, publish

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 16 * 2**20  # As JSON, from all clusters together.
REPLY_SECONDS = 2  # After the deadline, for a worker to send what it has.

T = TypeVar("T")


class Question(msgspec.Struct, frozen=True):
    """One for each worker, however many clusters it has."""

    user: str
    cluster_ids: list[int]
    request: msgspec.Raw  # Decoded only once the worker has taken the question on.
    expires_at: float  # Unix time.
    max_bytes: int
    is_what_if: bool = False  # The request is then a `Job`, and the one cluster is its next.


class Reply(msgspec.Struct, Generic[T], frozen=True):
    answers: dict[int, T | str] = {}
    refusal: str = ""
    own_limit: bool = False


def ask_fit(clusters: Sequence[Cluster], request: FitRequest, user: str, deadline: float) -> list[ClusterFit]:
    """Ask each cluster's cache. The clusters need `with_status`. One that does not answer in time says so.

    The deadline is on `time.monotonic()`. Raises `Busy` if a worker refuses.
    """
    alive = set(Worker.objects.alive().values_list("name", flat=True))
    by_worker = defaultdict(list)
    for cluster in sorted(clusters, key=lambda each: each.node_count):  # A huge one must not use up the others' time.
        if cluster.owner in alive:
            by_worker[cluster.owner].append(cluster.pk)
    encoded, expires_at = _encoded(request), _unix_time(deadline)
    questions = {
        worker: Question(user, ids, encoded, expires_at, MAX_ANSWER_BYTES * len(ids) // len(clusters))
        for worker, ids in by_worker.items()
    }
    answers, taints = _gather(questions, deadline, Reply[Fit]), hub_taints()
    results = []
    for cluster in clusters:
        answer = answers.get(cluster.pk, _unanswered(cluster))
        results.append(
            ClusterFit(
                cluster=cluster.name,
                state=cluster.state,
                accepting_work=cluster.accepting_work,
                tainted=cluster.tainted,
                hub_taints=taints.get(cluster.pk, ()),
                fit=None if isinstance(answer, str) else answer,
                problem=answer if isinstance(answer, str) else "",
            )
        )
    return results


def ask_owner(cluster: Cluster, job: Job, user: str, deadline: float) -> Job | str:
    """Have the worker of the job's next cluster do what it can. Text says why it did not. Raises `Busy`."""
    question = Question(user, [cluster.pk], _encoded(job), _unix_time(deadline), MAX_ANSWER_BYTES, is_what_if=True)
    alive = Worker.objects.alive().filter(name=cluster.owner).exists()
    return _gather({cluster.owner: question} if alive else {}, deadline, Reply[Job]).get(
        cluster.pk, _unanswered(cluster)
    )


def hub_taints() -> dict[int | None, tuple[str, ...]]:
    """By cluster id, those that others have put on it."""
    found: defaultdict[int | None, list[Taint]] = defaultdict(list)
    for pk, taints in Member.objects.filter(hub__has_context=True).values_list("cluster", "taints"):
        found[pk] += [Taint(**each) for each in taints]
    return {pk: foreign_taints(taints) for pk, taints in found.items()}


def _encoded(request: FitRequest | Job) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(request))


def _unix_time(deadline: float) -> float:
    return time.time() + deadline - time.monotonic()


def _unanswered(cluster: Cluster) -> str:
    return "No worker answered for it in time." if cluster.has_context else NO_CONTEXT


def _gather(questions: dict[str, Question], deadline: float, reply_type: type[Reply[T]]) -> dict[int, T | str]:
    answers: dict[int, T | str] = {}
    waiting, until = {}, deadline + REPLY_SECONDS
    try:
        for worker, question in questions.items():
            waiting[reply_id := str(uuid4())] = question
            text = msgspec.json.encode(question).decode()
            publish(FIT, worker, reply_id, text)
        while waiting and time.monotonic() < until:
            time.sleep(0.02)
            for reply_id in list(waiting):
                if (stored := app.backend.get_task_meta(reply_id, cache=False))["status"] == states.SUCCESS:
                    del waiting[reply_id]
                    app.backend.forget(reply_id)
                    reply = msgspec.json.decode(stored["result"], type=reply_type)
                    if reply.refusal:
                        raise limits.Busy(reply.refusal, own_limit=reply.own_limit)
                    answers |= reply.answers
    except BROKER_ERRORS as error:
        log.warning("The broker did not carry a question", extra={"error": str(error)})
        asked = (pk for question in questions.values() for pk in question.cluster_ids)
        return dict.fromkeys(asked, "Its worker cannot be asked: Redis does not answer.") | answers
    return answers
