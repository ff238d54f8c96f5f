import pytest

from dashboard.demo import kueue as k
from dashboard.demo import manifests as m
from dashboard.demo.workloads import workload
from scheduling.installed import WATCHED_KINDS
from scheduling.integrations.kueue.api import LEASE
from scheduling.simulator.queries.fit import fit
from tests.fit.builders import request
from tests.kueue.builders import GPU, TOLERATION, Earlier, cluster_usage, cohort, job, queue, with_identity
from tests.kueue.cases import CASES, ONE_GPU, SHARED, STRICT, labelled, served, suspended
from tests.manifests.operators import OPERATOR_PODS


def ask(objects, *manifests, **overrides):
    return fit(cluster_usage(*objects, **overrides), request(*manifests))


def assert_answer(answer, fits, says):
    assert answer.fits is fits, answer.reasons
    if fits:
        assert {name[:4] for line in answer.workloads for name in line.placements} == {says}
    else:
        assert says in " ".join(answer.reasons)


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_fit_answers_as_kueue_acts(case):
    answer = ask(case.objects, case.manifest)
    assert_answer(answer, case.fits, case.says)
    if case.fits is False:
        assert answer.replicas == (case.runs or 0)


def broken(manifest):
    return manifest | {"spec": "no object"}


def cron_job(manifest):
    template = {"metadata": {"labels": manifest["metadata"]["labels"]}, "spec": manifest["spec"]}
    return m.manifest("batch/v1", "CronJob", "nightly", spec={"schedule": "0 0 * * *", "jobTemplate": template})


def checked(*flavors):
    return {"admissionChecksStrategy": {"admissionChecks": [{"name": "provision", "onFlavors": flavors}]}}


TOPOLOGY = k.flavor("rack", nodeLabels={"model": "a100"}, tolerations=[TOLERATION], topologyName="racks")
IN_A_RACK = {"kueue.x-k8s.io/podset-required-topology": "rack"}
USAGE_BASED = STRICT | {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
RECLAIMING = SHARED | {"preemption": {"reclaimWithinCohort": "Any"}}
EXCLUDED = Earlier("old", 1, status={"resourceRequests": [{"name": "main", "resources": {}}]}, to="elsewhere")
BLOCKED = k.waiting("waiting for all admitted workloads to be in PodsReady condition", "Waiting")
UNSEEN = [queue(a100=8)[0] | {"status": {}}, k.local_queue("team")]
REPORTED = {"flavorsReservation": [{"name": "a100", "resources": [{"name": GPU, "total": "7"}]}]}
FULL = [queue(a100=8)[0] | {"status": queue(a100=8)[0]["status"] | REPORTED}, k.local_queue("team")]

DOUBTS = {
    "an admission check": (queue(a100=8, spec=checked()), job(1), None, "admission checks provision"),
    "one for another flavor": (queue(a100=8, h100=8, spec=checked("h100")), job(1), True, "a100"),
    "one that cannot make up for quota": (queue(a100=2, spec=checked()), job(4), False, "can never"),
    "topology": ([TOPOLOGY, *queue(rack=8)], job(1), None, "topology of the flavor rack"),
    "topology cannot make up for quota": ([TOPOLOGY, *queue(rack=2)], job(4), False, "can never"),
    "a flavor with topology is passed over": ([TOPOLOGY, *queue(rack=8, h100=8)], job(1), True, "h100"),
    "no flavor has the topology": (queue(a100=8), job(1, annotations=IN_A_RACK), False, "has no topology"),
    "fair sharing while nothing waits": (queue(a100=8, spec=USAGE_BASED), job(1), True, "a100"),
    "fair sharing orders the line": ([*queue(a100=8, spec=USAGE_BASED), Earlier("big", 9)], job(1), None, "Fair"),
    "one that waits is about to be admitted": ([*queue(a100=8), Earlier("next", 6)], job(4), None, "before Job/new"),
    "there is quota for both": ([*queue(a100=8), Earlier("next", 4)], job(4), True, "a100"),
    "it may reclaim what it lent": (
        [*queue(a100=4, spec=RECLAIMING), *queue("other", SHARED, a100=4), Earlier("old", 7, "a100", "other")],
        job(2),
        None,
        "may preempt",
    ),
    "nobody has borrowed": (
        [*queue(a100=4, spec=RECLAIMING), *queue("other", SHARED, a100=4), Earlier("old", 4, "a100", "other")],
        job(6),
        False,
        "can have 4 now",
    ),
    "Kueue leaves a resource out": ([*queue(a100=2), EXCLUDED], job(4), None, "is configured to count"),
    "Kueue holds Jobs without a queue": (
        [*queue(a100=8), Earlier("old", 1, to="")],
        labelled(job(1, tolerations=[TOLERATION]), {}),
        None,
        "name no queue",
    ),
    "Kueue waits for ready pods": ([*queue(a100=8), Earlier("next", 1, status=BLOCKED)], job(1), None, "are ready"),
    "only its CRDs are left": (UNSEEN, job(1, to="typo"), None, "no sign that Kueue runs"),
    "the queue's status counts more": (FULL, job(2), False, "can have 1 now"),
    "an undecodable LocalQueue": ([queue(a100=8)[0], broken(k.local_queue("team"))], job(1), None, "not be read"),
    "an undecodable lender": (
        [*queue(a100=2, spec=SHARED), broken(queue("b", a100=8)[0])],
        job(4),
        None,
        "not be read",
    ),
    "one that cannot be a lender": ([*queue(a100=2), broken(queue("b", a100=8)[0])], job(2), True, "a100"),
    "an undecodable Workload may be the head": (
        [*queue(a100=8, spec=STRICT), broken(Earlier("odd", 1).workload())],
        job(1),
        None,
        "could not be read",
    ),
    "cohorts in a cycle": (
        [cohort("all", "top"), cohort("top", "all"), *queue(a100=8, spec=SHARED)],
        job(1),
        False,
        "form a cycle",
    ),
    "a CronJob names the queue for its Jobs": (queue(a100=2), cron_job(job(4)), False, "can never"),
    "a DaemonSet in the default queue": (
        [*queue(a100=8), k.local_queue("default", "team")],
        workload("DaemonSet", "agent", pod_spec=ONE_GPU | {"tolerations": [TOLERATION]}),
        None,
        "one by one",
    ),
    "a pod group": (
        queue(a100=8),
        m.pod("new", labels={k.QUEUE_LABEL: "team", "kueue.x-k8s.io/pod-group-name": "g"}, requests={GPU: "1"}),
        None,
        "together with other pods",
    ),
    "a gate that is not Kueue's": (queue(a100=8), job(1, schedulingGates=[{"name": "review"}]), None, "review"),
}


@pytest.mark.parametrize(("objects", "manifest", "fits", "says"), DOUBTS.values(), ids=list(DOUBTS))
def test_what_we_do_not_model_gives_null_only_where_it_could_turn_the_answer(objects, manifest, fits, says):
    assert_answer(ask(objects, manifest), fits, says)


@pytest.mark.parametrize("kind", ["cluster_queues", "local_queues", "resource_flavors", "cohorts", "workloads"])
@pytest.mark.parametrize("forbidden", [False, True])
def test_a_kind_that_cannot_be_read_gives_null(kind, forbidden):
    unread = {kind: None, "forbidden": frozenset({kind} if forbidden else ())}
    assert ask(queue(a100=8), job(1, tolerations=[TOLERATION]), **unread).fits is None


def test_a_stopped_kueue_admits_nothing():
    assert ask(queue(a100=8), job(1), leases={LEASE.name: False}).fits is None


def test_the_workloads_of_a_manifest_share_the_quota():
    assert ask(queue(a100=8), job(4, name="a"), job(4, name="b")).fits
    assert_answer(ask(queue(a100=8), job(4, name="a"), job(5, name="b")), False, "can have 4 now")
    pinned = job(4, name="b", nodeSelector={"model": "a100"})
    assert_answer(ask(queue(a100=4, h100=4), job(4, name="a"), pinned), None, "depends on the order")


def test_the_manifests_own_queues_are_applied():
    assert_answer(ask(queue(a100=8), k.local_queue("own", "team"), job(8, to="own")), True, "a100")
    assert_answer(ask(queue(a100=8), *queue(a100=2), job(4)), False, "more than 2")
    assert_answer(ask(FULL, *queue(a100=9), job(3)), False, "can have 2 now")
    assert_answer(ask(queue(a100=8), *queue("own", h100=8), job(1, to="own")), None, "has not yet said")
    assert ask([], *queue(a100=2), job(4, tolerations=[TOLERATION]), api_groups=frozenset()).fits


@pytest.mark.parametrize(("quota", "fits", "replicas"), [(5, True, 5), (4, False, 0)])
def test_an_operators_workload_is_admitted_as_a_whole_and_resumed(quota, fits, replicas):
    roles = [{"name": name, "template": {"spec": job(1, pods)["spec"]}} for name, pods in (("lead", 1), ("work", 4))]
    job_set = m.manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "new", spec={"suspend": True, "replicatedJobs": roles})
    served = frozenset(each.name for each in WATCHED_KINDS)
    answer = ask([*queue(h100=quota), *OPERATOR_PODS], labelled(job_set, {k.QUEUE_LABEL: "team"}), served=served)
    assert (answer.fits, answer.replicas) == (fits, replicas), answer.reasons


def test_a_job_that_waits_keeps_its_place_when_it_is_applied_again():
    first, second = Earlier("first", 4), Earlier("second", 9)
    objects = [*queue(a100=8, spec=STRICT), first, second, suspended(first.job())]
    assert_answer(ask(objects, first.job()), True, "a100")
    assert_answer(ask(objects, job(1, 4)), False, "Job/second")


def test_an_admitted_job_is_not_charged_twice():
    old = Earlier("old", 8, "h100")
    assert_answer(ask([*queue(a100=8, h100=8), old, old.job()], old.job()), True, "h100")


def test_a_rollout_that_needs_its_old_pods_quota_gives_null():
    running = with_identity(served("Deployment", 4), 0)
    assert ask([*queue(a100=8), Earlier("old", 4, "a100"), running], served("Deployment", 4)).fits
    answer = ask([*queue(a100=6), Earlier("old", 4, "a100"), running], served("Deployment", 4))
    assert_answer(answer, None, "old pods give back")
    assert "taint" not in " ".join(answer.reasons)


def test_without_kueue_the_label_means_nothing():
    answer = ask([], job(1, tolerations=[TOLERATION]), api_groups=frozenset())
    assert answer.fits
    assert "no Kueue" in " ".join(answer.notes)


def test_a_label_that_kueue_does_not_read_gives_no_yes():
    replica_set = labelled(served("ReplicaSet", 1), {k.QUEUE_LABEL: "team"})
    assert ask(queue(a100=8), replica_set).fits is None
