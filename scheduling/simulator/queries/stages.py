"""Why pods are not created or not started. Controllers and the kubelet say why."""

from collections import defaultdict
from datetime import datetime, timedelta

from scheduling.kinds.common.pod_status import Startup
from scheduling.kinds.event import CreateFailure
from scheduling.rules.not_created import RefusedController, refused_controllers
from scheduling.rules.not_started import NotStarted, not_started
from scheduling.rules.text import first_few, pluralize
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.admission.quota_ledger import QuotaLedger, raising_advice
from scheduling.simulator.pending_groups import MAX_NAMED_PODS, by_age, capped, full_names, group_key, lasting_name
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.results import Cause, PendingGroup, Stage
from scheduling.simulator.state.cluster import ClusterState

# Most pods are in ContainerCreating for a few seconds, and listing those would hide the ones that are stuck.
SLOW_START = timedelta(minutes=2)

_REFUSALS = {
    Cause.QUOTA: "A ResourceQuota refuses its pods. Raise the quota, free some of it, or ask for less.",
    Cause.LIMIT_RANGE: "A LimitRange refuses its pods. Bring their requests and limits within the range.",
    Cause.POD_SECURITY: "The namespace's Pod Security level refuses its pods. Change what the message names.",
    Cause.REFUSED: "The API server refuses its pods.",
}


def explain_not_created(cluster_usage: ClusterUsage) -> list[PendingGroup] | None:
    """None while we cannot tell."""
    if (refused := refused_controllers(cluster_usage.snapshot)) is None:
        return None
    # During a rollout, several ReplicaSets of one Deployment may be refused, and so may several runs of a CronJob.
    alike: defaultdict[tuple[str, ...], list[RefusedController]] = defaultdict(list)
    for each in refused:
        alike[each.controller.namespace, "/".join(each.controller.workload), each.failure.cause].append(each)
    advice = _quota_advice(cluster_usage, [each for each in refused if each.failure.cause == "quota"])
    return capped([_not_created(group_key(identity), members, advice) for identity, members in alike.items()])


def _quota_advice(cluster_usage: ClusterUsage, refused: list[RefusedController]) -> dict[str, str]:
    """By uid, for the controllers that have a pod, which shows what the missing ones would be charged."""
    missing = {each.controller.uid: each.controller.missing + each.controller.surge for each in refused}
    pods = cluster_usage.snapshot.pods.values() if missing else ()
    siblings = {pod.owner.uid: pod for pod in pods if pod.owner and pod.owner.uid in missing}
    if not siblings:
        return {}
    ledger = QuotaLedger(ClusterState(cluster_usage))
    return {
        uid: f"{raising_advice(shortfalls)}, and it allows the missing {pluralize(missing[uid], 'pod')}."
        for uid, pod in siblings.items()
        if (shortfalls := ledger.shortfalls(pod_set_of(pod), missing[uid]))
    }


def _not_created(key: str, members: list[RefusedController], advice: dict[str, str]) -> PendingGroup:
    newest = max(members, key=lambda each: each.failure.last_seen)
    controller, failure = newest.controller, newest.failure
    describe = f"kubectl describe {controller.kind.lower()} {controller.name} -n {controller.namespace}"
    return PendingGroup(
        key=key,
        namespace=controller.namespace,
        name="/".join(controller.workload),
        stage=Stage.NOT_CREATED,
        cause=Cause(failure.cause),
        sentence=_refusal(failure, advice.get(controller.uid, "") if len(members) == 1 else ""),
        count=sum(each.controller.missing + each.controller.surge for each in members),
        oldest=min(each.since for each in members),
        message=failure.message,
        command=describe,
    )


def _refusal(failure: CreateFailure, quota_advice: str) -> str:
    if quota_advice:
        return f"A ResourceQuota refuses its pods. {quota_advice}"
    if failure.call == "denied":
        return f"The webhook {failure.webhook} denies its pods."
    if failure.webhook:
        return f"The API server cannot call the webhook {failure.webhook}, and so refuses its pods."
    return _REFUSALS[Cause(failure.cause)]


def explain_not_started(cluster_usage: ClusterUsage, now: datetime) -> list[PendingGroup]:
    alike: defaultdict[tuple[str, str, Cause], list[NotStarted]] = defaultdict(list)
    for each in not_started(cluster_usage):
        if each.pod.deletion_deadline is None and _is_held_up(each, now):
            name = "/".join(lasting_name(each.pod, cluster_usage.snapshot))
            alike[each.pod.namespace, name, Cause(each.cause or Cause.UNKNOWN)].append(each)
    return capped([_not_started(*identity, members) for identity, members in alike.items()])


def next_slow_start(cluster_usage: ClusterUsage, now: datetime) -> datetime | None:
    """When the time alone will next add a pod to those that have not started."""
    due = (each.since + SLOW_START for each in not_started(cluster_usage) if not _is_held_up(each, now))
    return min((at for at in due if at > now), default=None)


def _is_held_up(waiting: NotStarted, now: datetime) -> bool:
    """An init container may run for as long as it likes."""
    startup = waiting.pod.startup or Startup()
    return bool(waiting.cause or startup.reason) or (not startup.initializing and now - waiting.since >= SLOW_START)


def _not_started(namespace: str, name: str, cause: Cause, members: list[NotStarted]) -> PendingGroup:
    members = sorted(members, key=lambda each: by_age(each.pod))
    oldest = members[0]
    return PendingGroup(
        key=group_key((namespace, name, cause)),
        namespace=namespace,
        name=name,
        stage=Stage.NOT_STARTED,
        cause=cause,
        sentence=_obstacle(oldest, first_few({each.pod.node for each in members})),
        count=len(members),
        oldest=oldest.pod.created,
        pods=tuple(each.pod.name for each in members[:MAX_NAMED_PODS]),
        all_pods=full_names(each.pod for each in members),
        message=oldest.message,
        command=f"kubectl describe pod {oldest.pod.name} -n {namespace}",
        requests=oldest.pod.requests,
    )


def _obstacle(waiting: NotStarted, nodes: str) -> str:
    startup = waiting.pod.startup or Startup()
    match waiting.cause:
        case "image":
            image = f"the image {startup.image}" if startup.image else "its image"
            return f"The kubelet cannot get {image} on {nodes}. Check its name, its tag and the pull secret."
        case "mount":
            return f"A volume does not attach or mount on {nodes}."
        case "sandbox" if waiting.failure:
            return f"The kubelet cannot create its sandbox on {nodes}. Check the network plugin and the runtime."
        case "sandbox":
            return f"No kubelet has taken it up on {nodes}. If this lasts, check that the kubelet runs."
        case _ if startup.reason:
            return f"A container waits with {startup.reason} on {nodes}."
        case _ if waiting.has_sandbox:
            return f"Its containers have not started on {nodes}. The kubelet may still be pulling an image."
        case _:
            return f"It is still in ContainerCreating on {nodes}, and no Event that we can read says why."
