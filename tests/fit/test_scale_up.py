import pytest

from dashboard.demo import manifests as make
from scheduling.kinds.pod import Owner
from scheduling.simulator.queries.pending import explain_pending
from tests.fit.builders import GPU, ZONE, apart, ask, cpu, daemon_set, deployment, named, node, on_nodes, pod, term
from tests.fit.deployed import apply_over, cluster_with, deployed, quota
from tests.fit.rollout_cases import BIG, bump

POOL = "karpenter.sh/nodepool"
SERVED = {"api_groups": frozenset({"karpenter.sh"})}
FULL = [node("a", zone="1", labels={POOL: "general", "node.kubernetes.io/instance-type": "small"})]
SIX, ONE_GPU = cpu("6"), {"containers": [make.container(resources={"limits": {GPU: "1"}})]}


def node_pool(*requirements, labels=None, taints=(), status=None, **spec):
    required = [{"key": key, "operator": operator, "values": values} for key, operator, *values in requirements]
    template = {"metadata": {"labels": labels or {}}, "spec": {"requirements": required, "taints": taints}}
    return make.manifest(
        "karpenter.sh/v1", "NodePool", "general", spec={"template": template} | spec, status=status or {}
    )


TAINT = [{"key": "team", "effect": "NoSchedule"}]
CPUS, CATEGORY = "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-category"
POOLS = {
    "a pool with no bounds": (node_pool(), SIX, True),
    "machines that are large enough": (node_pool((CPUS, "In", "4", "8")), SIX, True),
    "machines that are too small": (node_pool((CPUS, "Lt", "7")), SIX, False),
    "the same with Lte": (node_pool((CPUS, "Lte", "6")), SIX, False),
    "a type whose size we know": (node_pool(("node.kubernetes.io/instance-type", "In", "small")), SIX, False),
    "a type that we do not know": (node_pool(("node.kubernetes.io/instance-type", "In", "small", "new")), SIX, True),
    "a taint": (node_pool(taints=TAINT), SIX, False),
    "which it tolerates": (node_pool(taints=TAINT), SIX | {"tolerations": [{"operator": "Exists"}]}, True),
    "a label of the pool": (node_pool(labels={"team": "x"}), {"nodeSelector": {"team": "x"}}, True),
    "a label that no pool defines": (node_pool(), {"nodeSelector": {"team": "x"}}, False),
    "a well-known label": (node_pool(), {"nodeSelector": {"kubernetes.io/arch": "arm64"}}, True),
    "against a requirement": (
        node_pool(("kubernetes.io/arch", "In", "amd64")),
        {"nodeSelector": {"kubernetes.io/arch": "arm64"}},
        False,
    ),
    "a zone that has no node yet": (node_pool((ZONE, "In", "1", "2")), {"replicas": 2} | apart(term(ZONE)), True),
    "no further zone": (node_pool((ZONE, "In", "1")), {"replicas": 2} | apart(term(ZONE)), False),
    "GPUs": (node_pool(), ONE_GPU, True),
    "families without GPUs": (node_pool((CATEGORY, "In", "c", "m", "r")), ONE_GPU, False),
    "just within its limits": (node_pool(limits={"cpu": 10}, status={"resources": {"cpu": "4"}}), SIX, True),
    "past its limits": (node_pool(limits={"cpu": 9}, status={"resources": {"cpu": "4"}}), SIX, False),
    "limits for only some of the pods": (node_pool(limits={"cpu": 11}), SIX | {"replicas": 2}, False),
    "a pool that is not ready": (node_pool(status={"conditions": [make.condition("Ready", False)]}), SIX, False),
    "a pool of a fixed size": (node_pool(replicas=1), SIX, False),
    "a pod that names its node": (node_pool(), SIX | on_nodes(named("a")), False),
    "a missing claim": (node_pool(), {"claims": ["absent"]}, False),
}


@pytest.mark.parametrize(("pool", "spec", "helps"), POOLS.values(), ids=list(POOLS))
def test_whether_a_node_pool_would_help(pool, spec, helps):
    answer = apply_over(FULL, [pool], deployment(**spec), **SERVED)

    assert (answer.fits, answer.after_scale_up, answer.autoscaler) == (None if helps else False, helps, "Karpenter")
    assert ("after scale-up" in answer.summary) is helps


def test_a_new_node_gets_a_hanging_rollout_going():
    before, after = bump(replicas=1, **BIG)

    assert apply_over(FULL, [node_pool(), *deployed(before, "a")], after, **SERVED).after_scale_up


@pytest.mark.parametrize(
    "manifests", [[daemon_set(**SIX)], [quota(pods="1"), deployment(replicas=2, **SIX)]], ids=["a DaemonSet", "a quota"]
)
def test_what_no_new_node_mends(manifests):
    assert apply_over(FULL, [node_pool()], *manifests, **SERVED).fits is False


def test_what_fits_now_needs_no_pools():
    assert apply_over(FULL, [], deployment(), node_pools=None, **SERVED).fits is True


CANDIDATE = node("a", taints=["DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule"])
UNSEEN = {
    "a taint": ([CANDIDATE], {}, "cluster-autoscaler"),
    "a pod": ([node("a"), pod("aws-cluster-autoscaler-1", "a")], {}, "cluster-autoscaler"),
    "a label": (FULL, {}, "Karpenter"),
    "pools that we may not read": (FULL, SERVED | {"node_pools": None, "forbidden": {"node_pools"}}, "Karpenter"),
}


@pytest.mark.parametrize(("objects", "state", "name"), UNSEEN.values(), ids=list(UNSEEN))
def test_where_the_pools_cannot_be_read_a_shortage_is_open(objects, state, name):
    copy_helps, too_large = (ask(objects, deployment(replicas=2, **spec), **state) for spec in (BIG, SIX))

    assert (copy_helps.fits, copy_helps.after_scale_up, copy_helps.autoscaler) == (None, True, name)
    assert (too_large.fits, too_large.after_scale_up) == (None, False)
    assert f"We cannot see the pools of {name}" in too_large.reasons[-1]


def test_a_copy_comes_with_its_daemon_sets():
    agent = pod("agent", "a", fields={"owner": Owner(kind="DaemonSet", name="agent")}, **cpu("2"))

    assert not ask([CANDIDATE, agent], deployment(**BIG)).after_scale_up


def test_without_an_autoscaler_a_shortage_is_a_no():
    answer = ask([node("a")], deployment(**SIX))

    assert (answer.fits, answer.autoscaler) == (False, "")


@pytest.mark.parametrize(
    ("limit", "sentence"),
    [
        (100, "Karpenter could add a node for it from the NodePool general."),
        (5, "The limits of the NodePool general leave too little."),
    ],
)
def test_pending_says_whether_a_node_may_come(limit, sentence):
    (group,) = explain_pending(cluster_with([*FULL, pod("p", **SIX)], [node_pool(limits={"cpu": limit})], **SERVED))

    assert group.scale_up == sentence
