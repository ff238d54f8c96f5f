import json
from unittest import mock

import pytest
from msgspec import Raw
from msgspec.structs import replace

from dashboard.demo import manifests as make
from scheduling.kinds.common import revision
from scheduling.kinds.controller import JOBS, REPLICA_SETS
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.results import Cause
from tests.fit.builders import ask, cpu, daemon_set, deployment, node, pod, request
from tests.fit.deployed import apply_over, cluster_with, deployed, rolling, workload
from tests.fit.rollout_cases import BIG, HUGE, NODES, PARALLEL, RECREATE, SMALL, UPDATES, ZONES, bump
from tests.fit.test_volumes import CLOUD, claim, disk
from tests.rules.builders import read, stored


def first_install(manifest):
    """The nodes of its pods, with an empty name for each that is left pending."""
    (line,) = ask(NODES, manifest).workloads
    nodes = [name for name, count in line.placements.items() for _ in range(count)]
    ordered = manifest["kind"] == "StatefulSet" and "podManagementPolicy" not in manifest["spec"]
    return nodes + [""] * min(line.wanted - line.replicas, 1 if ordered else line.wanted)


@pytest.mark.parametrize("case", UPDATES.values(), ids=list(UPDATES))
def test_updating_a_running_workload(case):
    objects = deployed(case.before, first_install(case.before)) + ([case.quota] if case.quota else [])

    answer = apply_over(NODES, objects, case.after)

    assert (answer.fits, answer.replicas) == (case.fits, case.replicas)
    assert case.words in " ".join(answer.reasons + answer.notes)


def test_a_hang_says_why():
    before, after = bump(**BIG)

    assert apply_over(NODES, deployed(before, "abc"), after).reasons[0] == (
        "Deployment/web: None of 3 replicas fits. The rollout would hang: with maxSurge 1 and maxUnavailable 0, the "
        "next old pod leaves only when a new one runs. For the next one: every node has less than 3 cpu free."
    )


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
def test_on_top_asks_for_room_beside_what_runs(kind):
    manifest = workload(kind, **BIG)

    answers = [apply_over(NODES, deployed(manifest, "abc"), manifest, on_top=on_top) for on_top in (False, True)]

    assert [(each.fits, each.replicas) for each in answers] == [(True, 3), (False, 0)]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_without_replicas_it_keeps_those_that_it_has(kind):
    answer = apply_over(NODES, deployed(workload(kind), "abc"), workload(kind, None, image="app:2"))

    assert (answer.fits, answer.wanted) == (True, 3)


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
@pytest.mark.parametrize(("value", "fits"), [("info", True), ("debug", False), (None, False)])
def test_another_env_value_is_a_change(kind, value, fits):
    before, after = (workload(kind, env=each, **BIG) for each in ("info", value))

    assert apply_over(NODES, deployed(before, "abc"), after).fits is fits


@pytest.mark.parametrize(("spec", "fits"), [(SMALL, True), (BIG, None)])
@pytest.mark.parametrize("value", ["info", "debug"])
def test_an_env_value_that_another_process_has_read_may_have_changed(spec, fits, value):
    with mock.patch.multiple(revision, _ENV_KEY=b"another", _ENV_KEY_ID=-1):
        asked = request(workload(env=value, **spec))

    answer = fit(cluster_with(NODES, deployed(workload(env="info", **spec), "abc")), asked)

    assert answer.fits is fits
    assert fits or "env values" in answer.reasons[-1]


def test_processes_with_one_secret_compare_env_values(monkeypatch):
    for name in ("_ENV_KEY", "_ENV_KEY_ID"):
        monkeypatch.setattr(revision, name, getattr(revision, name))

    def read(secret, value):
        revision.share_env_key(secret)
        template = json.dumps({"spec": {"containers": [{"name": "a", "env": [{"name": "A", "value": value}]}]}})
        return revision.read_revision("Deployment", revision.RevisionSchema(Raw(template)))[0]

    others = read("ours", "1"), read("ours", "2"), read("theirs", "1")
    assert [read("ours", "1").same_template(each) for each in others] == [True, False, None]


def test_an_env_value_leaves_only_a_keyed_digest_in_the_cache():
    def cached(value):
        return read(REPLICA_SETS, stored(deployed(workload(env=value), "a")[1]))

    one, other = cached("hunter2"), cached("x")
    with mock.patch.object(revision, "_ENV_KEY", b"another"):
        assert cached("hunter2").revision.env != one.revision.env
    assert replace(one, revision=replace(one.revision, env=other.revision.env)) == other


def test_going_back_to_an_old_env_value_ends_a_hang():
    before, after = (workload(env=value, **ZONES) for value in ("info", "debug"))
    hanging = deployed(after, [""], revision="b") + deployed(before, "abc")

    assert [apply_over(NODES, hanging, each).fits for each in (before, after)] == [True, False]


def test_old_revisions_and_a_cron_jobs_finished_jobs_are_not_cached():
    job = workload("Job") | {"status": {"conditions": [make.condition("Complete", True)]}}
    owner = {"kind": "CronJob", "name": "nightly", "controller": True}

    assert read(REPLICA_SETS, stored(deployed(workload(), "")[1])) is None
    assert read(JOBS, stored(job, ownerReferences=[owner])) is None


def test_going_back_to_the_old_template_ends_a_hang():
    before, after = bump(**ZONES)
    hanging = deployed(after, [""], revision="b") + deployed(before, "abc")

    assert [apply_over(NODES, hanging, each).fits for each in (before, after)] == [True, False]


def test_a_restart_does_not_make_the_template_differ():
    restarted = workload(**BIG)
    restarted["spec"]["template"]["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": "2030-01-01"}

    assert apply_over(NODES, deployed(restarted, "abc"), workload(**BIG)).fits is True


NOT_READY = {
    "a Deployment cannot spare even those without maxUnavailable": (bump(**BIG), False),
    "with it they go first": (bump(spec=rolling(0, 1), **BIG), True),
    "OrderedReady waits for them": (bump("StatefulSet"), False),
    "Parallel replaces them": (bump("StatefulSet", spec=PARALLEL), True),
}


@pytest.mark.parametrize(("manifests", "fits"), NOT_READY.values(), ids=list(NOT_READY))
def test_pods_that_are_not_ready(manifests, fits):
    before, after = manifests

    assert apply_over(NODES, deployed(before, "abc", not_ready=1), after).fits is fits


@pytest.mark.parametrize(
    ("kind", "spec", "fits"), [("Deployment", {}, True), ("Deployment", RECREATE, False), ("StatefulSet", {}, False)]
)
def test_an_old_pod_on_a_dead_node_never_ends(kind, spec, fits):
    dead = node("dead", ready=False, taints=["node.kubernetes.io/unreachable:NoSchedule"])
    before, after = bump(kind, spec=spec)

    assert apply_over([*NODES, dead], deployed(before, ["a", "b", "dead"]), after).fits is fits


def test_a_deployment_that_was_paused_by_hand_stays_so():
    answer = apply_over(NODES, deployed(workload(spec={"paused": True}), "abc"), workload(image="app:2", **HUGE))

    assert (answer.fits, answer.replicas) == (None, 3)
    assert "is paused" in answer.reasons[0]


@pytest.mark.parametrize(("reason", "fits"), [("ContainerCreating", True), ("ImagePullBackOff", None)])
def test_pods_that_do_not_start_are_no_yes_unless_they_are_replaced(reason, fits):
    objects = deployed(workload(), "abc")
    objects[-1]["status"] = {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}

    assert apply_over(NODES, objects, workload()).fits is fits
    assert apply_over(NODES, objects, workload(image="app:2")).fits is True


@pytest.mark.parametrize(("own", "of_job", "fits"), [(False, False, True), (True, False, None), (False, True, None)])
def test_a_suspended_cron_job_is_no_yes(own, of_job, fits):
    job = workload("Job")["spec"] | {"suspend": of_job}
    spec = {"schedule": "@daily", "suspend": own, "jobTemplate": {"spec": job}}

    assert ask(NODES, make.manifest("batch/v1", "CronJob", "nightly", spec=spec)).fits is fits


def test_a_paused_deployment_without_pods_starts_none_of_this_template():
    paused = workload(spec={"paused": True})

    assert apply_over(NODES, [paused], paused).fits is None
    assert apply_over(NODES, [workload(replicas=0, spec={"paused": True})], workload(image="app:2")).fits is None


@pytest.mark.parametrize(("not_ready", "fits"), [(2, True), (3, None)])
def test_pods_of_which_none_is_ready_are_no_yes(not_ready, fits):
    assert apply_over(NODES, deployed(workload(), "abc", not_ready=not_ready), workload()).fits is fits


@pytest.mark.parametrize(("spec", "fits"), [({}, None), ({"suspend": False}, True)])
def test_a_job_that_was_suspended_by_hand_stays_so(spec, fits):
    assert apply_over(NODES, [workload("Job", spec={"suspend": True})], workload("Job", spec=spec)).fits is fits


@pytest.mark.parametrize(
    ("spec", "fits"),
    [
        ({"managedBy": "kubernetes.io/job-controller", "activeDeadlineSeconds": 60}, True),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, None),
        ({"activeDeadlineSeconds": 0}, None),
    ],
)
def test_a_job_for_which_the_job_controller_makes_no_pod(spec, fits):
    assert apply_over(NODES, [], workload("Job", spec=spec), version="v1.34.0").fits is fits


def test_a_workload_goes_with_its_namespace():
    leaving = make.namespace("default") | {"status": {"phase": "Terminating"}}
    leaving["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"

    assert apply_over(NODES, [leaving, *deployed(workload(), "abc")], workload()).fits is False


def test_a_new_deployment_that_is_paused_makes_no_pods():
    answer = ask(NODES, workload(spec={"paused": True}))

    assert (answer.fits, answer.replicas, answer.workloads[0].stopped_by.cause) == (False, 0, Cause.ROLLOUT)


def test_a_stateful_sets_pod_returns_to_its_own_volume():
    templates = [{"metadata": {"name": "data"}, "spec": make.claim("data")["spec"]}]
    before, after = bump("StatefulSet", 2, spec={"volumeClaimTemplates": templates}, changes=BIG)
    storage = [disk(f"disk-{n}", on, available=False) for n, on in enumerate("ab")]
    storage += [claim(f"data-web-{n}", volume=f"disk-{n}", bind_completed=True) for n in range(2)]
    neighbour = make.pod("neighbour", namespace="default", node="a", **cpu("2"))

    answer = apply_over([*NODES, *storage], [*deployed(before, "ab"), neighbour], after)

    assert (answer.fits, answer.workloads[0].placements) == (False, {"b": 1})
    assert "the only node left for it, a, has less than 3 cpu" in answer.reasons[0]


@pytest.mark.parametrize(("strategy", "fits"), [({}, False), (RECREATE, True)])
def test_a_volume_for_one_pod_is_held_by_the_old_one(strategy, fits):
    mine = claim(volume="disk", bind_completed=True, access_modes=("ReadWriteOncePod",))
    before, after = bump(replicas=1, spec=strategy, claims=["data"])

    assert apply_over([*NODES, mine, disk("disk", "a", available=False)], deployed(before, "a"), after).fits is fits


def test_a_finished_job_is_a_no_only_if_nothing_else_is_asked_about():
    job = workload("Job", 1)
    objects = deployed(job, "", status={"conditions": [make.condition("Complete", True)]})

    alone, in_a_chart = apply_over(NODES, objects, job), apply_over(NODES, objects, job, deployment("api"))

    assert (alone.fits, in_a_chart.fits, in_a_chart.wanted) == (False, True, 1)
    assert "has completed already" in alone.reasons[0]


def test_a_helm_hook_is_made_anew():
    before, after = bump("Job", 1)
    after["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}

    assert apply_over(NODES, deployed(before, "a"), after).fits is True


@pytest.mark.parametrize(("requests", "fits"), [(BIG, True), (SMALL, False)])
def test_a_pod_that_exists_cannot_get_other_requests(requests, fits):
    assert ask([node("a"), pod("p", "a", **BIG)], make.pod("p", **requests)).fits is fits


def test_its_own_pending_pod_that_we_cannot_explain_is_no_yes():
    assert apply_over(NODES, deployed(workload(), ["a", "b", ""]), workload()).fits is None


def test_a_waiting_pod_takes_the_room_that_an_old_one_leaves():
    before, after = bump("StatefulSet", **BIG)
    urgent = deployed(workload("Job", priority=9, **BIG), [""])[-1]
    urgent["metadata"] |= {"name": "urgent", "ownerReferences": []}

    answer = apply_over(NODES, [*deployed(before, "abc"), urgent], after)

    assert answer.fits is False
    assert "Pods that already wait would take room first: default/urgent." in answer.notes


@pytest.mark.parametrize(("forbidden", "fits"), [(frozenset({"replica_sets"}), True), (frozenset(), None)])
def test_controllers_that_cannot_be_read(forbidden, fits):
    before, after = bump(spec=rolling(0, 1), **BIG)

    answer = apply_over(NODES, deployed(before, "abc"), after, replica_sets=None, forbidden=forbidden)

    assert answer.fits is fits
    assert any("replicasets" in each for each in answer.unknown)


DOWN = {
    "its kubelet is gone": ("Unknown", {"hostNetwork": True}, False),
    "it may lack only its network plugin": ("False", {"hostNetwork": True}, None),
    "which this is not": ("False", {}, False),
}


@pytest.mark.parametrize(("ready", "spec", "fits"), DOWN.values(), ids=list(DOWN))
def test_a_daemon_sets_pod_does_not_run_on_a_node_that_is_down(ready, spec, fits):
    answer = ask([node("a"), replace(node("b"), conditions={"Ready": ready})], daemon_set(**spec))

    assert (answer.fits, answer.replicas, answer.wanted) == (fits, 1, 2)


def test_a_daemon_set_selects_nodes_without_what_admission_adds():
    runtime = make.manifest("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata")
    runtime["scheduling"] = {"nodeSelector": {"kubernetes.io/hostname": "a"}}

    answer = ask(NODES, runtime, daemon_set(runtimeClassName="kata"))

    assert (answer.fits, answer.replicas, answer.wanted) == (False, 1, 3)


def test_pods_of_two_revisions_share_no_ephemeral_volume():
    """The old ReplicaSet grows first. The zone of its new pod's volume must not bind the next revision's pod."""
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": make.claim("scratch")["spec"]}}}
    before, after = (workload(replicas=n, image=f"app:{n}", volumes=[volume], **BIG) for n in (1, 2))
    nodes = [node(name, zone=name) for name in "abc"]

    answer = apply_over([*nodes, CLOUD], deployed(before, "a"), after)

    assert (answer.fits, answer.replicas) == (True, 2)


ONE_NODE = {
    "the new pod goes to another node, and never starts": ("abc", {}, False),
    "with maxUnavailable the old one lets go": ("abc", rolling(1, 1), True),
    "there is no other node": ("a", {}, True),
}


@pytest.mark.parametrize(("names", "strategy", "fits"), ONE_NODE.values(), ids=list(ONE_NODE))
def test_a_disk_stays_attached_to_the_old_pods_node(names, strategy, fits):
    modes = {"access_modes": ("ReadWriteOnce",)}
    volume = replace(disk("disk", "a", available=False), node_affinity=None, driver="disk.example", **modes)
    objects = [*map(node, names), volume, claim(volume="disk", bind_completed=True, **modes)]
    before, after = bump(replicas=1, spec=strategy, claims=["data"], **SMALL)

    answer = apply_over(objects, deployed(before, "a"), after)

    assert answer.fits is fits
    assert fits or "Set maxUnavailable to 1" in answer.workloads[0].stopped_by.suggestion.sentence


def test_a_pod_that_never_preempts_loses_its_place_to_a_lesser_one():
    patient = make.manifest("scheduling.k8s.io/v1", "PriorityClass", "patient", value=9, preemptionPolicy="Never")
    before, after = bump("StatefulSet", changes={"priorityClassName": "patient"}, **BIG)

    answer = apply_over([*NODES, pod("lesser", **BIG)], deployed(before, "abc"), patient, after)

    assert (answer.fits, answer.replicas) == (False, 0)
    assert "rare luck" in answer.notes[-1]
