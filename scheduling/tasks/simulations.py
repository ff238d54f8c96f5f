"""A fit or what-if question on its way from the web to the workers, which answer it on a pool of their own."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar
from uuid import uuid4

import msgspec
from celery import states

from scheduling.kinds.member import foreign_taints
from scheduling.kinds.node import Taint
from scheduling.models import Cluster, Member, Worker
from scheduling.polling import ClusterSession
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.matching import NO_CONTEXT
from scheduling.rules.text import sentence
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.ranking import worth_advice
from scheduling.simulator.queries.what_if_job import Job, advance
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit, Fit
from scheduling.tasks import limits
from scheduling.tasks.app import app, queue_of
from scheduling.tasks.dispatch import BROKER_ERRORS, FIT

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 16 * 2**20  # As JSON, from all clusters together.
_REPLY_SECONDS = 2  # After the deadline, for a worker to send what it has.

_FAILED = "Its worker failed: see the log."
_STOPPED = "The simulation was stopped at its time limit. Ask a smaller question, or try again later."
_TOO_LARGE = f"The answers together pass the limit of {MAX_ANSWER_BYTES >> 20} MiB. Ask about fewer workloads."

T = TypeVar("T")
Answers = dict[int, Fit | Job | str]  # By cluster id. Text says why there is no answer.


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
    waiting, until = {}, deadline + _REPLY_SECONDS
    try:
        for worker, question in questions.items():
            waiting[reply_id := str(uuid4())] = question
            text = msgspec.json.encode(question).decode()
            app.send_task(FIT, (reply_id, text), queue=queue_of(worker), ignore_result=True, expires=60)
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


class Pool:
    """A worker's threads for simulations. Polls have Celery's to themselves."""

    def __init__(self, sessions: Mapping[int, ClusterSession]) -> None:
        self._sessions = sessions
        self._slots = limits.Slots()  # Every web process asks every worker, so these limits hold for the whole fleet.
        self._threads = ThreadPoolExecutor(limits.MAX_SIMULATIONS, thread_name_prefix="simulation")

    def submit(self, reply_id: str, text: str) -> None:
        """Returns at once. The reply is stored under `reply_id`."""
        question = msgspec.json.decode(text, type=Question)
        try:
            self._slots.acquire(question.user)
        except limits.Busy as busy:
            _reply(reply_id, question, Reply(refusal=busy.cause, own_limit=busy.own_limit))
        else:
            self._threads.submit(self._run, reply_id, question)

    def _run(self, reply_id: str, question: Question) -> None:
        answers: Answers = dict.fromkeys(question.cluster_ids, _STOPPED)
        try:
            # Another machine's clock set `expires_at`, so it can only shorten the time.
            seconds = min(question.expires_at - time.time(), limits.DEADLINE_SECONDS)
            with suppress(limits.DeadlineExceeded), limits.cpu.until(time.monotonic() + seconds):
                (self._advance if question.is_what_if else self._fit_all)(question, answers)
        except Exception:
            log.exception("A simulation failed")
            answers = dict.fromkeys(answers, _FAILED)
        finally:
            self._slots.release(question.user)  # Before the reply, which lets the user ask again.
        _reply(reply_id, question, Reply(answers))

    def _advance(self, question: Question, answers: Answers) -> None:
        (due,) = question.cluster_ids
        job = advance(msgspec.json.decode(question.request, type=Job), {due, *self._sessions}, self._usage_of)
        answers[due] = job if len(_encoded(job)) <= question.max_bytes else _TOO_LARGE

    def _usage_of(self, cluster_id: int) -> ClusterUsage | str:
        session = self._sessions.get(cluster_id)
        found = session.cluster_usage() if session else "it is moving to another worker"
        return sentence(f"We cannot see the cluster: {found}") if isinstance(found, str) else found

    def _fit_all(self, question: Question, answers: Answers) -> None:
        """Fills in each cluster's answer only when it is complete."""
        request = msgspec.json.decode(question.request, type=FitRequest)
        bytes_left = question.max_bytes
        for position, cluster_id in enumerate(question.cluster_ids):
            checkpoint()
            answer = self._fit(cluster_id, request, advise=False)
            bytes_left -= len(msgspec.json.encode(answer))
            if bytes_left < 0:
                answers |= dict.fromkeys(question.cluster_ids[position:], _TOO_LARGE)
                return
            answers[cluster_id] = answer
        # Advice comes last, so that it cannot cost any cluster its verdict.
        for cluster_id in worth_advice({pk: each for pk, each in answers.items() if isinstance(each, Fit)}):
            if isinstance(advised := self._fit(cluster_id, request, advise=True), Fit):
                answers[cluster_id] = advised

    def _fit(self, cluster_id: int, request: FitRequest, *, advise: bool) -> Fit | str:
        try:
            usage = self._usage_of(cluster_id)
            return usage if isinstance(usage, str) else fit(usage, request, advise=advise)
        except limits.DeadlineExceeded:
            raise
        except Exception:  # One odd cluster must not cost the others their answers.
            log.exception("A simulation failed", extra={"cluster_id": cluster_id})
            return _FAILED


def _reply(reply_id: str, question: Question, reply: Reply[Fit | Job]) -> None:
    if time.time() > question.expires_at + _REPLY_SECONDS:
        return  # Nobody would fetch it, and without Redis it would stay in memory.
    try:
        app.backend.store_result(reply_id, msgspec.json.encode(reply).decode(), states.SUCCESS)
    except BROKER_ERRORS as error:
        log.warning("The broker did not take an answer", extra={"error": str(error)})
