"""Where a worker answers fit and what-if questions."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from celery import states

from scheduling.polling import ClusterSession
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import sentence
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.ranking import worth_advice
from scheduling.simulator.queries.what_if_job import Job, advance
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Fit
from scheduling.tasks import limits
from scheduling.tasks.app import app
from scheduling.tasks.dispatch import BROKER_ERRORS
from scheduling.tasks.simulations import MAX_ANSWER_BYTES, REPLY_SECONDS, Question, Reply

log = logging.getLogger(__name__)

_FAILED = "Its worker failed: see the log."
_STOPPED = "The simulation was stopped at its time limit. Ask a smaller question, or try again later."
_TOO_LARGE = f"The answers together pass the limit of {MAX_ANSWER_BYTES >> 20} MiB. Ask about fewer workloads."

Answers = dict[int, Fit | Job | str]  # By cluster id. Text says why there is no answer.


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
        answers[due] = job if len(msgspec.json.encode(job)) <= question.max_bytes else _TOO_LARGE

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
    if time.time() > question.expires_at + REPLY_SECONDS:
        return  # Nobody would fetch it, and without Redis it would stay in memory.
    try:
        app.backend.store_result(reply_id, msgspec.json.encode(reply).decode(), states.SUCCESS)
    except BROKER_ERRORS as error:
        log.warning("The broker did not take an answer", extra={"error": str(error)})
