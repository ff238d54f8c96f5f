"""The stages other than scheduling, from a snapshot."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from scheduling.integrations.hubs.not_placed import explain_not_placed
from scheduling.integrations.hubs.placements import Failure, Placement
from scheduling.kinds.common.pod_status import Startup
from scheduling.kinds.common.podspec import LabelSelector, Toleration
from scheduling.kinds.controller import Controller
from scheduling.kinds.event import CreateFailure, StartFailure
from scheduling.kinds.member import TAINT_KEY, Member
from scheduling.kinds.node import Taint
from scheduling.simulator.pending_groups import MAX_GROUPS
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.queries.stages import SLOW_START, explain_not_created, explain_not_started, next_slow_start
from tests.fit.builders import THEN, cluster_usage, node, pod

OURS = Taint(key=TAINT_KEY, value="NotReady", effect="NoSelectIfNew")
UNREACHABLE = Taint(key="cluster.open-cluster-management.io/unreachable", effect="NoSelect")
UNMATCHED = Failure(reason="NoManagedClusterMatched", message="", since=THEN)
PROD, TEST = (LabelSelector(match_labels={"env": env}) for env in ("prod", "test"))


def test_gated_pods_are_queued_and_grouped_by_what_holds_them():
    def gated(name, gate, queue=""):
        return pod(name, labels={"kueue.x-k8s.io/queue-name": queue}, schedulingGates=[{"name": gate}])

    pods = gated("a", "kueue", "research"), gated("b", "kueue", "research"), gated("c", "kueue", "ads")
    groups = explain_pending(cluster_usage(node("n"), *pods, gated("d", "review"), pod("e")))
    assert {group.pods: (group.stage, group.sentence.partition("gate: ")[2]) for group in groups} == {
        ("a", "b"): ("queued", "kueue. It is in the queue research."),
        ("c",): ("queued", "kueue. It is in the queue ads."),
        ("d",): ("queued", "review."),
        ("e",): ("not_scheduled", ""),
    }


OCM_CASES = {
    "no predicate": ({}, [OURS], True),
    "one of two predicates selects it": ({"selectors": (TEST, PROD)}, [OURS], True),
    "its labels select another": ({"selectors": (TEST,)}, [OURS], False),
    "it tolerates ours": ({"tolerations": (Toleration(key=TAINT_KEY, operator="Exists"),)}, [OURS], False),
    "the hub's own taint blocks too": ({}, [OURS, UNREACHABLE], False),
    "ours only marks": ({}, [replace(OURS, effect="PreferNoSelect")], False),
    "no cluster set is bound": ({"reason": "NoManagedClusterSetBindings"}, [OURS], False),
    "no taint": ({}, [], False),
}


@pytest.mark.parametrize(("failure", "taints", "blamed"), OCM_CASES.values(), ids=list(OCM_CASES))
def test_our_taint_is_blamed_only_where_it_keeps_a_placement_off(failure, taints, blamed):
    member = Member(flavor="ocm", name="east", labels={"env": "prod"}, taints=tuple(taints))
    placement = Placement(namespace="a", name="web", workload="Placement/web", failure=replace(UNMATCHED, **failure))
    (group,) = explain_not_placed(cluster_usage(ocm={"east": member}, placements={"a/web": placement}).snapshot)
    assert ("Our taint keeps it off east" in group.sentence) is blamed


@pytest.mark.parametrize(
    ("named", "taints", "blamed"), [(TAINT_KEY, [OURS], True), ("other", [OURS], False), (TAINT_KEY, [], False)]
)
def test_our_taint_is_blamed_while_karmada_names_it_and_it_is_on(named, taints, blamed):
    failure = Failure(reason="NoClusterFit", message=f"had untolerated taint {{{named}=x:NoSchedule}}", since=THEN)
    binding = Placement(namespace="a", name="web-deployment", workload="Deployment/web", failure=failure)
    member = Member(flavor="karmada", name="east", taints=tuple(taints))
    (group,) = explain_not_placed(cluster_usage(karmada={"east": member}, resource_bindings={"b": binding}).snapshot)
    assert ("our taint" in group.sentence) is blamed


def refusing(*replica_sets, **failure):
    controllers, failures = {}, {}
    for age, (name, owner) in enumerate(replica_sets):
        fields = {"namespace": "shop", "uid": name}
        controllers[name] = Controller(
            kind="ReplicaSet", name=name, missing=2, owner_kind="Deployment", owner_name=owner, **fields
        )
        at = THEN - timedelta(seconds=age)
        failures[name] = CreateFailure(first_seen=at, last_seen=at, **fields, **{"cause": "quota", **failure})
    return explain_not_created(cluster_usage(replica_sets=controllers, create_failures=failures))


def test_the_replica_sets_of_a_rollout_are_one_group():
    (group,) = refusing(("web-new", "web"), ("web-old", "web"))
    assert (group.name, group.count, group.oldest) == ("Deployment/web", 4, THEN - timedelta(seconds=1))


@pytest.mark.parametrize(("call", "said"), [("denied", "policy.example denies"), ("unreachable", "cannot call")])
def test_a_webhook_that_says_no_is_told_from_one_that_is_down(call, said):
    (group,) = refusing(("web-1", "web"), cause="webhook", webhook="policy.example", call=call)
    assert (group.cause, said in group.sentence) == ("webhook", True)


def test_past_the_limit_the_youngest_are_only_counted():
    groups = refusing(*((f"rs-{index}", f"web-{index}") for index in range(MAX_GROUPS + 2)))
    assert (len(groups), groups[-1].stage, groups[-1].cause) == (MAX_GROUPS + 1, "not_created", "not_examined")
    assert (groups[-1].count, groups[-1].oldest) == (4, THEN - timedelta(seconds=1))


ACCEPTED = Startup(accepted=True)
START_CASES = {
    "no sandbox": ({"startup": ACCEPTED}, "sandbox", [("sandbox", "cannot create its sandbox on n")]),
    "no mount": ({"startup": ACCEPTED}, "mount", [("mount", "does not attach or mount on n")]),
    "a missing Secret": (
        {"startup": Startup(accepted=True, has_sandbox=True, reason="CreateContainerConfigError")},
        None,
        [("unknown", "waits with CreateContainerConfigError on n")],
    ),
    "on its way": ({"startup": ACCEPTED}, None, []),
    "terminating": ({"startup": ACCEPTED, "deletion_deadline": THEN}, "mount", []),
    "running since": ({}, "mount", []),
}


@pytest.mark.parametrize(("fields", "failed", "expected"), START_CASES.values(), ids=list(START_CASES))
def test_why_a_bound_pod_has_not_started(fields, failed, expected):
    event = StartFailure(uid="p", namespace="default", first_seen=THEN, last_seen=THEN, cause=failed)
    bound = pod("p", on="n", fields={"uid": "p", **fields})
    usage = cluster_usage(node("n"), bound, start_failures={"e": event} if failed else {})
    for group, (cause, said) in zip(explain_not_started(usage, bound.created), expected, strict=True):
        assert (group.cause, said in group.sentence) == (cause, True)


SLOW_CASES = {
    "no sandbox": (ACCEPTED, ["no Event that we can read says why"]),
    "a long pull": (Startup(accepted=True, has_sandbox=True), ["may still be pulling an image"]),
    "an init container runs": (Startup(accepted=True, has_sandbox=True, initializing=True), []),
}


@pytest.mark.parametrize(("startup", "expected"), SLOW_CASES.values(), ids=list(SLOW_CASES))
def test_a_pod_without_a_failure_is_listed_once_it_is_slow(startup, expected):
    usage = cluster_usage(node("n"), pod("p", on="n", fields={"startup": startup, "scheduled_at": THEN}))
    due = THEN + SLOW_START
    assert explain_not_started(usage, due - timedelta(seconds=1)) == []
    assert (next_slow_start(usage, THEN), next_slow_start(usage, due)) == (due, None)
    for group, said in zip(explain_not_started(usage, due), expected, strict=True):
        assert (group.cause, said in group.sentence) == ("unknown", True)
