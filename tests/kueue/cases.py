"""Situations that were also played against Kueue 0.19.2 and kube-scheduler, which did as `runs` says."""

from dataclasses import dataclass

from dashboard.demo import kueue as k
from dashboard.demo import manifests as m
from dashboard.demo.workloads import workload
from tests.kueue.builders import GPU, TAINT, TOLERATION, Earlier, cohort, job, priority_class, queue


@dataclass
class Case:
    objects: list
    manifest: dict
    fits: bool | None
    says: str = ""  # The start of the nodes' names if it fits, and otherwise a part of the reasons.
    runs: int | None = None  # How many pods get a node. By default all if it fits, and otherwise none.


SHARED = {"cohortName": "all"}
STRICT = {"queueingStrategy": "StrictFIFO"}
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
NO_BORROWING_FIRST = {"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}
ONE_GPU = {"containers": [m.container(requests={GPU: "1"})], "terminationGracePeriodSeconds": 0}


def quota(nominal, **limits):
    return {"nominalQuota": nominal} | {f"{name}Limit": value for name, value in limits.items()}


def labelled(manifest, labels):
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}


def served(kind, replicas):
    spec = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    return labelled(workload(kind, "new", pod_spec=ONE_GPU, replicas=replicas, **spec), {k.QUEUE_LABEL: "team"})


def with_pod_label(manifest):
    manifest["spec"]["template"]["metadata"]["labels"][k.QUEUE_LABEL] = "team"
    return manifest


def on_models(operator, *values):
    terms = [{"matchExpressions": [{"key": "model", "operator": operator, "values": values}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def suspended(manifest):
    return manifest | {"spec": manifest["spec"] | {"suspend": True}}


RESERVED_FLAVOR = k.flavor("spot", nodeLabels={"model": "a100"}, nodeTaints=[TAINT])
CPU_APART = [
    k.flavor("any"),
    k.cluster_queue("team", {"any": {"cpu": 8}}, {"h100": {GPU: 8}}),
    k.local_queue("team"),
]
LIMIT_RANGE = m.manifest(
    "v1",
    "LimitRange",
    "defaults",
    metadata={"namespace": "default"},
    spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "5"}}]},
)

CASES = {
    "exactly the quota": Case(queue(a100=8), job(4, 2), True, "a100"),
    "a suspended Job is resumed": Case(queue(a100=8), suspended(job(4, 2)), True, "a100"),
    "one over the quota": Case(queue(a100=8), job(3, 3), False, "can never have more than 8"),
    "the quota is in use": Case([*queue(a100=8), Earlier("old", 5, "a100")], job(4), False, "can have 3 now"),
    "what is left is enough": Case([*queue(a100=8), Earlier("old", 5, "a100")], job(3), True, "a100"),
    "no LocalQueue": Case(queue(a100=8), job(1, to="typo"), False, "LocalQueue default/typo does not exist"),
    "no ClusterQueue": Case(
        [*queue(a100=8), k.local_queue("lost")], job(1, to="lost"), False, "ClusterQueue lost does not exist"
    ),
    "a stopped ClusterQueue": Case(queue(a100=8, spec={"stopPolicy": "Hold"}), job(1), False, "team is stopped"),
    "a stopped LocalQueue": Case(
        [*queue(a100=8), k.local_queue("held", "team", stopPolicy="Hold")], job(1, to="held"), False, "held is stopped"
    ),
    "one of its flavors is missing": Case(queue(a100=8, gone=8), job(1), False, "ResourceFlavor gone does not exist"),
    "a namespace that it does not select": Case(
        queue(a100=8, spec={"namespaceSelector": {"matchLabels": {"team": "ads"}}}), job(1), False, "does not select"
    ),
    "no namespaceSelector selects nothing": Case(
        queue(a100=8, spec={"namespaceSelector": None}), job(1), False, "does not select"
    ),
    "a resource without quota": Case(queue(a100=8), job(1, requests={"cpu": "1"}), False, "has no quota for cpu"),
    "zero of a resource without quota": Case(queue(a100=8), job(1, requests={"cpu": "0"}), True, "a100"),
    "zero GPUs still get their flavor": Case(CPU_APART, job(0, requests={"cpu": "1"}), True, "h100"),
    "a LimitRange's defaults count": Case([*CPU_APART, LIMIT_RANGE], job(1, 2), False, "10 cpu"),
    "a quota of pods": Case(
        [k.cluster_queue("team", {"a100": {GPU: 8, "pods": 2}}), k.local_queue("team")], job(1, 3), False, "3 pods"
    ),
    "a missing priority class": Case(queue(a100=8), job(1, priority=7), False, "p7 does not exist"),
    "the next flavor when the first is full": Case(
        [*queue(a100=4, h100=8), Earlier("old", 3, "a100")], job(2), True, "h100"
    ),
    "a Job is not split between flavors": Case(queue(a100=4, h100=4), job(2, 3), False, "can never"),
    "a selector picks the flavor": Case(queue(a100=8, h100=8), job(1, nodeSelector={"model": "h100"}), True, "h100"),
    "so does affinity": Case(queue(a100=8, h100=8), job(1, affinity=on_models("NotIn", "a100")), True, "h100"),
    "no flavor matches": Case(queue(a100=8), job(1, nodeSelector={"model": "h100"}), False, "model=a100"),
    "a flavor's taint is passed over": Case([RESERVED_FLAVOR, *queue(spot=8, h100=8)], job(1), True, "h100"),
    "unless it is tolerated": Case(
        [RESERVED_FLAVOR, *queue(spot=8, h100=8)], job(1, tolerations=[TOLERATION]), True, "a100"
    ),
    "quota in a flavor that has no nodes": Case(queue(b200=8, a100=8), job(1), False, "model=b200"),
    "more quota than nodes": Case(queue(a100=32), job(8, 3), False, "2 of 3", runs=2),
    "borrowing": Case([*queue(a100=2, spec=SHARED), *queue("other", SHARED, a100=6)], job(8), True, "a100"),
    "the lender uses its own": Case(
        [*queue(a100=2, spec=SHARED), *queue("other", SHARED, a100=6), Earlier("old", 1, "a100", "other")],
        job(8),
        False,
        "can have 7 now",
    ),
    "its own quota is lent out": Case(
        [*queue(a100=4, spec=SHARED), *queue("other", SHARED, a100=4), Earlier("old", 7, "a100", "other")],
        job(2),
        False,
        "can have 1 now",
    ),
    "a borrowing limit": Case(
        [*queue(a100=quota(2, borrowing=3), spec=SHARED), *queue("other", SHARED, a100=6)], job(6), False, "more than 5"
    ),
    "a lending limit": Case(
        [*queue(a100=2, spec=SHARED), *queue("other", SHARED, a100=quota(6, lending=1))], job(4), False, "more than 3"
    ),
    "a stopped queue still lends": Case(
        [*queue(a100=2, spec=SHARED), *queue("other", SHARED | {"stopPolicy": "Hold"}, a100=6)], job(8), True, "a100"
    ),
    "quota of the cohort's parent": Case(
        [cohort("top", a100=6), cohort("all", "top"), *queue(a100=2, spec=SHARED)], job(8), True, "a100"
    ),
    "it borrows before it tries the next flavor": Case(
        [*queue(a100=1, h100=8, spec=SHARED), *queue("other", SHARED, a100=6)], job(4), True, "a100"
    ),
    "unless it is told not to": Case(
        [*queue(a100=1, h100=8, spec=SHARED | NO_BORROWING_FIRST), *queue("other", SHARED, a100=6)],
        job(4),
        True,
        "h100",
    ),
    "it passes one that waits": Case(
        [*queue(a100=8), Earlier("old", 5, "a100"), Earlier("big", 6)], job(2), True, "a100"
    ),
    "but not in StrictFIFO": Case(
        [*queue(a100=8, spec=STRICT), Earlier("old", 5, "a100"), Earlier("big", 6)], job(2), False, "Job/big"
    ),
    "except by priority": Case(
        [priority_class(5), *queue(a100=8, spec=STRICT), Earlier("old", 5, "a100"), Earlier("big", 6)],
        job(2, priority=5),
        True,
        "a100",
    ),
    "a StrictFIFO head that never fits blocks for good": Case(
        [*queue(a100=8, spec=STRICT), Earlier("big", 9)], job(1), False, "will never be admitted"
    ),
    "another queue's StrictFIFO head keeps its quota": Case(
        [
            *queue(a100=0, spec=SHARED),
            *queue("other", SHARED | STRICT, a100=8),
            Earlier("old", 5, "a100", "other"),
            Earlier("big", 6, to="other"),
        ],
        job(2),
        None,
        "may get the quota before",
        runs=0,
    ),
    "it may preempt": Case(
        [priority_class(5), *queue(a100=8, spec=PREEMPTING), Earlier("old", 8, "a100")],
        job(2, priority=5),
        None,
        "may preempt",
        runs=1,
    ),
    "but not its equals": Case(
        [*queue(a100=8, spec=PREEMPTING), Earlier("old", 8, "a100")], job(2), False, "can have 0 now"
    ),
    "partial admission": Case(
        queue(a100=4),
        job(1, 6, annotations={"kueue.x-k8s.io/job-min-parallelism": "2"}),
        None,
        "accepts fewer pods",
        runs=4,
    ),
    "the queue named default takes a Job without a label": Case(
        [*queue(a100=2), k.local_queue("default", "team")], labelled(job(4), {"a": "b"}), False, "can never"
    ),
    "without one, such a Job is not queued": Case(
        queue(a100=2), labelled(job(4, nodeSelector={"model": "h100"}, tolerations=[TOLERATION]), {}), True, "h100"
    ),
    "a Job without labels gets those of its pods": Case(
        queue(a100=2), with_pod_label(labelled(job(1, 3), {})), False, "can never"
    ),
    "with others, its pods are queued one by one": Case(
        queue(a100=2), with_pod_label(labelled(job(1, 3), {"a": "b"})), False, "only 2 pods", runs=2
    ),
    "a Deployment": Case(queue(a100=4), served("Deployment", 4), True, "a100"),
    "a Deployment gets some of its pods": Case(queue(a100=4), served("Deployment", 5), False, "4 of 5", runs=4),
    "a Deployment is split between flavors": Case(
        queue(a100=2, h100=4), served("Deployment", 4), None, "different flavors", runs=4
    ),
    "a StatefulSet": Case(queue(a100=4), served("StatefulSet", 4), True, "a100"),
    "a StatefulSet gets all or nothing": Case(queue(a100=4), served("StatefulSet", 5), False, "can never"),
    "a pod": Case(queue(h100=1), m.pod("new", labels={k.QUEUE_LABEL: "team"}, requests={GPU: "1"}), True, "h100"),
}
