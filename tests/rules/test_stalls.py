"""The Scheduling and Starting checks, poll by poll."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from dashboard.demo import manifests as m
from scheduling.kinds.event import START_FAILURES
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.rules.not_started import not_started
from scheduling.rules.readiness import Evidence, Problem, State, judge
from scheduling.rules.readiness.sandboxes import FAILURE_LAPSES_AFTER
from scheduling.rules.timers import Timers
from scheduling.rules.usage import compute_usage
from tests.rules.builders import MINUTE, NOW, SECOND, node, read, snapshot, stored
from tests.support import kubelet

WAIT = timedelta(seconds=120)
TEAMS = ("shop", "search")
BINDING = 'running Bind plugin "DefaultBinder": '
MAY_NOT_BIND = f'{BINDING}pods "web" is forbidden: User "scheduler" cannot create resource "pods/binding"'
NO_EXTENDER = 'Post "https://extender/filter": dial tcp: connection refused'


def usage_of(objects, nodes=None, **kinds):
    events = [stored(each) for each in objects if each["kind"] == "Event"]
    read_kinds = {
        kind.name: {each["metadata"]["name"]: found for each in events if (found := read(kind, each))}
        for kind in (START_FAILURES, IMAGE_PULLS)
    }
    pods = [each for each in objects if each["kind"] == "Pod"]
    return compute_usage(snapshot(nodes or [node("n")], pods, **read_kinds | kinds))


class Polls:
    def __init__(self):
        self.timers = Timers({})

    def at(self, after, objects, *, gap=False, unread=None, **kinds):
        self.timers = Timers(self.timers.running, self.timers.notes, after_gap=gap)
        return look(after, objects, self.timers, unread, **kinds)


def look(after, objects, timers=None, unread=None, **kinds):
    cluster_usage = usage_of(objects, **kinds)
    nodes = cluster_usage.snapshot.nodes.values()
    evidence = Evidence(nodes=nodes, cluster_usage=cluster_usage, timers=timers or Timers(), unread=unread or {})
    return judge(evidence, min_ready_percent=50, now=NOW + after)


def problems_after_the_wait(objects, **kinds):
    polls = Polls()
    polls.at(0 * SECOND, objects, **kinds)
    return {check.code for check in polls.at(WAIT, objects, **kinds).checks} - {None}


def pod(namespace, name="web", *, status=None, metadata=None, **fields):
    made = stored(m.pod(name, namespace=namespace, **fields), uid=f"{namespace}-{name}", **metadata or {})
    return made | {"status": status or {"phase": "Pending"}}


def refused(reason, at=NOW, message=""):
    condition = m.condition("PodScheduled", False, reason, message)
    return {"conditions": [condition | {"lastTransitionTime": m.timestamp(at)}]}


def error(message=MAY_NOT_BIND, at=NOW):
    return refused("SchedulerError", at, message)


def started(at, **fields):
    return pod("other", **{"node": "n"} | fields, status=kubelet.running(at=at))


def both(**fields):
    return [pod(team, **fields) for team in TEAMS]


def failing(reason="FailedCreatePodSandBox", *, at=NOW, **fields):
    pods = both(node="n", status=kubelet.waiting(at=NOW), **fields)
    return [*pods, *(kubelet.event(each, reason, at=at) for each in pods)]


TERMINATING = {"deletionTimestamp": NOW.isoformat()}
LATER = NOW + SECOND
SCHEDULING = {
    "two namespaces": (both(), True),
    "one namespace": ([pod("shop", "a"), pod("shop", "b")], False),
    "no pod at all": ([], False),
    "refused": (both(status=refused("Unschedulable")), False),
    "nominated": (both(status={"nominatedNodeName": "n"}), False),
    "gated": (both(schedulingGates=[{"name": "queue"}], status=refused("SchedulingGated")), False),
    "ungated": (both(status=refused("SchedulingGated")), True),
    "terminating": (both(metadata=TERMINATING), False),
    "another scheduler's": (both(schedulerName="volcano"), False),
    "a device": (both(resourceClaims=[{"name": "gpu"}]), False),
    "a missing claim": (both(claims=["absent"]), False),
    "an unbound claim": (both(claims=["unbound"]), False),
    "a bound claim": (both(claims=["bound"]), True),
    "an ephemeral volume without its claim": (both(volumes=[{"name": "scratch", "ephemeral": {}}]), False),
    "a group by label": (both(labels={"scheduling.x-k8s.io/pod-group": "job"}), False),
    "a group by annotation": (both(annotations={"scheduling.k8s.io/group-name": "job"}), False),
    "a group by field": (both(workloadRef={"name": "job"}), False),
    "another pod bound before": ([*both(), started(NOW - SECOND)], True),
    "another pod bound since": ([*both(), started(LATER)], False),
    "another pod refused since": ([*both(), pod("other", status=refused("Unschedulable", LATER))], False),
    "another pod gated since": ([*both(), pod("other", status=refused("SchedulingGated", LATER))], True),
    "another scheduler's pod bound since": ([*both(), started(LATER, schedulerName="volcano")], True),
    "a static pod since": ([*both(), started(LATER, owner=stored(m.node("n")))], True),
    "errors in two namespaces": (both(status=error()), True),
    "errors in one namespace": ([pod("shop", name, status=error()) for name in "ab"], False),
    "errors after a preemption": (both(status=error() | {"nominatedNodeName": "n"}), True),
    "errors, and another pod bound before": ([*both(status=error()), started(NOW - SECOND)], True),
    "errors, and another pod bound since": ([*both(status=error()), started(LATER)], False),
    "errors, and another pod refused since": (
        [*both(status=error()), pod("other", status=refused("Unschedulable", LATER))],
        True,
    ),
    "errors for unbound claims": (both(claims=["unbound"], status=error()), False),
    "errors of another scheduler": (both(schedulerName="volcano", status=error()), False),
    "errors in the pods' own affinity": (both(status=error('running PreScore plugin "NodeAffinity": bad')), False),
    "errors about the pods' own volumes": (both(status=error('running "VolumeZone" filter plugin: bad')), False),
    "bindings that a webhook denies": (both(status=error(f'{BINDING}admission webhook "a" denied the request')), False),
    "a dead extender": (both(status=error(NO_EXTENDER)), True),
    "a dead extender for GPUs": (both(requests={m.GPU: "1"}, status=error(NO_EXTENDER)), False),
    "GPU pods that it may not bind": (both(requests={m.GPU: "1"}, status=error()), True),
}


@pytest.mark.parametrize(("objects", "stalled"), SCHEDULING.values(), ids=list(SCHEDULING))
def test_scheduling(objects, stalled):
    claims = {f"{team}/unbound": Claim(namespace=team, name="unbound") for team in TEAMS} | {
        f"{team}/bound": Claim(namespace=team, name="bound", volume="disk", bind_completed=True) for team in TEAMS
    }
    assert problems_after_the_wait(objects, claims=claims) == ({Problem.NOT_SCHEDULING} if stalled else set())


def pulling(objects, at=LATER):
    return [*objects, *(kubelet.event(each, "Pulling", at=at) for each in objects if each["kind"] == "Pod")]


STARTING = {
    "no sandbox": (failing(), True),
    "no cgroup": (failing("FailedCreatePodContainer"), True),
    "not accepted": (both(node="n"), True),
    "one namespace": (failing()[::2], False),
    "slow, with no failure": (failing()[:2], False),
    "a mount": (failing("FailedMount"), False),
    "an image": (both(node="n", status=kubelet.waiting("ImagePullBackOff", at=NOW)), False),
    "a failure, then a long pull": (pulling(failing()), False),
    "a failure that is about to lapse": (failing(at=NOW + WAIT - FAILURE_LAPSES_AFTER + SECOND), True),
    "a failure that has lapsed": (failing(at=NOW + WAIT - FAILURE_LAPSES_AFTER), False),
    "a RuntimeClass": (failing(runtimeClassName="gvisor"), False),
    "extra networks": (failing(annotations={"k8s.v1.cni.cncf.io/networks": "rdma"}), False),
    "terminating": (failing(metadata=TERMINATING), False),
    "another pod started before": ([*failing(), started(NOW - SECOND)], True),
    "another pod started since": ([*failing(), started(LATER)], False),
    "another pod began its pull since": (
        [*failing(), *pulling([pod("other", node="n", status=kubelet.waiting(at=NOW))])],
        False,
    ),
    "a pod on the host's network started since": ([*failing(), started(LATER, hostNetwork=True)], True),
    "a pod started on another node since": ([*failing(), started(LATER, node="elsewhere")], True),
}


@pytest.mark.parametrize(("objects", "stalled"), STARTING.values(), ids=list(STARTING))
def test_starting(objects, stalled):
    assert (Problem.NOT_STARTING in problems_after_the_wait(objects)) is stalled


def test_a_node_that_is_not_ready_is_not_reported_twice():
    assert Problem.NOT_STARTING not in problems_after_the_wait(both(node="n"), nodes=[node("n", "Unknown")])


def test_one_node_of_three_only_degrades():
    readiness = look(WAIT, failing(), nodes=[node("n"), node("b"), node("c")])
    assert readiness.state is State.DEGRADED
    assert readiness.not_starting == {"n": f"2 pods in search and shop get no sandbox: {kubelet.NO_ADDRESS}."}


def spread(count, teams=TEAMS, reason="FailedCreatePodSandBox", message=kubelet.NO_ADDRESS, step=1, **fields):
    """One failing pod on each of that many nodes."""
    pods = [
        pod(teams[n % len(teams)], f"web-{n}", node=f"n{n * step}", status=kubelet.waiting(at=NOW), **fields)
        for n in range(count)
    ]
    return [*pods, *(kubelet.event(each, reason, message, at=NOW) for each in pods)]


def fleet(count, zones=1, **fields):
    return [node(f"n{n}", zone=str(n % zones), **fields) for n in range(count)]


def with_os(name, nodes):
    return [replace(each, labels={"kubernetes.io/os": name}) for each in nodes]


IN_A_POOL = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "Exists"}]}]}
WHOLE_CLUSTER = {
    "five nodes of a hundred": (spread(5), fleet(100), True),
    "four of a hundred": (spread(4), fleet(100), False),
    "most of a few": (spread(3), fleet(4), True),
    "half of a few": (spread(2), fleet(4), False),
    "one namespace": (spread(9, TEAMS[:1]), fleet(9), False),
    "most zones": (spread(5), fleet(30, zones=3), True),
    "one zone": (spread(10, step=3), fleet(30, zones=3), False),
    "pods that choose a pool": (spread(5, nodeSelector={"pool": "new"}), fleet(9), False),
    "by affinity": (
        spread(5, affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": IN_A_POOL}}),
        fleet(9),
        False,
    ),
    "pods that choose Linux": (spread(5, nodeSelector={"kubernetes.io/os": "linux"}), with_os("linux", fleet(9)), True),
    "a pool of Windows nodes": (
        spread(5, nodeSelector={"kubernetes.io/os": "windows"}),
        with_os("windows", fleet(5)) + with_os("linux", fleet(20)[5:]),
        False,
    ),
    "a scale-up": (spread(5), fleet(5, age=MINUTE) + fleet(9)[5:], False),
    "a new cluster": (spread(5), fleet(9, age=MINUTE), True),
    "one chart in two namespaces": (
        spread(6, owner=stored(m.manifest("apps/v1", "StatefulSet", "db"))),
        fleet(9),
        False,
    ),
    "their own memory limits": (spread(5, message="init was OOM-killed (memory limit too low?)"), fleet(9), False),
    "a dedicated pool": (spread(5), [*fleet(5, taint="nvidia.com/gpu"), node("a"), node("b")], False),
    "nodes that have been cordoned": (spread(5), [*fleet(5, cordoned=True), node("a"), node("b")], False),
    "mounts": (spread(5, reason="FailedMount"), fleet(9), False),
    "a pod started before": ([*spread(5), started(NOW - SECOND, node="n8")], fleet(9), True),
    "a pod started since": ([*spread(5), started(LATER, node="n8")], fleet(9), False),
    "on the host's network": ([*spread(5), started(LATER, node="n8", hostNetwork=True)], fleet(9), True),
}


@pytest.mark.parametrize(("objects", "nodes", "closed"), WHOLE_CLUSTER.values(), ids=list(WHOLE_CLUSTER))
def test_pods_that_fail_wherever_the_scheduler_spreads_them(objects, nodes, closed):
    assert problems_after_the_wait(objects, nodes=nodes) == ({Problem.NOT_STARTING} if closed else set())
    assert look(WAIT, objects, nodes=nodes).state is (State.NOT_READY if closed else State.READY)


def test_the_whole_cluster_stays_closed_across_a_gap_and_reopens_with_one_start():
    polls, outage, nodes = Polls(), spread(5), {"nodes": fleet(9)}
    assert [polls.at(after, outage, **nodes).state for after in (0 * WAIT, WAIT - SECOND)] == [State.READY] * 2
    assert polls.at(WAIT, outage, **nodes).reasons == ["No new pod starts: 5 wait for a sandbox on 5 nodes."]
    assert polls.at(2 * WAIT, outage, gap=True, start_failures=None, **nodes).state is State.NOT_READY
    assert polls.at(3 * WAIT, [*outage, started(NOW + 3 * WAIT, node="n8")], **nodes).state is State.READY
    assert [polls.at(times * WAIT, outage, **nodes).state for times in (4, 6)] == [State.READY] * 2


OUTAGES = pytest.mark.parametrize(
    "outage",
    [both(), both(status=error()), failing(), both(node="n")],
    ids=["scheduler", "binding", "sandbox", "kubelet"],
)


@OUTAGES
def test_the_wait_is_on_our_clock_and_survives_a_gap_only_once_it_is_over(outage):
    polls = Polls()
    assert polls.at(10 * MINUTE, outage).state is State.READY
    assert polls.at(15 * MINUTE, outage, gap=True).state is State.READY
    assert polls.at(15 * MINUTE + WAIT - SECOND, outage).state is State.READY
    assert polls.at(15 * MINUTE + WAIT, outage).state is State.NOT_READY
    assert polls.at(19 * MINUTE, outage, gap=True).state is State.NOT_READY
    assert polls.at(19 * MINUTE, []).state is State.READY
    assert (polls.timers.running, [key for key in polls.timers.notes if "/" in key]) == ({}, [])


@OUTAGES
def test_a_success_still_counts_after_its_pod_has_finished(outage):
    polls = Polls()
    polls.at(0 * SECOND, outage)
    assert polls.at(WAIT, outage).state is State.NOT_READY
    assert polls.at(WAIT + SECOND, [*outage, started(NOW + WAIT)]).state is State.READY
    assert [polls.at(times * WAIT, outage).state for times in (2, 3, 4)] == [State.READY] * 3


@OUTAGES
def test_one_look_goes_by_the_pods_ages(outage):
    assert [look(age, outage).state for age in (WAIT - SECOND, WAIT)] == [State.READY, State.NOT_READY]


def test_an_ungated_pod_is_timed_from_its_ungating_and_from_each_answer():
    ungated, polls = both(status=refused("SchedulingGated")), Polls()
    assert look(10 * WAIT, ungated).state is State.READY
    polls.at(0 * SECOND, both(schedulingGates=[{"name": "queue"}], status=refused("SchedulingGated")))
    assert polls.at(WAIT, ungated).state is State.READY
    assert polls.at(2 * WAIT, [*ungated, started(NOW + 2 * WAIT)]).state is State.READY
    assert polls.at(3 * WAIT, ungated).state is State.NOT_READY


def test_events_that_are_still_loading_neither_delay_nor_end_nor_prove_an_outage():
    polls, loading = Polls(), {"start_failures": None}
    assert polls.at(0 * SECOND, failing(), **loading).state is State.READY
    assert polls.at(WAIT, failing(), **loading).state is State.READY
    assert polls.at(WAIT, failing()).state is State.NOT_READY
    assert polls.at(2 * WAIT, failing(), gap=True, **loading).state is State.NOT_READY


def test_without_events_only_a_kubelet_that_accepts_nothing_is_noticed():
    forbidden = {"start_failures": None, "unread": {"start_failures": "403 Forbidden"}}
    [check] = [each for each in look(WAIT, failing(), **forbidden).checks if each.name == "Starting"]
    assert (check.checked, check.needs) == (False, ("starting",))
    assert look(WAIT, both(node="n"), **forbidden).state is State.NOT_READY


PULL_FAILED = 'Failed to pull image "app:1": not found'
CAUSES = {
    "not accepted": (None, [], ("sandbox", "")),
    "no failure yet": ("ContainerCreating", [], (None, "")),
    "a mount": ("ContainerCreating", [("FailedMount", "no secret")], ("mount", "no secret")),
    "mounted, and no sandbox": (
        "ContainerCreating",
        [("FailedMount", "no secret"), ("FailedCreatePodSandBox", "no address")],
        ("sandbox", "no address"),
    ),
    "a sandbox at last": ("ContainerCreating", [("FailedCreatePodSandBox", "no address"), ("Pulling", "")], (None, "")),
    "an image": ("ErrImagePull", [("Failed", PULL_FAILED), ("Failed", "Error: KEY=1")], ("image", PULL_FAILED)),
    "an image, without Events": ("InvalidImageName", [], ("image", "")),
    "pulled at last": ("CreateContainerConfigError", [("Failed", PULL_FAILED)], (None, "")),
}


@pytest.mark.parametrize(("reason", "events", "expected"), CAUSES.values(), ids=list(CAUSES))
def test_why_a_bound_pod_has_not_started(reason, events, expected):
    stuck = pod("shop", node="n", status=reason and kubelet.waiting(reason))
    said = [kubelet.event(stuck, *each, at=NOW + number * SECOND) for number, each in enumerate(events)]
    [found] = not_started(usage_of([stuck, started(NOW), *said]))
    assert (found.cause, found.message) == expected
