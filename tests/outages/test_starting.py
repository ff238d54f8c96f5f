"""Nodes that stay Ready and start no pods, and what looks like them. The test plays the kubelet."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from dashboard.demo import manifests as m
from dashboard.demo.plane import LIMITED, Context
from scheduling.kinds.event import START_FAILURES
from scheduling.kinds.image_pull import IMAGE_PULLS
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.models import Finding
from scheduling.one_off_poll import poll_fleet
from tests.outages.deadlines import WAIT_SECONDS, assert_closes_in_time
from tests.support import kubelet
from tests.support.rig import changes_sent, set_policy, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

TEAMS = ("shop", "search")
NODES = ("a", "b", "c")


@pytest.fixture
def plane(other_cluster):
    for name in NODES:
        other_cluster.api.create(m.node(name))
    return other_cluster


def stick(api, name, node, *events, reason="ContainerCreating", teams=TEAMS, at=None, **fields):
    """Have the real scheduler bind a pod of each team, which then does not start."""
    selector = {"kubernetes.io/hostname": node}
    pods = [api.create(m.pod(name, namespace=team, nodeSelector=selector, **fields)) for team in teams]
    for pod in pods:
        eventually(lambda pod=pod: api.get(pod)["spec"].get("nodeName"))
        api.set_status(pod, kubelet.waiting(reason, at=at))
        for each in events:
            api.create(kubelet.event(pod, each))
    return pods


def starting_check():
    return next(each for each in status("other").checks if each["name"] == "Starting")


def reported():
    return sorted(Finding.objects.filter(kind="not_starting_pods").values_list("name", flat=True))


def test_nodes_without_addresses_close_the_cluster_until_their_pods_start(rig, plane):
    api, a_while_ago = plane.api, datetime.now(UTC) - timedelta(minutes=3)
    plane.start_scheduler()
    worker = rig(plane)
    pods = stick(api, "web-a", "a", "FailedCreatePodSandBox", at=a_while_ago)
    set_policy(stalled_after_seconds=0)
    worker.poll_until(lambda: reported() == ["a"] and "no IP addresses" in str(starting_check()["evidence"]))
    assert (status("other").state, status("other").accepting_work) == ("degraded", True)

    set_policy(stalled_after_seconds=3600)
    pods += stick(api, "web-b", "b", "FailedCreatePodSandBox", at=a_while_ago)
    api.create(m.pod("agent", node="b", hostNetwork=True) | {"status": kubelet.running()})
    set_policy(stalled_after_seconds=0)
    worker.await_state("other", "not_ready")
    worker.poll()
    assert (reported(), status("other").accepting_work) == (["a", "b"], False)

    [view] = poll_fleet(Catalog([str(worker.kubeconfig)]).read().contexts.values())
    assert (view.accepting_work, [each.name for each in view.findings]) == (False, ["a", "b"])

    for pod in pods[::2]:  # One on each node is enough, and no new pod arrives.
        api.set_status(pod, kubelet.running())
    worker.await_state("other", "ready")
    assert (reported(), changes_sent(plane)) == ([], [])


def test_a_network_that_fails_everywhere_closes_it_although_no_node_has_two_teams_pods(rig, plane):
    api, pods = plane.api, []
    plane.start_scheduler()
    set_policy(stalled_after_seconds=0)
    worker = rig(plane)
    for team in TEAMS:
        pods.append(pod := api.create(m.pod(team, namespace=team, requests={"cpu": "5"})))  # One fits on a node.
        eventually(lambda pod=pod: api.get(pod)["spec"].get("nodeName"))
        api.set_status(pod, kubelet.waiting(at=datetime.now(UTC) - timedelta(minutes=3)))
        api.create(kubelet.event(pod))
    worker.poll_until(lambda: "no IP addresses" in str(starting_check()["evidence"]))
    worker.poll()
    assert (status("other").state, status("other").accepting_work, reported()) == ("not_ready", False, [])
    [view] = poll_fleet(Catalog([str(worker.kubeconfig)]).read().contexts.values())
    assert view.accepting_work is False

    api.set_status(pods[0], kubelet.running())
    assert worker.await_state("other", "ready").accepting_work is True


def test_the_wait_for_nodes_without_addresses_does_not_begin_with_our_read_of_events(rig, plane):
    plane.start_scheduler()
    set_policy(stalled_after_seconds=WAIT_SECONDS)
    worker = rig(plane)
    cache = worker.watch("other").cache
    pods = [pod for node in NODES[:2] for pod in stick(plane.api, f"web-{node}", node)]
    for pod in pods:
        plane.api.create(kubelet.event(pod))

    def has_events():
        seen = cache.observe()
        return len(seen.of(START_FAILURES) or ()) == len(pods) and seen.of(IMAGE_PULLS) is not None

    def has_first_evidence():
        seen = cache.observe()
        accepted = [pod for pod in seen.snapshot.pods.values() if pod.startup and pod.startup.accepted]
        return len(accepted) == len(pods) and (seen.of(START_FAILURES) is None or has_events())

    eventually(has_first_evidence)
    assert_closes_in_time(worker, "other", meanwhile=has_events)


def test_a_workloads_own_trouble_leaves_its_node_usable(rig, plane):
    api = plane.api
    plane.start_scheduler()
    api.create(m.manifest("node.k8s.io/v1", "RuntimeClass", "gvisor", handler="runsc"))
    stick(api, "image", "a", reason="ImagePullBackOff")
    stick(api, "config", "a", reason="CreateContainerConfigError")
    stick(api, "slow", "b")
    stick(api, "mount", "b", "FailedMount")
    stick(api, "runtime", "b", "FailedCreatePodSandBox", runtimeClassName="gvisor")
    stick(api, "network", "b", "FailedCreatePodSandBox", annotations={"k8s.v1.cni.cncf.io/networks": "rdma"})
    stick(api, "sysctl", "b", "FailedCreatePodSandBox", teams=TEAMS[:1])
    stick(api, "large-image", "c", "FailedCreatePodSandBox", "Pulling")
    set_policy(stalled_after_seconds=0)
    worker = rig(plane)
    cache = worker.watch("other").cache
    eventually(lambda: all(map(cache.observe().of, (START_FAILURES, IMAGE_PULLS))))
    worker.poll(2)
    assert (status("other").state, reported(), starting_check()["checked"]) == ("ready", [], True)

    # The twin: a second team's plain pod fails too.
    stick(api, "plain", "b", "FailedCreatePodSandBox", teams=TEAMS[1:])
    worker.poll_until(lambda: reported() == ["b"])


def test_without_the_right_to_read_events_it_is_not_checked(rig, plane, pytestconfig):
    api = plane.api
    documents = yaml.safe_load_all((pytestconfig.rootpath / "deploy/rbac/read-only.yaml").read_text())
    role = next(each for each in documents if each["kind"] == "ClusterRole")
    for rule in role["rules"]:
        if "events" in rule.get("resources", ()):
            rule["resources"] = [each for each in rule["resources"] if each != "events"] or ["nodes"]
    api.create(role)
    api.create(
        m.manifest(
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
            "limited",
            roleRef={"kind": "ClusterRole", "name": role["metadata"]["name"]},
            subjects=[{"kind": "User", "name": LIMITED}],
        )
    )
    worker = rig(Context(plane, user=LIMITED))
    worker.poll_until(lambda: "events" in starting_check()["grant"] if status("other").state == "ready" else False)
    assert not starting_check()["checked"]
