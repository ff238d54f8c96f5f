"""Webhooks that are down, the sidecars that others inject, and admission policies."""

import pytest

from dashboard.demo import manifests as make
from dashboard.demo.workloads import pod_webhook, workload
from scheduling.manifests.operators import OPERATORS
from tests.admission.builders import POLICY_API, admitted, aged, namespace, verdict
from tests.fit.builders import cpu, deployment
from tests.manifests.operators import OPERATOR_PODS, SAMPLES
from tests.rules.builders import MINUTE, NOW

URL = {"clientConfig": {"url": "https://hook.example/"}}
UNREACHABLE = (
    'Error creating: Internal error occurred: failed calling webhook "hook.example.com": failed to call webhook: '
    'Post "https://hook.example/": connection refused'
)
DENIED = 'Error creating: admission webhook "hook.example.com" denied the request: no'
CONDITIONAL = {"matchConditions": [{"name": "some", "expression": "true"}]}
LABELLED = {"matchLabels": {"hooked": "yes"}}


def rules(group, resource):
    return [{"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}]


def hook(**fields):
    return pod_webhook("hook", **fields)


def endpoints(ready):
    metadata = {"namespace": "hook", "labels": {"kubernetes.io/service-name": "hook"}}
    listed = [{"addresses": ["10.0.0.1"], "conditions": {"ready": ready}}]
    return make.manifest("discovery.k8s.io/v1", "EndpointSlice", "hook", metadata=metadata, endpoints=listed)


def failure(message=UNREACHABLE, where="other"):
    """Of five minutes ago, for a controller that still lacks its pod."""
    fields = {"reason": "FailedCreate", "message": message, "lastTimestamp": make.timestamp(NOW - 5 * MINUTE)}
    event = make.manifest("v1", "Event", "e", metadata={"namespace": where}, involvedObject={"uid": "uid-rs"}, **fields)
    return [event, workload("ReplicaSet", "rs", namespace=where), make.namespace("other")]


def policy(resource=("", "pods"), actions=("Deny",), **match):
    constraints = {"matchConstraints": {"resourceRules": rules(*resource)}}
    binding = {"policyName": "strict", "validationActions": list(actions), "matchResources": match}
    return [
        make.manifest(POLICY_API, "ValidatingAdmissionPolicy", "strict", spec=constraints),
        make.manifest(POLICY_API, "ValidatingAdmissionPolicyBinding", "strict", spec=binding),
    ]


VERDICTS = {
    "no sign of trouble": ([hook(**URL)], True),
    "a failed call in another namespace": ([hook(**URL), *failure()], "webhook"),
    "a pod from before that call": ([hook(**URL), *failure(), aged(make.pod("p"), 6)], "webhook"),
    "a pod since": ([hook(**URL), *failure(), aged(make.pod("p"), 4)], True),
    "a change since": ([aged(hook(**URL), 4), *failure()], True),
    "an endpoint since": ([hook(), aged(endpoints(True), 4), *failure()], True),
    "an endpoint all along": ([hook(), endpoints(True), *failure()], "webhook"),
    "conditions, and a failed call elsewhere": ([hook(**URL, **CONDITIONAL), *failure()], None),
    "conditions, and a failed call here": ([hook(**URL, **CONDITIONAL), *failure(where="default")], "webhook"),
    "a ready endpoint": ([hook(), endpoints(True)], True),
    "no ready endpoint": ([hook(), endpoints(False), aged(make.pod("p"), 4)], "webhook"),
    "no Service": ([hook()], "webhook"),
    "perhaps an ExternalName": ([hook(), aged(make.pod("p"), 4)], None),
    "down, but it fails open": ([hook(failurePolicy="Ignore")], True),
    "down for other pods": ([hook(objectSelector=LABELLED)], True),
    "down for other namespaces": ([hook(namespaceSelector=LABELLED)], True),
    "down for Deployments": ([hook(rules=rules("apps", "deployments"))], "webhook"),
    "down for ReplicaSets": ([hook(rules=rules("apps", "replicasets"))], "webhook"),
    "down for claims": ([hook(rules=rules("", "persistentvolumeclaims"))], True),
    "it denies pods here": ([hook(**URL), *failure(DENIED, "default")], None),
    "it denies pods elsewhere": ([hook(**URL), *failure(DENIED)], True),
    "a policy for pods": (policy(), None),
    "a policy for Deployments": (policy(("apps", "deployments")), None),
    "a policy for Jobs": (policy(("batch", "jobs")), True),
    "a policy that warns": (policy(actions=["Warn"]), True),
    "a policy without a binding": (policy()[:1], True),
    "a policy for other namespaces": (policy(namespaceSelector=LABELLED), True),
    "a binding that excludes pods": (policy(excludeResourceRules=rules("", "pods")), True),
}


@pytest.mark.parametrize(("objects", "expected"), VERDICTS.values(), ids=list(VERDICTS))
def test_verdict(objects, expected):
    assert verdict(admitted([namespace(), *objects], deployment())) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_an_operators_own_webhook_that_is_down_refuses_its_kind(name):
    manifest = SAMPLES[name][0]
    kind = OPERATORS[manifest["apiVersion"], manifest["kind"]].watched
    own = [rules(kind.group, kind.plural)[0] | {"apiVersions": list(kind.versions)}]
    served = {"served": frozenset({kind.name})}

    assert verdict(admitted([namespace(), hook(rules=own)], manifest, **served)) == "webhook"
    assert (
        verdict(admitted([namespace(), hook(rules=own), endpoints(True), *OPERATOR_PODS], manifest, **served)) is True
    )
    assert verdict(admitted([namespace(), hook(rules=own)], deployment(), **served)) is True


def test_a_webhook_that_we_cannot_model_is_named():
    (caveat,) = admitted([hook(**URL)], deployment()).caveats

    assert "hook.example.com" in caveat.sentence


def test_a_webhook_that_comes_with_the_manifest_may_be_up_in_time():
    assert verdict(admitted([], deployment(), hook())) is None
    assert verdict(admitted([hook()], deployment(), hook())) == "webhook"


def test_a_manifest_may_repair_a_webhook():
    moved = hook(clientConfig={"url": "https://new.example/"})

    assert verdict(admitted([namespace(), hook(**URL), *failure()], deployment(), moved)) is None


def test_events_that_are_yet_to_be_read_leave_a_yes_but_a_failed_read_does_not():
    unread = {"create_failures": None}

    assert verdict(admitted([hook(**URL)], deployment(), **unread, awaited=frozenset(unread))) is True
    assert verdict(admitted([hook(**URL)], deployment(), **unread)) is None


def running(name, *sidecars, minutes=10, labels=None):
    """A Deployment's ReplicaSet and its pod."""
    owner = aged(workload("ReplicaSet", f"{name}-1"), minutes)
    containers = [make.container(), *(make.container(each, {"cpu": "100m"}) for each in sidecars)]
    labels = {"pod-template-hash": "1"} | (labels or {})
    return [owner, aged(make.pod(name, node="n", owner=owner, labels=labels, containers=containers), minutes)]


OPT_IN = pod_webhook("opt-in", objectSelector=LABELLED, **URL)
INJECTED = {
    "as its neighbours": ([hook(**URL), *running("a", "proxy")], 1100, False),
    "no webhook": (running("a", "proxy"), 1000, False),
    "one that only validates": (
        [hook(kind="ValidatingWebhookConfiguration", **URL), *running("a", "proxy")],
        1000,
        False,
    ),
    "by a webhook for other pods": (
        [hook(**URL), OPT_IN, *running("a", "proxy", labels={"hooked": "yes"})],
        1000,
        False,
    ),
    "beside pods from before": ([hook(**URL), *running("a", "proxy"), *running("b", minutes=20)], 1100, False),
    "beside newer pods without": ([hook(**URL), *running("a", "proxy"), *running("b", minutes=5)], 1100, True),
    "as its own pods": (
        [hook(**URL), *running("web", "proxy"), *running("b", "proxy", "vault", minutes=5)],
        1100,
        False,
    ),
}


@pytest.mark.parametrize(("objects", "millicores", "unsure"), INJECTED.values(), ids=list(INJECTED))
def test_injected_containers(objects, millicores, unsure):
    admission = admitted(objects, deployment(**cpu("1")))

    assert admission.pod_set.requests["cpu"] == millicores
    assert any(caveat.voids_no for caveat in admission.caveats) is unsure


def test_a_pod_may_opt_out_of_its_mesh():
    web = deployment(annotations={"sidecar.istio.io/inject": "false"})

    admission = admitted([hook(**URL), *running("a", "istio-proxy", "logs")], web)

    assert [each.name for each in admission.spec.containers] == ["app", "logs"]


MUTATED = {
    "nothing": ({}, True),
    "a plain sidecar": ({"containers": [make.container(), make.container("proxy")]}, True),
    "a privileged one": (
        {"initContainers": [make.container("setup", securityContext={"privileged": True})]},
        "pod_security",
    ),
    "a host path": ({"volumes": [{"name": "socket", "hostPath": {"path": "/run/agent"}}]}, None),
}


@pytest.mark.parametrize(("added", "expected"), MUTATED.values(), ids=list(MUTATED))
def test_what_a_webhook_adds_must_meet_the_pod_security_level(added, expected):
    owner, pod = running("a")
    pod["spec"] |= added
    enforcing = make.namespace("default", {"pod-security.kubernetes.io/enforce": "baseline"})

    assert verdict(admitted([enforcing, hook(**URL), owner, pod], deployment())) is expected
