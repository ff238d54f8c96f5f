"""Takes a what-if job from worker to worker, until it has its answer."""

from collections.abc import Sequence

from scheduling.models import Cluster
from scheduling.rules.readiness import State
from scheduling.simulator.queries.what_if_job import ClusterRef, Job, advance
from scheduling.simulator.what_if.question import Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf
from scheduling.tasks.simulations import ask_owner, hub_taints


def ask_what_if(
    cluster: Cluster, question: Question | None, targets: Sequence[Cluster], user: str, deadline: float
) -> WhatIf:
    """The clusters need `with_status`. Raises `QuestionError`, or `Busy` if a worker refuses."""
    taints = hub_taints() if targets else {}
    by_id = {each.pk: each for each in (cluster, *targets)}
    first, *rest = (
        ClusterRef(
            id=each.pk,
            name=each.name,
            accepting_work=each.accepting_work,
            not_ready=" ".join(each.reasons) if each.state == State.NOT_READY else "",
            hub_taints=taints.get(each.pk, ()),
        )
        for each in by_id.values()
    )
    job = Job(cluster=first, question=question, targets=tuple(rest))
    while job.answer is None:
        if job.error:
            raise QuestionError(job.error)
        due = by_id[job.next_cluster.id]
        reply = ask_owner(due, job, user, deadline)
        if isinstance(reply, str):
            same_owner = [pk for pk, each in by_id.items() if each.owner == due.owner] if due.owner else [due.pk]
            reply = _without(job, same_owner, reply)
        job = reply
    return job.answer


def _without(job: Job, cluster_ids: list[int], problem: str) -> Job:
    return advance(job, cluster_ids, lambda _: problem)
