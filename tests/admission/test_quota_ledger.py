import pytest

from dashboard.demo import manifests as make
from dashboard.demo.workloads import workload
from scheduling.simulator.admission.quota_ledger import QuotaLedger, quota_refusal, raising_advice
from scheduling.simulator.queries.stages import explain_not_created
from tests.admission.builders import admitted, namespaced, quota, usage_of, verdict
from tests.admission.test_steps import stateful_set
from tests.fit.builders import cpu, deployment
from tests.rules.builders import stored

WEB = deployment(**cpu("1"))
FAST = make.manifest(
    "storage.k8s.io/v1",
    "StorageClass",
    "fast",
    metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
)
RUNNING = make.pod("old", node="n", **cpu("2"))
SCRATCH = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": make.claim("")["spec"]}}}]


def ledger_for(objects, *manifests):
    admission = admitted(objects, *manifests)
    return admission.state.extension(QuotaLedger), admission.pod_set, admission.state


ALLOWED = {
    "no quota": ([], [WEB], 9),
    "what is left": ([quota({"cpu": "5"}, {"cpu": "2"})], [WEB], 3),
    "already exceeded": ([quota({"cpu": "1"}, {"cpu": "2"})], [WEB], 0),
    "exceeded in what it does not ask for": ([quota({"requests.a.io/b": "1"}, {"requests.a.io/b": "2"})], [WEB], 9),
    "a new quota counts what runs": ([RUNNING], [WEB, quota({"cpu": "5"})], 3),
    "a raised quota keeps its use": (
        [quota({"count/pods": "4"}, {"count/pods": "4"})],
        [WEB, quota({"count/pods": "6"})],
        2,
    ),
    "storage": ([quota({"requests.storage": "35Gi"}, {})], [stateful_set()], 3),
    "claims that exist": (
        [quota({"persistentvolumeclaims": "3"}, {"persistentvolumeclaims": "1"}), make.claim("data-db-1")],
        [stateful_set()],
        3,
    ),
    "the default class": (
        [FAST, quota({"fast.storageclass.storage.k8s.io/persistentvolumeclaims": "2"}, {})],
        [stateful_set()],
        2,
    ),
    "another class": (
        [FAST, quota({"slow.storageclass.storage.k8s.io/persistentvolumeclaims": "0"}, {})],
        [stateful_set()],
        9,
    ),
    "ephemeral volumes": ([quota({"requests.storage": "20Gi"}, {})], [deployment(volumes=SCRATCH)], 2),
    "a shared claim": ([quota({"requests.storage": "10Gi"}, {})], [deployment(claims=["c"]), make.claim("c")], 9),
    "a shared claim too large": (
        [quota({"requests.storage": "9Gi"}, {})],
        [deployment(claims=["c"]), make.claim("c")],
        0,
    ),
}


@pytest.mark.parametrize(("objects", "manifests", "allowed"), ALLOWED.values(), ids=list(ALLOWED))
def test_pods_allowed_at_once_and_one_by_one(objects, manifests, allowed):
    ledger, pod_set, _ = ledger_for(objects, *manifests)
    assert ledger.allowed(pod_set, 9) == allowed

    for index in range(allowed):
        assert not ledger.shortfalls(pod_set, 1, index)
        ledger.charge(pod_set, 1, index)
    assert bool(ledger.shortfalls(pod_set, 1, allowed)) is (allowed < 9)


def test_a_fork_is_credited_and_charged_on_its_own():
    ledger, pod_set, state = ledger_for([quota({"cpu": "3"}, {"cpu": "2"}), RUNNING], WEB)
    forked = state.fork()
    fork = forked.extension(QuotaLedger)

    fork.credit(state.snapshot.pods["default/old"])
    assert (ledger.allowed(pod_set, 9), fork.allowed(pod_set, 9)) == (1, 3)
    fork.charge(pod_set, 3)
    fork.refund(pod_set, 2)
    assert (ledger.allowed(pod_set, 9), fork.allowed(pod_set, 9)) == (1, 2)


def test_an_ephemeral_claim_goes_with_its_pod():
    full = quota({"requests.storage": "10Gi"}, {"requests.storage": "10Gi"})
    objects = [full, make.pod("old", node="n", volumes=SCRATCH), make.claim("old-tmp")]
    ledger, pod_set, state = ledger_for(objects, deployment(volumes=SCRATCH))

    ledger.credit(state.snapshot.pods["default/old"])

    assert ledger.allowed(pod_set, 9) == 1


def test_the_advice_is_enough_and_no_more():
    ledger, pod_set, _ = ledger_for([quota({"requests.cpu": "3500m", "pods": "4"}, {"requests.cpu": "500m"})], WEB)
    shortfalls = ledger.shortfalls(pod_set, 5)

    assert (
        raising_advice(shortfalls) == "Raise the ResourceQuota team's pods by 1 (to 5) and requests.cpu by 2 (to 5.5)"
    )
    assert quota_refusal(shortfalls[1:]).sentence == (
        "It would exceed the ResourceQuota team: requests.cpu is limited to 3.5 with 500m in use, and it needs 5."
    )
    ledger.raise_limits(shortfalls)
    assert ledger.allowed(pod_set, 9) == 5


@pytest.mark.parametrize(
    ("resource", "manifest", "exists", "stopped"),
    [
        ("count/deployments.apps", WEB, False, True),
        ("count/deployments.apps", WEB, True, False),
        ("count/replicasets.apps", WEB, True, True),
        ("count/jobs.batch", workload("Job", "j"), False, True),
        ("count/jobs.batch", WEB, False, False),
    ],
)
def test_a_count_of_objects_stops_the_workload(resource, manifest, exists, stopped):
    ledger, pod_set, _ = ledger_for([quota({resource: "1"}, {resource: "1"})], manifest)

    assert bool(ledger.create_workload(pod_set, exists=exists)) is stopped


def test_a_new_count_of_objects_is_unknown_beside_running_pods():
    counting = quota({"count/deployments.apps": "5"})

    assert [verdict(admitted(objects, WEB, counting)) for objects in ([], [RUNNING])] == [True, None]


def test_each_pod_has_its_own_ephemeral_claim_whatever_its_index():
    ledger, pod_set, _ = ledger_for([quota({"requests.storage": "20Gi"}, {})], deployment(volumes=SCRATCH))

    ledger.charge(pod_set)
    ledger.charge(pod_set)
    assert ledger.allowed(pod_set, 9) == 0
    ledger.refund(pod_set)
    assert ledger.allowed(pod_set, 9) == 1


@pytest.mark.parametrize("used", ["4", "2"], ids=["still counted", "past its grace period"])
def test_a_terminating_pod_is_not_credited_twice(used):
    leaving = stored(make.pod("leaving", node="n", **cpu("2")), deletionTimestamp=make.timestamp())
    ledger, pod_set, state = ledger_for([quota({"cpu": "5"}, {"cpu": used}), RUNNING, leaving], WEB)

    ledger.credit(state.snapshot.pods["default/leaving"])

    assert ledger.allowed(pod_set, 9) == 3


def test_pending_says_by_how_much_to_raise_a_quota():
    owner = stored(workload("ReplicaSet", "web", replicas=4) | {"status": {"replicas": 1}})
    message = 'Error creating: pods "web-x" is forbidden: exceeded quota: team'
    event = namespaced("Event", "e", involvedObject={"uid": "uid-web"}, reason="FailedCreate", message=message)
    objects = [owner, event, quota({"cpu": "3"}, {"cpu": "2"})]

    (known,) = explain_not_created(usage_of(*objects, make.pod("web-1", node="n", owner=owner, **cpu("2"))))
    (unknown,) = explain_not_created(usage_of(*objects))

    assert known.sentence.endswith("Raise the ResourceQuota team's cpu by 5 (to 8), and it allows the missing 3 pods.")
    assert unknown.sentence.endswith("or ask for less.")
