import json
import random
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest
from django.utils import timezone

from dashboard.demo import kueue as k
from dashboard.demo import manifests as m
from scheduling.alerts.waiting import long_waits
from scheduling.integrations.kueue import findings
from scheduling.integrations.kueue.queues import Queues
from scheduling.integrations.kueue.survey import survey
from scheduling.integrations.kueue.workload import WORKLOADS
from scheduling.polling.pending import group_fields
from scheduling.polling.stages import explain_stages
from scheduling.rules.findings.base import FindingInputs
from scheduling.rules.queues import Quota
from scheduling.rules.readiness import State
from scheduling.simulator.pending_groups import MAX_GROUPS
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Stage
from tests.api import rows
from tests.fit.builders import THEN
from tests.kueue.builders import GPU, TOLERATION, Earlier, cluster_usage, cohort, job, queue, with_identity
from tests.kueue.cases import SHARED, STRICT, quota

FULL = [*queue(a100=8), Earlier("old", 8, "a100")]
EVICTED = [m.condition("Evicted", True, "PodsReadyTimeout"), m.condition("Requeued", False, "PodsReadyTimeout")]
CHECKING = {"admissionChecks": [{"name": "provision", "state": "Pending"}], "conditions": []}
COUNTED = {"resourceRequests": [{"name": "main", "resources": {GPU: "1", "memory": "1Gi"}}]}
KEPT = k.waiting("Workload no longer fits after processing another workload")
INVALID = k.waiting("resources didn't satisfy LimitRange constraints: spec.podSets[0]")


def groups(*objects):
    return {each.name: each for each in survey(cluster_usage(*objects)).groups}


WAITS = {
    "the quota is in use": ([*FULL, Earlier("it", 8)], "waiting_for_quota", 1, "needs 8 nvidia.com/gpu"),
    "larger than the quota": ([*FULL, Earlier("it", 9)], "inadmissible", 1, "never have more than 8"),
    "the cohort has enough": (
        [*queue(a100=8, spec=SHARED), cohort("all", a100=1), Earlier("old", 1, "a100"), Earlier("it", 9)],
        "waiting_for_quota",
        1,
        "can have 8 now",
    ),
    "second by age": ([*FULL, Earlier("first", 1), Earlier("it", 1)], "waiting_for_quota", 2, ""),
    "first by priority": ([*FULL, Earlier("first", 1), Earlier("it", 1, priority=1)], "waiting_for_quota", 1, ""),
    "no LocalQueue": ([*FULL, Earlier("it", 1, to="typo")], "inadmissible", None, "default/typo does not exist"),
    "a stopped queue": ([*queue(a100=8, spec={"stopPolicy": "Hold"}), Earlier("it", 1)], "queue_stopped", None, ""),
    "deactivated": ([*FULL, Earlier("it", 1, spec={"active": False})], "queue_stopped", None, "deactivated"),
    "backing off": ([*FULL, Earlier("it", 1, status={"conditions": EVICTED})], "waiting_for_quota", None, "back-off"),
    "an admission check": ([*FULL, Earlier("it", 1, "a100", status=CHECKING)], "admission_checks", None, "provision"),
    "Kueue counts a default request": ([*FULL, Earlier("it", 1, status=COUNTED)], "inadmissible", 1, "for memory"),
    "it breaks a LimitRange": ([*FULL, Earlier("it", 1, status=INVALID)], "inadmissible", 1, "LimitRange"),
    "the quota is kept for another": ([*queue(a100=8), Earlier("it", 1, status=KEPT)], "waiting_for_quota", 1, "kept"),
    "there is quota": ([*queue(a100=8), Earlier("it", 1)], "unknown", 1, "has quota for it"),
    "behind a StrictFIFO head, with no condition": (
        [
            *queue(a100=8, spec=STRICT),
            Earlier("old", 4, "a100"),
            Earlier("head", 8),
            Earlier("it", 1, status={"conditions": []}),
        ],
        "waiting_for_quota",
        2,
        "Job/head in default is ahead",
    ),
    "behind one that never fits": (
        [*queue(a100=8, spec=STRICT), Earlier("head", 9), Earlier("it", 1)],
        "inadmissible",
        2,
        "Job/head",
    ),
}


@pytest.mark.parametrize(("objects", "cause", "position", "says"), WAITS.values(), ids=list(WAITS))
def test_whether_waiting_helps(objects, cause, position, says):
    group = groups(*objects)["Job/it"]
    assert (group.stage, group.cause, group.position) == ("queued", cause, position)
    assert says in group.sentence


def test_admitted_and_finished_workloads_do_not_wait():
    done = Earlier("done", 8, "a100", status={"conditions": [m.condition("Finished", True)]})
    found = survey(cluster_usage(*FULL, done))
    assert (found.groups, found.admitted) == ([], {("default", "Job/old")})
    assert found.queues[0].quotas[0].used == 8


def test_quota_that_is_used_borrowed_and_lendable():
    lender = queue("lender", SHARED, a100=quota(8, lending=5))
    partly_done = Earlier("old", 8, "a100", status={"reclaimablePods": [{"name": "main", "count": 1}]})
    waiting = [Earlier("next", 4), Earlier("huge", 10), Earlier("lost", 1, to="typo")]
    found = {
        each.name: each
        for each in survey(cluster_usage(*queue(a100=4, spec=SHARED), *lender, partly_done, *waiting)).queues
    }
    gpus = {"flavor": "a100", "resource": GPU}
    assert found["team"].quotas == (Quota(**gpus, quota=4, used=7, borrowed=3, available=2),)
    assert found["lender"].quotas == (Quota(**gpus, quota=8, lendable=5, available=5),)
    counts = {name: (each.state, each.waiting, each.inadmissible, each.admitted) for name, each in found.items()}
    assert counts == {"team": ("active", 2, 1, 1), "lender": ("active", 0, 0, 0), "default/typo": ("missing", 1, 1, 0)}
    assert found["team"].oldest < found["default/typo"].oldest


def test_v1beta1_names_the_cohort_otherwise():
    (found,) = survey(cluster_usage(*queue(a100=4, spec={"cohort": "all"}))).queues
    assert found.cohort == "all"


@pytest.mark.parametrize("seed", range(20))
def test_admitting_what_is_available_never_overdraws_a_cohort(seed):
    pick = random.Random(seed).randint

    def limits():
        return quota(
            nominal := pick(0, 8),
            **random.Random(pick(0, 99)).choice([{}, {"borrowing": pick(0, 8)}, {"lending": pick(0, nominal)}]),
        )

    names = [f"q{index}" for index in range(4)]
    objects = [cohort("top", a100=pick(0, 4)), cohort("c0", "top", a100=limits()), cohort("c1", "top", a100=limits())]
    objects += [each for name in names for each in queue(name, {"cohortName": f"c{pick(0, 1)}"}, a100=limits())]
    queues, key = Queues(cluster_usage(*objects).snapshot), ("a100", GPU)
    holders = [*queues.cluster_queues.values(), *queues.snapshot.named("cohorts").values()]
    taken = {}
    for name in names:
        taken[name] = queues.tree.available(name, key)
        assert taken[name] <= queues.unused.available(name, key)
        queues.tree.charge(name, {key: taken[name]})
        assert queues.tree.available(name, key) == 0
    assert sum(taken.values()) <= sum(each.limits[key].nominal for each in holders)
    for name, amount in taken.items():
        queues.tree.charge(name, {key: amount}, -1)
    assert [queues.tree.available(name, key) for name in names] == [
        queues.unused.available(name, key) for name in names
    ]


def test_past_the_limit_every_workload_is_counted_and_the_hopeless_are_still_named():
    many = [Earlier(f"job-{index}", 1) for index in range(MAX_GROUPS + 50)]
    found = groups(*FULL, *many, Earlier("huge", 9))
    assert len(found) == MAX_GROUPS + 1
    assert found["Job/huge"].position == MAX_GROUPS + 51
    rest = found["Other workloads in team"]
    assert (rest.count, rest.cause, rest.all_pods[-1]) == (51, "waiting_for_quota", f"default/job-{MAX_GROUPS + 49}")


def gated_pod(name):
    owner = with_identity(m.manifest("apps/v1", "ReplicaSet", "web-abc"), 0)
    labels = {k.QUEUE_LABEL: "team", "pod-template-hash": "abc"}
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    pod = with_identity(m.pod(name, owner=owner, labels=labels, requests={GPU: "1"}, schedulingGates=gates), 0)
    spec = {"queueName": "team", "podSets": [{"name": "main", "count": 1, "template": {"spec": pod["spec"]}}]}
    metadata = {"namespace": "default", "ownerReferences": [m.reference(pod)]}
    return [pod, m.manifest(k.API_VERSION, "Workload", f"pod-{name}", metadata=metadata, spec=spec)]


def test_a_deployments_gated_pods_are_listed_once():
    objects = [*FULL, *gated_pod("web-1"), *gated_pod("web-2")]

    def queued(**overrides):
        found = explain_stages(cluster_usage(*objects, **overrides)).groups.get(Stage.QUEUED)
        return found and [(each.name, each.cause, each.count) for each in found]

    assert queued() == [("Deployment/web", "waiting_for_quota", 2)]
    assert queued(workloads=None, forbidden=frozenset({"workloads"})) == [("Deployment/web", "gated", 2)]
    assert queued(workloads=None) is None  # The stored rows then stand.


def test_another_cluster_is_asked_about_the_whole_job():
    group = msgspec.json.decode(msgspec.json.encode(made := groups(*FULL, Earlier("it", 6))["Job/it"]), type=type(made))
    question = FitRequest((group.workload, *group.other_pod_sets), on_top=True)
    there = fit(cluster_usage(*queue(h100=6)), question)
    assert (there.fits, there.replicas) == (True, 6)
    assert fit(cluster_usage(*queue(h100=5)), question).fits is False
    assert fit(cluster_usage(*queue("other", h100=8)), question).fits is False


def test_an_operators_workload_takes_all_its_pod_sets_along_and_needs_the_operator():
    made = Earlier("it", 4).workload()
    made["metadata"]["ownerReferences"][0] |= {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"}
    made["spec"]["podSets"].append(made["spec"]["podSets"][0] | {"name": "leader", "count": 1})
    group = groups(*FULL, made)["JobSet/it"]
    question = FitRequest((group.workload, *group.other_pod_sets), on_top=True)
    served = {"api_groups": frozenset({"kueue.x-k8s.io", "jobset.x-k8s.io"})}
    assert fit(cluster_usage(*queue(h100=5), **served), question).fits
    too_small = fit(cluster_usage(*queue(h100=4), **served), question)
    assert (too_small.fits, too_small.replicas, too_small.wanted) == (False, 0, 5)
    assert fit(cluster_usage(*queue(h100=5)), question).fits is None


def test_a_pod_that_was_admitted_must_queue_again_in_another_cluster():
    owner, labels = with_identity(job(4), 0), {"kueue.x-k8s.io/local-queue-name": "team"}
    pod = m.pod("new-1", owner=owner, labels=labels, requests={GPU: "4"}, tolerations=[TOLERATION])
    (group,) = explain_stages(cluster_usage(*FULL, pod)).groups[Stage.NOT_SCHEDULED]
    question = FitRequest((group.workload,), on_top=True)
    assert [fit(cluster_usage(*queue(h100=gpus)), question).fits for gpus in (4, 3)] == [True, False]


@pytest.mark.parametrize(("gpus", "notices"), [(8, 0), (9, 1)])
def test_a_long_wait_is_reported_only_if_waiting_will_not_help(db, gpus, notices):
    cluster, (group,) = rows.add_cluster("east"), groups(*FULL, Earlier("it", gpus)).values()
    fields = group_fields(group) | {"explanation": {}, "oldest": timezone.now() - timedelta(days=2)}
    cluster.pending_groups.create(stage=group.stage, **fields)
    fleet = [SimpleNamespace(id=cluster.pk, name="east", state=State.READY, silence="")]
    assert len(long_waits(fleet, timezone.now())) == notices


def test_no_env_value_command_or_annotation_is_kept():
    secret = "hunter2"
    container = m.container(env=[{"name": "TOKEN", "value": secret}], command=[secret], args=[secret])
    made = k.workload_of(with_identity(job(1, containers=[container]), 0), k.waiting("No quota."))
    made["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": secret}
    made["spec"]["podSets"][0]["template"]["metadata"] = {"annotations": {"note": secret}, "creationTimestamp": None}
    _, cached = WORKLOADS.read(msgspec.Raw(json.dumps(made).encode()))
    assert cached.templates[0].spec.containers
    assert secret.encode() not in msgspec.msgpack.encode(cached)


@pytest.mark.parametrize(("flavor", "seconds", "found"), [("b200", 120, True), ("b200", 119, False), ("", 120, False)])
def test_quota_that_is_admitted_but_unschedulable(flavor, seconds, found):
    earlier = Earlier("old", 2, flavor)
    refusal = m.condition("PodScheduled", False, "Unschedulable") | {"lastTransitionTime": m.timestamp(THEN)}
    pod = m.pod("old-1", owner=with_identity(earlier.job(), 0)) | {
        "status": {"phase": "Pending", "conditions": [refusal]}
    }
    inputs = FindingInputs(cluster_usage(*queue(b200=8), earlier, Earlier("fine", 1, "b200"), pod))
    details = [each.detail for each in findings.RULE.find(inputs, THEN + timedelta(seconds=seconds))]
    said = "Job/old holds 2 nvidia.com/gpu of the ClusterQueue team, but the scheduler has no node for 1 pod of it."
    assert details == [said] * found
