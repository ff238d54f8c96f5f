"""What the pending groups of all stages have in common: their names and keys, and the limit on their number."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import blake2s

import msgspec

from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import JOBS
from scheduling.kinds.pod import Pod, workload_name
from scheduling.simulator.results import Cause, PendingGroup, Stage

MAX_GROUPS = 200  # Bounds the time of a poll and the size of what it stores.
MAX_NAMED_PODS = 5

encode = msgspec.json.Encoder(order="deterministic").encode


def group_key(identity: tuple[object, ...]) -> str:
    return blake2s(encode(identity), digest_size=10).hexdigest()


def lasting_name(pod: Pod, snapshot: Snapshot) -> tuple[str, str]:
    """Like `workload_name`, but the runs of a CronJob share its name. Only their Jobs know of it."""
    if pod.owner and pod.owner.kind == "Job":
        job = (snapshot.of(JOBS) or {}).get(f"{pod.namespace}/{pod.owner.name}")
        if job and job.uid == pod.owner.uid:
            return job.workload
    return workload_name(pod)


def by_age(pod: Pod) -> tuple[datetime, str, str]:
    return pod.created, pod.namespace, pod.name


def full_names(pods: Iterable[Pod]) -> tuple[str, ...]:
    """Oldest first."""
    return tuple(f"{pod.namespace}/{pod.name}" for pod in sorted(pods, key=by_age))


def capped(groups: list[PendingGroup]) -> list[PendingGroup]:
    """For groups of one stage. Largest first; past `MAX_GROUPS`, the smallest and youngest are only counted."""
    ranked = sorted(groups, key=lambda group: (-group.count, group.oldest, group.key))
    kept, rest = ranked[:MAX_GROUPS], ranked[MAX_GROUPS:]
    if rest:
        names = tuple(name for group in rest for name in group.all_pods)
        count, oldest = sum(group.count for group in rest), min(group.oldest for group in rest)
        kept.append(not_examined(rest[0].stage, count, oldest, names))
    return kept


def not_examined(stage: Stage, count: int, oldest: datetime, all_pods: tuple[str, ...]) -> PendingGroup:
    return PendingGroup(
        key=Cause.NOT_EXAMINED.value,
        namespace="",
        name="Other workloads",
        stage=stage,
        cause=Cause.NOT_EXAMINED,
        sentence=f"Too many different pods wait: only the {MAX_GROUPS} largest and oldest groups are explained.",
        count=count,
        oldest=oldest,
        pods=all_pods[:MAX_NAMED_PODS],
        all_pods=all_pods,
    )
