"""What seeded pods against a real API server do not cover: wording, fixes, other versions and unread kinds."""

import msgspec
import pytest

from dashboard.demo import manifests as make
from dashboard.demo.workloads import workload
from scheduling.kinds import ADMISSION_KINDS
from scheduling.kinds.common.meta import Unreadable
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.podset import pod_set_of, portable_pod_set_of
from scheduling.simulator.state.cluster import ClusterState
from tests.admission.builders import (
    admitted,
    limit_range,
    namespace,
    namespaced,
    priority_class,
    quota,
    sized,
    usage_of,
    verdict,
)
from tests.admission.random_pods import ENFORCE, HARDENED
from tests.fit.builders import cpu, deployment, request

RESTRICTED, BASELINE = (namespace({ENFORCE: level}) for level in ("restricted", "baseline"))
SANDBOX = make.manifest("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", overhead={"podFixed": {"cpu": "1"}})
POOLED = namespace(annotations={"scheduler.alpha.kubernetes.io/node-selector": "pool=a"})


def with_resources(**resources):
    return deployment(containers=[sized(**resources)])


FIXABLE = {
    "Its ServiceAccount robot does not exist in the namespace default.": ([], deployment(serviceAccountName="robot")),
    "Its PriorityClass high does not exist.": ([], deployment(priorityClassName="high")),
    "It states the priority 0, but gets 7 from the PriorityClass usual.": (
        [priority_class("usual", 7, globalDefault=True)],
        deployment(priority=0),
    ),
    "Its node selector pool=b conflicts with pool=a from the namespace default.": (
        [POOLED],
        deployment(nodeSelector={"pool": "b"}),
    ),
    "The LimitRange bounds requires a limit of at most 2 cpu for each Container, and the container app has a "
    "limit of 3.": (
        [limit_range(max={"cpu": "2"})],
        with_resources(limits={"cpu": "3"}),
    ),
    "The LimitRange bounds requires a request of at least 64 Mi memory for each Container, and the container app has a "
    "request of 1 Mi.": ([limit_range(min={"memory": "64Mi"})], with_resources(requests={"memory": "1Mi"})),
    "The LimitRange bounds requires a cpu limit of at most 2 times the request for each Container, and the container "
    "app has a request of 1 and has no cpu limit.": (
        [limit_range(maxLimitRequestRatio={"cpu": "2"})],
        deployment(**cpu("1")),
    ),
    "With the LimitRange's defaults, the container app has a limit of 1 cpu and requests 2, which is invalid.": (
        [limit_range(default={"cpu": "1"})],
        deployment(**cpu("2")),
    ),
    "The ResourceQuota team requires limits.cpu on the container app.": (
        [quota({"limits.cpu": "9"}, {})],
        deployment(**cpu("2")),
    ),
    "The namespace default enforces the restricted Pod Security level, which requires runAsNonRoot: true (app).": (
        [RESTRICTED],
        deployment(containers=[make.container(securityContext=HARDENED | {"runAsNonRoot": None})]),
    ),
    "The namespace default enforces the baseline Pod Security level, which requires no hostPID.": (
        [BASELINE],
        deployment(hostPID=True),
    ),
}


@pytest.mark.parametrize("sentence", FIXABLE)
def test_a_refusal_says_why_and_its_fix_ends_it(sentence):
    refused = admitted(*FIXABLE[sentence])

    assert refused.refusal.sentence == sentence
    assert admit(refused.state, refused.fixes[0].pod_set).refusal is None


def stateful_set(size="10Gi", replicas=1, **pod_spec):
    claim = {"metadata": {"name": "data"}, "spec": make.claim("", resources={"requests": {"storage": size}})["spec"]}
    return workload("StatefulSet", "db", replicas=replicas, volumeClaimTemplates=[claim], pod_spec=pod_spec)


def in_queue(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"labels": {"kueue.x-k8s.io/queue-name": "team"}}}


SMALL_CLAIMS = limit_range(type="PersistentVolumeClaim", max={"storage": "10Gi"})
PROBING = deployment(containers=[make.container(livenessProbe={"tcpSocket": {"port": 1, "host": "db"}})])
AS_ROOT = deployment(containers=[make.container(securityContext=HARDENED | {"runAsNonRoot": None})], hostUsers=False)
UNMASKED = deployment(
    containers=[make.container(securityContext=HARDENED | {"procMount": "Unmasked"})], hostUsers=False
)
CRITICAL = deployment(priorityClassName="system-cluster-critical")
NAMED = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "Exists"}]}
GKE, KUEUE = {"version": "v1.33.2-gke.100"}, {"api_groups": frozenset({"kueue.x-k8s.io"})}
TOLERANT = deployment(tolerations=[{"key": "gpu", "operator": "Exists"}])
WHITELIST = namespace(annotations={"scheduler.alpha.kubernetes.io/tolerationsWhitelist": '[{"key": "a"}]'})

VERDICTS = {
    "a namespace that is being deleted": ([namespace(deletionTimestamp=make.timestamp())], deployment(), {}, "refused"),
    "a claim at the maximum": ([SMALL_CLAIMS], stateful_set("10Gi"), {}, True),
    "a claim above it": ([SMALL_CLAIMS], stateful_set("11Gi"), {}, "limit_range"),
    "that claim exists": ([SMALL_CLAIMS, make.claim("data-db-0")], stateful_set("11Gi"), {}, True),
    "defaults that differ": ([limit_range(n, default={"cpu": n}) for n in "12"], deployment(), {}, None),
    "defaults that are not needed": (
        [limit_range(n, default={"cpu": n}) for n in "12"],
        with_resources(limits={"cpu": "1"}),
        {},
        True,
    ),
    "a probe's host before 1.34": ([BASELINE], PROBING, {"version": "v1.33.9"}, True),
    "a probe's host in 1.34": ([BASELINE], PROBING, {"version": "v1.34.0"}, "pod_security"),
    "root in a user namespace in 1.34": ([RESTRICTED], AS_ROOT, {"version": "v1.34.0"}, "pod_security"),
    "root in a user namespace in 1.35": ([RESTRICTED], AS_ROOT, {"version": "v1.35.0"}, True),
    "an unmasked /proc, baseline": ([BASELINE], UNMASKED, {"version": "v1.35.0"}, True),
    "an unmasked /proc, restricted": ([RESTRICTED], UNMASKED, {"version": "v1.35.0"}, "pod_security"),
    "a host path that a claim replaces": (
        [BASELINE],
        stateful_set(volumes=[{"name": "data", "hostPath": {"path": "/"}}]),
        {},
        True,
    ),
    "pod-level resources in 1.33": ([], deployment(resources={"limits": {"cpu": "1"}}), {"version": "v1.33.0"}, None),
    "a system class on GKE": ([], CRITICAL, GKE, None),
    "a system class on GKE under its quota": ([quota({"pods": "9"}, {}, scopeSelector=NAMED)], CRITICAL, GKE, True),
    "a Kueue queue": ([], in_queue(workload("Job", "j")), KUEUE, None),
    "that label without Kueue": ([], in_queue(workload("Job", "j")), {}, True),
    "a gate": ([], deployment(schedulingGates=[{"name": "example.com/wait"}]), {}, None),
    "a list of allowed tolerations": ([WHITELIST], TOLERANT, {}, None),
    "that list and no toleration": ([WHITELIST], deployment(), {}, True),
}


@pytest.mark.parametrize(("objects", "manifest", "cluster", "expected"), VERDICTS.values(), ids=list(VERDICTS))
def test_verdict(objects, manifest, cluster, expected):
    assert verdict(admitted(objects, manifest, **cluster)) == expected


def test_the_manifests_own_objects_count():
    brought = [namespaced("ServiceAccount", "robot"), priority_class("high", 9), SANDBOX, limit_range(max={"cpu": "2"})]
    web = deployment(serviceAccountName="robot", priorityClassName="high", runtimeClassName="kata")

    admission = admitted([], web, *brought)

    assert (admission.refusal, admission.spec.priority, admission.pod_set.requests["cpu"]) == (None, 9, 3000)
    assert verdict(admitted([namespace()], web, *brought, RESTRICTED)) == "pod_security"


def test_applying_a_namespace_keeps_what_the_manifest_does_not_give():
    assert admitted([POOLED], deployment(), namespace({"team": "a"})).spec.node_selector == {"pool": "a"}
    assert verdict(admitted([namespace(deletionTimestamp=make.timestamp())], deployment(), namespace())) == "refused"


def test_a_missing_namespace_is_about_to_be_made():
    admission = admitted([namespace()], deployment(namespace="new"))

    assert verdict(admission) is True
    assert admission.notes == ["The namespace new does not exist. The answer holds once it is created."]


def test_a_namespaces_node_selector_is_certain_only_where_a_pod_shows_it():
    showing = make.pod("p", node="n", nodeSelector={"pool": "a"})

    assert [caveat.voids_no for caveat in admitted([POOLED], deployment()).caveats] == [True]
    assert admitted([POOLED, showing], deployment()).caveats == []


@pytest.mark.parametrize(
    "kind", [each for each in ADMISSION_KINDS if each.name != "policy_bindings"], ids=lambda each: each.name
)
def test_a_kind_that_cannot_be_read_voids_a_yes_unless_it_is_forbidden(kind):
    objects = [namespaced("ServiceAccount", "robot"), SANDBOX]
    web = deployment(serviceAccountName="robot", runtimeClassName="kata")
    odd = (Unreadable(kind=kind.plural, namespace="", name="x", problem="bad"),)

    forbidden = admitted(objects, web, forbidden=frozenset({kind.name}), **{kind.name: None})

    assert (
        verdict(admitted(objects, web, **{kind.name: None})) is verdict(admitted(objects, web, unreadable=odd)) is None
    )
    assert verdict(forbidden) is True
    assert kind.plural in forbidden.caveats[0].sentence and "kubectl apply -f" in forbidden.caveats[0].sentence


def test_a_pod_is_admitted_elsewhere_by_that_clusters_classes():
    waiting = make.pod("p", priority=7, priorityClassName="usual", containers=[sized(limits={"cpu": "1"})])
    home = usage_of(waiting, priority_class("usual", 7, globalDefault=True), RESTRICTED)
    pod = home.snapshot.pods["default/p"]
    portable = portable_pod_set_of(pod, home.snapshot)

    elsewhere = admit(ClusterState(usage_of(quota({"limits.cpu": "9"}, {}))), portable)

    assert (verdict(elsewhere), elsewhere.spec.priority) == (True, 0)
    assert verdict(admit(ClusterState(usage_of(RESTRICTED)), portable)) is None
    assert verdict(admit(ClusterState(home), pod_set_of(pod))) is True


def test_no_env_value_travels():
    container = make.container(env=[{"name": "A", "value": "hunter2"}], securityContext={"privileged": True})

    sent = msgspec.json.encode(request(deployment(containers=[container])))

    assert b"no privileged container" in sent and b"hunter2" not in sent


def test_the_secrets_and_config_maps_that_it_needs_are_named():
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "token", "key": "a"}}}]
    container = make.container(env=env, envFrom=[{"configMapRef": {"name": "extra", "optional": True}}])
    volumes = [{"name": "a", "configMap": {"name": "settings"}}, {"name": "b", "secret": {"secretName": "tls"}}]

    admission = admitted([], deployment(containers=[container], volumes=volumes))

    assert verdict(admission) is True
    assert admission.pod_set.unknown == (
        "We do not check that the pods can get their images, ConfigMap/settings, Secret/tls and Secret/token.",
    )
