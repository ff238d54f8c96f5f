"""A what-if question on its way to an answer. The loss of a cluster may have to visit several workers for that."""

from collections.abc import Callable, Container

from msgspec import Struct
from msgspec.structs import replace

from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import join_and, sentence
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.queries.move import Move, finish_move, move_to, skip, start_move
from scheduling.simulator.queries.what_if import what_if
from scheduling.simulator.what_if.question import Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf

UsageOf = Callable[[int], ClusterUsage | str]  # By a cluster's id. Text says why it cannot be had.


class ClusterRef(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    accepting_work: bool | None = True
    not_ready: str = ""  # The reasons, while that is its state.
    hub_taints: tuple[str, ...] = ()  # Those that others have put on it.


class Job(Struct, frozen=True, kw_only=True):
    """It is sent as JSON, and is done once it has an answer or an error."""

    cluster: ClusterRef
    question: Question | None = None  # None for the loss of the whole cluster.
    targets: tuple[ClusterRef, ...] = ()  # Those that have yet to be offered its workloads.
    move: Move | None = None
    notes: tuple[str, ...] = ()
    answer: WhatIf | None = None
    error: str = ""  # What is wrong with the question.

    @property
    def next_cluster(self) -> ClusterRef:
        return self.targets[0] if self.move else self.cluster


def advance(job: Job, at_hand: Container[int], usage_of: UsageOf) -> Job:
    """Do all that these clusters allow. They must include the job's next one."""
    if job.move is None:
        usage = usage_of(job.cluster.id)
        if isinstance(usage, str):
            answer = WhatIf(
                survives=None, summary=f"We cannot tell what would happen in {job.cluster.name}.", reasons=(usage,)
            )
            return Job(cluster=job.cluster, answer=answer)
        if job.question:
            return _about_nodes(job.cluster, usage, job.question)
        move = start_move(usage)
    else:
        move = job.move
    later, notes = list[ClusterRef](), list(job.notes)
    for index, target in enumerate(job.targets):
        checkpoint()
        if not move.left:
            break
        if target.id not in at_hand:
            later.append(target)
        elif not target.accepting_work:
            unknown = target.accepting_work is None
            move = skip(
                move, target.name, "its state is unknown." if unknown else "it takes no work now.", unknown=unknown
            )
        elif target.not_ready:  # It still takes work for one more poll.
            move = skip(move, target.name, f"it is not ready. {target.not_ready}", unknown=True)
        elif isinstance(usage := usage_of(target.id), str):
            move = skip(move, target.name, usage, unknown=True)
        else:
            last = not later and not any(each.accepting_work for each in job.targets[index + 1 :])
            move = move_to(move, target.name, usage, last=last)
            if target.hub_taints and any(each.cluster == target.name for each in move.answer.moved):
                notes.append(
                    f"Its hub places only work that tolerates {join_and(target.hub_taints, 3)} on {target.name}."
                )
    if later and move.left:
        return replace(job, move=move, targets=tuple(later), notes=tuple(notes))
    answer = finish_move(move)
    return Job(cluster=job.cluster, answer=replace(answer, notes=(*answer.notes, *notes)))


def _about_nodes(cluster: ClusterRef, usage: ClusterUsage, question: Question) -> Job:
    try:
        answer = what_if(usage, question)
    except QuestionError as error:
        return Job(cluster=cluster, error=str(error))
    if answer.survives and answer.displaced and cluster.not_ready:
        summary = "The pods would have room, but may not start again while the cluster is not ready."
        answer = replace(
            answer, survives=None, nodes_to_add=None, summary=summary, reasons=(sentence(cluster.not_ready),)
        )
    return Job(cluster=cluster, answer=answer)
