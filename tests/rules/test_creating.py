from datetime import timedelta

import pytest

from dashboard.demo import manifests as m
from dashboard.demo.workloads import pod_webhook, workload
from scheduling.kinds.common.messages import create_error
from scheduling.kinds.controller import CONTROLLER_KINDS
from scheduling.kinds.endpoint_slice import EndpointSlice
from scheduling.kinds.event import CREATE_FAILURES, START_FAILURES
from scheduling.kinds.namespace import Namespace
from scheduling.kinds.webhook_configuration import WEBHOOK_KINDS
from scheduling.rules.not_created import refused_controllers
from scheduling.rules.readiness import Evidence, judge
from scheduling.rules.timers import Timers
from scheduling.rules.usage import compute_usage
from tests.rules.builders import MINUTE, NOW, SECOND, node, read, snapshot, stored

KINDS = dict(zip(("ReplicaSet", "StatefulSet", "DaemonSet", "Job"), CONTROLLER_KINDS, strict=True))
NAME = "kubernetes.io/metadata.name"
FAILED_CALL = 'Internal error occurred: failed calling webhook "inject.example.com": failed to call webhook: '
POST = 'Post "https://inject.inject.svc:443/?timeout=10s": '
DOWN = f'Error creating: {FAILED_CALL}{POST}no endpoints available for service "inject"'
FORBIDDEN = 'Error creating: pods "web-x" is forbidden: '
QUOTA = f"{FORBIDDEN}exceeded quota: small, requested: pods=1"
DAY = timedelta(days=1)

MISSING = {
    "a ReplicaSet that lacks two": ("ReplicaSet", {"replicas": 3}, {"replicas": 1}, 2),
    "an old revision": ("ReplicaSet", {"replicas": 0}, {}, None),
    "a StatefulSet that is scaled down": ("StatefulSet", {"replicas": 1}, {"replicas": 2}, None),
    "a DaemonSet": ("DaemonSet", {}, {"desiredNumberScheduled": 4, "currentNumberScheduled": 3}, 1),
    "a Job near its end": ("Job", {"parallelism": 5, "completions": 9}, {"succeeded": 7, "active": 1}, 1),
    "a suspended Job": ("Job", {"suspend": True}, {}, None),
    "a failed Job": ("Job", {"completions": 1}, {"conditions": [m.condition("Failed", True)]}, None),
    "a work queue that is draining": ("Job", {"parallelism": 5}, {"succeeded": 1, "active": 1}, None),
}


@pytest.mark.parametrize(("kind", "spec", "status", "missing"), MISSING.values(), ids=list(MISSING))
def test_how_many_pods_a_controller_lacks(kind, spec, status, missing):
    cached = read(KINDS[kind], workload(kind, "web", **spec) | {"status": status})
    assert (cached.missing if cached and cached.stuck else None) == missing


MESSAGES = {
    "a repeat": (f"(combined from similar events): {QUOTA}", "quota", "exceeded quota: small, requested: pods=1"),
    "a StatefulSet's claim": (
        "create Pod db-0 in StatefulSet db failed error: failed to create PVC data-db-0: "
        'persistentvolumeclaims "data-db-0" is forbidden: exceeded quota: disks',
        "quota",
        "exceeded quota: disks",
    ),
    "several limits": (
        f"{FORBIDDEN}[minimum cpu usage per Pod is 1]",
        "limit_range",
        "[minimum cpu usage per Pod is 1]",
    ),
    "Pod Security": (f'{FORBIDDEN}violates PodSecurity "baseline"', "pod_security", 'violates PodSecurity "baseline"'),
    "an invalid value": (
        'Error creating: Pod "web-x" is invalid: spec.containers[0].env[0].value: Invalid value: "hunter2"',
        "refused",
        'Pod "web-x" is invalid: spec.containers[0].env[0].value',
    ),
    "a policy": (
        f"{FORBIDDEN}ValidatingAdmissionPolicy 'env' with binding 'all' denied request: hunter2",
        "refused",
        "ValidatingAdmissionPolicy 'env' with binding 'all' denied request",
    ),
    "a denial that quotes an outage": (
        f'Error creating: admission webhook "a.b.c" denied the request: {DOWN}',
        "webhook",
        'admission webhook "a.b.c" denied the request',
    ),
    "anything else": ("Error creating: hunter2", "refused", ""),
}


@pytest.mark.parametrize(("message", "cause", "kept"), MESSAGES.values(), ids=list(MESSAGES))
def test_a_refusal_keeps_only_text_that_holds_no_env_value(message, cause, kept):
    assert create_error(message)[:2] == (cause, kept)


@pytest.mark.parametrize(
    ("reason", "message", "kept"),
    [
        ("FailedCreatePodSandBox", "no IP addresses StdinData: hunter2", ("sandbox", "no IP addresses ")),
        ("FailedMount", "mount failed\nMounting arguments: password=hunter2", ("mount", "mount failed")),
        ("Failed", 'Failed to pull image "a": not found', ("image", 'Failed to pull image "a": not found')),
        ("Failed", 'Error: invalid environment variable "A=hunter2"', None),
        ("Unhealthy", "hunter2", None),
    ],
)
def test_a_kubelets_event_keeps_only_its_cause(reason, message, kept):
    cached = read(START_FAILURES, m.manifest("v1", "Event", "e", reason=reason, message=message))
    assert (cached and (cached.cause, cached.message)) == kept


def refusal(namespace="shop", message=DOWN, *, first=5 * MINUTE, last=MINUTE):
    times = {"firstTimestamp": m.timestamp(NOW - first), "lastTimestamp": m.timestamp(NOW - last)}
    fields = {"involvedObject": {"uid": f"uid-{namespace}"}, "reason": "FailedCreate", "message": message, **times}
    return read(CREATE_FAILURES, m.manifest("v1", "Event", "e", metadata={"namespace": namespace}, **fields))


def webhook(configuration="inject", *, age=DAY, generation=1, **fields):
    manifest = pod_webhook(configuration, **fields)
    manifest["webhooks"][0]["name"] = "inject.example.com"
    return read(WEBHOOK_KINDS[0], stored(manifest, creationTimestamp=m.timestamp(NOW - age), generation=generation))


def pod(namespace, age, **fields):
    return stored(m.pod("new", namespace=namespace, **fields), creationTimestamp=m.timestamp(NOW - age))


def endpoints(*addresses, age=DAY):
    return {"a": EndpointSlice(service="inject/inject", ready=addresses, changed=NOW - age)}


def only(*namespaces):
    return {"matchExpressions": [{"key": NAME, "operator": "In", "values": list(namespaces)}]}


def cluster(refusals=None, webhooks=None, *, lacking=("shop", "search"), kind="ReplicaSet", pods=(), **kinds):
    names = ("default", "shop", "search", "ads", "kube-system", "kube-public", "openshift-dns")
    given = {
        "namespaces": {name: Namespace(name=name, labels={NAME: name}) for name in names},
        KINDS[kind].name: {name: read(KINDS[kind], stored(workload(kind, name, namespace=name))) for name in lacking},
        "create_failures": dict(enumerate(refusals or [refusal()])),
        "mutating_webhooks": dict(enumerate(filter(None, [webhook()] if webhooks is None else webhooks))),
    }
    return snapshot([node()], pods, **given | kinds)


def state(seen, timers=None, now=NOW, **evidence):
    facts = Evidence(
        nodes=seen.nodes.values(), cluster_usage=compute_usage(seen), timers=timers or Timers(), **evidence
    )
    return judge(facts, min_ready_percent=50, now=now).state


CONDITIONAL = [webhook(matchConditions=[{"name": "a"}])]
ERROR = f"Error creating: {FAILED_CALL}{POST}EOF"
CLOSED = {
    "a dead webhook": cluster(),
    "the wait is just over": cluster([refusal(first=2 * MINUTE)]),
    "the refusal is just young enough": cluster([refusal(first=DAY / 2, last=20 * MINUTE - SECOND)]),
    "three of four namespaces": cluster(webhooks=[webhook(namespaceSelector=only("shop", "search", "ads"))]),
    "pods may opt out": cluster(
        webhooks=[webhook(objectSelector={"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]})],
        pods=[pod("shop", SECOND, labels={"skip": "yes"})],
    ),
    "a pod that it does not cover was created": cluster(
        webhooks=[webhook(namespaceSelector=only("shop", "search", "ads"))], pods=[pod("kube-system", SECOND)]
    ),
    "match conditions and two namespaces": cluster([refusal(), refusal("search")], CONDITIONAL),
    "errors in two namespaces": cluster([refusal(message=ERROR), refusal("search", ERROR)]),
    "endpoints that were ready all along": cluster(endpoint_slices=endpoints("10.0.0.1")),
    "a team's namesake is not the one that failed": cluster(
        webhooks=[webhook(), webhook("copy", namespaceSelector=only("shop"))]
    ),
}
OPEN = {
    "the wait is not over": cluster([refusal(first=2 * MINUTE - SECOND)]),
    "the refusal is too old": cluster([refusal(first=DAY / 2, last=20 * MINUTE)]),
    "the controller has its pods": cluster(lacking=()),
    "its newest refusal is a quota's": cluster([refusal(), refusal(message=QUOTA, last=SECOND)]),
    "half of the namespaces": cluster(webhooks=[webhook(namespaceSelector=only("shop", "ads", "kube-system"))]),
    "pods must opt in": cluster(webhooks=[webhook(objectSelector={"matchLabels": {"inject": "yes"}})]),
    "a pod was created since": cluster(pods=[pod("ads", SECOND)]),
    "match conditions and one namespace": cluster(webhooks=CONDITIONAL),
    "the second namespace is too recent": cluster([refusal(), refusal("search", first=MINUTE)], CONDITIONAL),
    "errors in one namespace": cluster([refusal(message=ERROR)]),
    "the webhook is gone": cluster(webhooks=[]),
    "it now fails open": cluster(webhooks=[webhook(failurePolicy="Ignore")]),
    "it covers only claims": cluster(webhooks=[webhook(rules=[{"resources": ["persistentvolumeclaims"]}])]),
    "it was written since": cluster(webhooks=[webhook(age=SECOND)]),
    "an endpoint has come since": cluster(endpoint_slices=endpoints("10.0.0.1", age=SECOND)),
    "a team's namesake is the one that failed": cluster(
        webhooks=[webhook("healthy"), webhook(namespaceSelector=only("shop"))]
    ),
    "the Events cannot be read": cluster(create_failures=None),
}


@pytest.mark.parametrize("case", [*CLOSED, *OPEN])
def test_one_look(case):
    assert state((CLOSED | OPEN)[case]) == ("not_ready" if case in CLOSED else "ready")


def states(*polls):
    """Each poll is its second after NOW, and what it sees."""
    timers, found = Timers({}), []
    for second, seen in polls:
        timers = Timers(timers.running, timers.notes)
        found.append(state(seen, timers, NOW + second * SECOND) == "not_ready")
    return found


def test_the_wait_runs_from_the_first_refusal_but_half_of_it_on_our_own_clock():
    fresh, late = (cluster([refusal(first=age, last=age)]) for age in (0 * SECOND, 30 * SECOND))
    assert states((0, fresh), (119, fresh), (120, fresh)) == [False, False, True]
    assert states((0, late), (89, late), (90, late)) == [False, False, True]
    assert states((0, cluster()), (59, cluster()), (60, cluster())) == [False, False, True]


REPAIRS = {
    "a success": {"pods": [pod("ads", SECOND)]},
    "a new configuration": {"webhooks": [webhook(generation=2)]},
    "a new endpoint": {"endpoint_slices": endpoints("10.0.0.1")},
}


@pytest.mark.parametrize("repair", REPAIRS.values(), ids=list(REPAIRS))
def test_after_a_sign_of_repair_only_a_new_refusal_and_a_new_wait_close_it(repair):
    again = cluster([refusal(last=-200 * SECOND)], **repair)
    polls = [(0, cluster()), (60, cluster()), (61, cluster(**repair)), (199, cluster(**repair))]
    assert states(*polls, (200, again), (319, again), (320, again)) == [False, True, False, False, False, False, True]


def test_a_webhook_that_crashes_again_closes_it_without_a_new_refusal():
    down, up = cluster(), cluster(endpoint_slices=endpoints("10.0.0.1"))
    polls = [(0, down), (60, down), (75, up), (90, down), (149, down), (150, down), (165, up), (900, up)]
    assert states(*polls) == [False, True, False, False, False, True, False, False]

    served = cluster(endpoint_slices=endpoints("10.0.0.1"), pods=[pod("ads", -70 * SECOND)])
    assert states((0, down), (60, down), (75, served), (90, down), (600, down)) == [False, True, False, False, False]


def test_a_success_still_counts_when_its_pod_is_gone():
    assert states((0, cluster(pods=[pod("ads", SECOND)])), (1, cluster()), (600, cluster())) == [False] * 3


def test_an_outage_stands_while_we_cannot_read_until_its_evidence_is_too_old():
    blind = cluster(create_failures=None)
    polls = [(0, cluster()), (60, cluster()), (61, blind), (62, cluster()), (1139, blind), (1140, blind)]
    assert states(*polls) == [False, True, True, True, True, False]


def test_a_stateful_set_that_has_made_a_pod_since_only_waits_for_it():
    owner = stored(workload("StatefulSet", "shop"))
    for age, refused in ((MINUTE, 1), (MINUTE - SECOND, 0)):
        seen = cluster(kind="StatefulSet", pods=[pod("shop", age, owner=owner)])
        assert len(refused_controllers(seen)) == refused
