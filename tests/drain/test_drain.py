from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from scheduling.kinds.admission_policy import PolicyScope
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.common.pod_status import Startup
from scheduling.kinds.common.podspec import LabelSelector, PodVolume, Present
from scheduling.kinds.common.revision import Revision
from scheduling.kinds.endpoint_slice import EndpointSlice
from scheduling.kinds.limit_range import LimitRange
from scheduling.kinds.namespace import ENFORCE_LABEL, Namespace
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.kinds.priority_class import PriorityClass
from scheduling.kinds.resource_quota import ResourceQuota
from scheduling.kinds.storage_class import StorageClass
from scheduling.kinds.webhook_configuration import Webhook, WebhookConfiguration
from scheduling.simulator.what_if.question import Question, QuestionError
from scheduling.simulator.what_if.results import WhatIf
from tests.drain.builders import app, as_if_large, ask, budget, disk, outcome, using
from tests.fit.builders import HOST, THEN, ZONE, apart, node, pod, spread, term

NODES = [node("a", zone="1"), node("b", zone="2"), node("c", zone="2")]
YES = (True, "", "")
SECOND = timedelta(seconds=1)
TERMINATING = {"deletion_deadline": datetime.max.replace(tzinfo=UTC)}
FILLER = app("filler", "b c", "3")


def blocked(name="web"):
    return False, "", name


CASES = {
    "room elsewhere": ([app("web", "a a b")], YES),
    "exactly enough room": ([app("web", "a a"), FILLER], YES),
    "one pod too many": ([app("web", "a a a"), FILLER], (False, "web:1:resources", "")),
    "a DaemonSet's and a static pod stay": (
        [app("ds", "a", "2", "DaemonSet"), app("s", "a", "2", "Node"), FILLER],
        YES,
    ),
    "a terminating pod has its successor": ([app("web", "a", "2", fields=TERMINATING), FILLER], YES),
    "but not a StatefulSet's": (
        [app("db", "a", "2", "StatefulSet", fields=TERMINATING), FILLER],
        (False, "db:1:resources", ""),
    ),
    "a pod that waits already is not judged": ([app("web", "a"), pod("big", requests={"cpu": "9"})], YES),
    "anti-affinity": ([app("web", "a b c", **apart(term()))], (False, "web:1:affinity", "")),
    "a drained zone is still a spread domain": ([app("web", "a b", **spread())], (False, "web:1:spread", "")),
    "unless taints are honoured": ([app("web", "a b", **spread(nodeTaintsPolicy="Honor"))], YES),
    "a zonal volume": ([app("web", "a", **using("d")), disk("d", ZONE, "1")], (False, "web:1:volumes", "")),
    "maxUnavailable 0": ([app("web", "a b"), budget(max_unavailable=0)], blocked()),
    "which is harmless off the drained nodes": ([app("web", "b c"), budget(max_unavailable=0)], YES),
    "one at a time": ([app("web", "a a a"), budget(max_unavailable=1)], YES),
    "half way, for want of room": (
        [app("web", "a a a a"), FILLER, budget(max_unavailable=1)],
        (False, "web:1:resources", "web"),
    ),
    "the last eviction needs no replacement": (
        [app("web", "a a a"), FILLER, budget(max_unavailable=1)],
        (False, "web:1:resources", ""),
    ),
    "minAvailable 66% of 3 is 2": ([app("web", "a b c"), budget(min_available="66%")], YES),
    "minAvailable 67% of 3 is 3": ([app("web", "a b c"), budget(min_available="67%")], blocked()),
    "maxUnavailable 1% of 3 is 1": ([app("web", "a b c"), budget(max_unavailable="1%")], YES),
    "a share is of the replicas that are wanted": (
        [app("web", "a b", controller={"replicas": 3}), budget(max_unavailable=1)],
        blocked(),
    ),
    "an unready pod elsewhere uses the budget up": (
        [app("web", "a b c", unready=[1]), budget(min_available=2)],
        blocked(),
    ),
    "an unready pod goes while the budget is met": ([app("web", "a b c", unready=[0]), budget(min_available=2)], YES),
    "and stays while it is not": ([app("web", "a b c", unready=[0, 1]), budget(min_available=2)], blocked()),
    "unless the policy is AlwaysAllow": (
        [app("web", "a b c", unready=[0, 1]), budget(min_available=2, always_evicts_unhealthy=True)],
        YES,
    ),
    "a lone unready pod stays, though none is needed": (
        [app("web", "a", unready=[0]), budget(max_unavailable=1)],
        blocked(),
    ),
    "it depends on whether an unready pod's replacement gets Ready": (
        [app("web", "a a c", unready=[0]), budget(min_available=2)],
        (None, "", "web"),
    ),
    "no budget protects a Pending pod": (
        [app("web", "a", fields={"startup": Startup()}), budget(max_unavailable=0)],
        YES,
    ),
    "two budgets": (
        [app("web", "a b"), budget(min_available=0), budget("also", "web", min_available=0)],
        blocked("also web"),
    ),
    "an empty selector covers the namespace": (
        [app("web", "a"), DisruptionBudget(namespace="default", name="all", selector=LabelSelector(), min_available=1)],
        blocked("all"),
    ),
    "no selector covers nothing": (
        [app("web", "a"), DisruptionBudget(namespace="default", name="n", min_available=1)],
        YES,
    ),
    "a count that Kubernetes cannot find": (
        [app("web", "a b", kind="Job"), budget(max_unavailable=1, sync_failed=True, status_is_current=False)],
        blocked(),
    ),
    "a custom resource's count is in the status": (
        [app("web", "a b", kind="CloneSet"), budget(max_unavailable=1, expected_pods=2)],
        YES,
    ),
    "or is not there yet": (
        [app("web", "a b", kind="CloneSet"), budget(max_unavailable=1, status_is_current=False)],
        (None, "", ""),
    ),
    "pods without a controller are not expected": ([pod("p", "a", "web"), budget(max_unavailable=1)], blocked()),
    "nor do they come back": ([pod("p", "a", "web"), pod("q", "a", "web"), budget(min_available=1)], blocked()),
    "a StatefulSet waits for an unready pod before": (
        [app("db", "b a", kind="StatefulSet", unready=[0])],
        (False, "db:1:rollout", ""),
    ),
    "but not for one after": ([app("db", "a b", kind="StatefulSet", unready=[1])], YES),
    "nor if it is Parallel": ([app("db", "b a", kind="StatefulSet", unready=[0], controller={"ordered": False})], YES),
    "a StatefulSet's later pod waits for one with no node": (
        [app("db", "a a", "2", "StatefulSet"), FILLER],
        (False, "db:1:resources db:1:rollout", ""),
    ),
    "a template that no pod has yet": (
        [
            app(
                "db",
                "a",
                kind="StatefulSet",
                labels={"controller-revision-hash": "1"},
                controller={"update_revision": "2"},
            )
        ],
        (None, "", ""),
    ),
    "a Job with retries": ([app("job", "a a", kind="Job", controller={"retries": 2})], YES),
    "a Job without": ([app("job", "a a", kind="Job", controller={"retries": 1})], (False, "job:2:rollout", "")),
    "a template that names its node": (
        [app("web", "a", "2", controller={"revision": Revision(node_name="a")}), FILLER],
        YES,
    ),
}


@pytest.mark.parametrize("size", [nullcontext, as_if_large], ids=["small", "large"])
@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=list(CASES))
def test_drain(objects, expected, size):
    with size():
        answer = ask([NODES, *objects])
    assert outcome(answer) == expected
    assert bool(answer.reasons) == (answer.survives is None)
    assert msgspec.json.decode(msgspec.json.encode(answer), type=WhatIf) == answer


def test_the_answer_names_what_moves_and_what_is_gone():
    answer = ask([NODES, app("web", "a a"), app("ds", "a b c", kind="DaemonSet"), pod("debug", "a")])
    assert (answer.displaced, [row.name for row in answer.not_recreated], answer.nodes_to_add) == (3, ["debug"], 0)
    assert answer.summary == (
        "Draining 1 node works: 2 pods would move and run again, but 1 pod without a controller would be gone."
    )
    changes = [(row.name, row.selected, row.before["cpu"], row.after["cpu"]) for row in answer.nodes]
    assert changes == [("a", True, 3000, 1000), ("b", False, 1000, 2000), ("c", False, 1000, 2000)]


def test_a_pod_without_a_controller_is_named_though_a_budget_keeps_it():
    answer = ask([NODES, pod("debug", "a", "web"), budget(min_available=1)])
    assert (outcome(answer), [row.name for row in answer.not_recreated]) == (blocked(), ["debug"])


def test_a_hang_half_way_is_explained():
    answer = ask([NODES, app("web", "a a a a"), FILLER, budget(max_unavailable=1)])
    assert answer.summary == "Draining 1 node would hang on the budget default/web and leave 1 pod with nowhere to go."
    assert answer.blocked_by[0].reason == (
        "With maxUnavailable 1 it needs 3 Ready pods, and has only 3 left half way through, "
        "since the replacement of 1 evicted pod does not start."
    )
    assert answer.unplaced[0].sentence == "Each of the 2 nodes left for it has less than 1 cpu free."
    assert [(step.filter, step.left) for step in answer.unplaced[0].funnel] == [("cordon", 2), ("resources", 0)]
    assert [row.name for row in answer.nodes if row.stuck] == ["a"]


def test_all_selected_nodes_are_cordoned_first():
    assert outcome(ask([NODES, app("web", "a", "2"), app("filler", "c", "3")], "a b")) == (False, "web:1:resources", "")


def test_the_order_of_placing_can_leave_it_open():
    """The small pod goes to the emptier node, which the large one needs."""
    answer = ask([NODES, app("small", "a"), app("large", "a", "3"), app("x", "b"), app("y", "c", "3")])
    assert answer.survives is None
    assert "order" in answer.reasons[0]


def test_a_pod_on_a_dead_node_never_ends():
    nodes = [node("a", ready=False), node("b")]
    assert outcome(ask([nodes, app("agent", "a", kind="DaemonSet", unready=[0])])) == YES
    assert outcome(ask([nodes, app("db", "a", kind="StatefulSet", unready=[0])])) == (False, "db:1:rollout", "")


@pytest.mark.parametrize("surge", [None, 1])
@pytest.mark.parametrize("fields", [{}, {"deletion_deadline": THEN}, {"owner": None}])
def test_a_drain_that_would_wait_for_a_dead_node_is_no_yes(fields, surge):
    answer = ask([node("a", ready=False), node("b"), app("web", "a", unready=[0], fields=fields)], surge=surge)
    assert answer.survives is None
    assert "the drain would wait for a to return" in answer.reasons[0]


@pytest.mark.parametrize(("kind", "survives"), [("ReplicaSet", None), ("StatefulSet", None), ("DaemonSet", True)])
def test_a_drain_that_would_wait_for_a_stuck_pod_is_no_yes(kind, survives):
    answer = ask([NODES, app("web", "a", kind=kind, fields={"deletion_deadline": datetime(2020, 1, 1, tzinfo=UTC)})])
    assert answer.survives is survives
    assert ["deadline to stop: default/web-0" in each for each in answer.reasons] == [True] * (not survives)


def test_more_nodes_do_not_mend_a_drain_that_would_wait():
    answer = ask([node("a", ready=False), *NODES[1:], FILLER, app("web", "a", "2", unready=[0])])
    assert (answer.survives, answer.nodes_to_add) == (False, None)


def test_an_ephemeral_volume_is_made_anew():
    claim, volume = disk("web-0-data", HOST, "a")
    web = app("web", "a", fields={"volumes": (PodVolume(name="data", ephemeral=Present()),)})
    local = StorageClass(name="local", created=THEN, provisioner="local.example", waits_for_consumer=True)
    assert outcome(ask([NODES, web, replace(claim, storage_class="local"), volume, local])) == YES


PRIORITIES = {name: PriorityClass(name=name, value=value) for name, value in (("high", 10), ("spare", -1))}


@pytest.mark.parametrize(
    ("victim", "expected"),
    [({}, (False, "filler:1:resources", "")), ({"priorityClassName": "spare", "priority": -1}, YES)],
    ids=["its victim must run again", "unless it only fills spare room"],
)
def test_preemption(victim, expected):
    objects = [NODES, app("web", "a", "2", priorityClassName="high", priority=10), app("filler", "b c", "3", **victim)]
    answer = ask(objects, priority_classes=PRIORITIES)
    assert outcome(answer) == expected
    assert [(row.workload, row.by) for row in answer.preempts] == [("ReplicaSet/filler", "ReplicaSet/web")]


def quota(hard, used, resource="requests.cpu"):
    made = ResourceQuota(namespace="default", name="q", hard={resource: hard * 10**9}, used={resource: used * 10**9})
    return {"resource_quotas": {"default/q": made}}


def policy(changed):
    scope = {"p": PolicyScope(policy="p", resources=("pods",), changed=changed)}
    return {"admission_policies": scope, "policy_bindings": scope}


def restricted(since):
    return {
        "namespaces": {"default": Namespace(name="default", labels={ENFORCE_LABEL: "restricted"}, enforced_since=since)}
    }


def webhook(*pods):
    hook = Webhook(name="guard", service="default/guard")
    configuration = WebhookConfiguration(kind="Validating", name="guard", changed=THEN, webhooks=(hook,))
    endpoints = EndpointSlice(service="default/guard", ready=pods, pods=pods, changed=THEN)
    return {"validating_webhooks": {"guard": configuration}, "endpoint_slices": {"default/guard": endpoints}}


LARGER = LimitRange(namespace="default", name="l", limits=(), default_requests={"memory": "9Gi"})
OPEN = (None, "", "")
ADMISSION = {
    "a full quota": (quota(2, 2), YES),
    "a quota that was lowered": (quota(1, 2), (False, "web:1:quota", "")),
    "a new default request": ({"limit_ranges": {"default/l": LARGER}}, (False, "web:1:resources", "")),
    "a policy that its pod has passed": (policy(THEN), YES),
    "a policy that came later": (policy(THEN + SECOND), OPEN),
    "a Pod Security level that its pod has passed": (restricted(THEN), YES),
    "a level that came later": (restricted(THEN + SECOND), OPEN),
    "a webhook with a pod left": (webhook("web-0", "web-1"), YES),
    "a webhook that must approve its own only pod": (webhook("web-0"), (False, "web:1:webhook", "")),
    "stale budgets": ({"disruption_budgets": None}, OPEN),
    "forbidden budgets": ({"disruption_budgets": None, "forbidden": frozenset(["disruption_budgets"])}, OPEN),
    "stale quotas": ({"resource_quotas": None}, OPEN),
    "forbidden quotas": ({"resource_quotas": None, "forbidden": frozenset(["resource_quotas"])}, YES),
    "an unreadable pod": ({"unreadable": (Unreadable(kind="pods", namespace="x", name="p", problem=""),)}, OPEN),
    "an unreadable node": ({"unreadable": (Unreadable(kind="nodes", namespace="", name="n", problem=""),)}, OPEN),
    "a dead scheduler": ({"leases": {"kube-scheduler": False}}, (False, "", "")),
}


@pytest.mark.parametrize(("kinds", "expected"), ADMISSION.values(), ids=list(ADMISSION))
def test_replacements_pass_admission_again(kinds, expected):
    assert outcome(ask([NODES, app("web", "a b")], **kinds)) == expected


def test_scale_up_leaves_a_shortage_open_but_not_a_budget():
    objects = [NODES, app("web", "a", "2"), FILLER, pod("cluster-autoscaler-1", "b")]
    answer = ask(objects)
    assert (answer.survives, answer.after_scale_up, answer.nodes_to_add) == (None, True, 1)
    assert outcome(ask([*objects, budget(max_unavailable=0)])) == blocked()


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (f"{ZONE}=3", f"the label {ZONE} has the values '1' and '2'"),
        ("pool=x", "no node has the label pool"),
        ("zone=1", f"no node has the label zone. Nodes do have {ZONE}."),
        ("a,x=", f"To choose that node, write {HOST}=a"),
        (f"{ZONE}=1,{HOST}=b", "none has them all"),
        ("a==b c", "does not parse: expected ','"),
    ],
)
def test_a_selector_that_chooses_nothing_is_an_error(selector, cause):
    with pytest.raises(QuestionError, match=cause):
        ask([NODES], selector)


@pytest.mark.parametrize("fields", [{"surge": -1}, {"surge": 1001}, {"surge": 1, "lose": True}])
def test_a_bad_surge_is_an_error(fields):
    with pytest.raises(QuestionError, match="surge"):
        Question(selector="a", **fields)


def test_scale_up_does_not_mend_a_drain_that_would_wait():
    objects = [node("a", ready=False), *NODES[1:], FILLER, app("web", "a", "2", unready=[0])]
    answer = ask([*objects, pod("cluster-autoscaler-1", "b")])
    assert (answer.survives, answer.after_scale_up) == (None, False)
