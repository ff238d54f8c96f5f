"""Really drains, replaces or loses the nodes of many clusters at once, on a working plane."""

import re
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote

from dashboard.demo import devices as d
from dashboard.demo import manifests as m
from dashboard.demo.api import ApiError, NotFound
from tests.differential.plane import TIMEOUT
from tests.differential.standins import unready
from tests.differential.workloads import HOST

# Without these kubectl does not start on most nodes.
DRAIN = ("drain", "--ignore-daemonsets", "--delete-emptydir-data", "--force")
_NODE_FINISHED = re.compile(r'^node/(\S+) drained$|unable to drain node "(\S+)"', re.MULTILINE)


def carry_out(plane, operations):
    """Each operation takes its next step whenever the plane is quiet."""
    with ExitStack() as stack:
        active = [stack.enter_context(closing(each)) for each in operations]
        while active := [each for each in active if each.advance()]:
            plane.run_until_quiet()
            if all(before := [each.refusals() for each in active]):
                plane.settle()
                for each, refusals in zip(active, before, strict=True):
                    each.hangs = each.refusals() == refusals
    plane.settle()


class Operation:
    def __init__(self, plane, question):
        self._plane, self._api, self.question = plane, plane.api, question
        self.nodes = self._api.items(f"/api/v1/nodes?labelSelector={quote(question.selector)}")
        self.names = [each["metadata"]["name"] for each in self.nodes]
        self.blocked_by = {}  # Each budget's `namespace/name`, with what the eviction API said.
        self.hangs = False  # The cluster has settled, and the same evictions are still refused.
        self._kubectl, self._draining = None, []
        self._log = plane.folder / f"drain-{self.names[0]}.log"
        self._steps = self._lose() if question.lose else self._drain() if question.surge is None else self._upgrade()

    def advance(self):
        """Take a step, and say whether more follow."""
        return next(self._steps, False)

    def close(self):
        if self._kubectl:
            self._kubectl.kill()
            self._kubectl.wait()
        self._kubectl = None

    def refusals(self):
        """By the pod's UID, if kubectl waits on a node where the eviction API refuses every pod that is left."""
        nodes = self._unfinished() if self._kubectl and self._kubectl.poll() is None else []
        answers = {pod["metadata"]["uid"]: self._refusal(pod) for node in nodes[:1] for pod in self._evictable(node)}
        return answers if all(answers.values()) else {}

    def _lose(self):
        """The node controller's steps, without its five minutes of patience. Later, somebody fences the nodes."""
        taints = [{"key": "node.kubernetes.io/unreachable", "effect": each} for each in ("NoSchedule", "NoExecute")]
        for node in self.nodes:
            self._api.set_status(node, m.node_status("Unknown"))
            self._api.patch(node, {"spec": {"taints": [*node["spec"].get("taints", []), *taints]}})
        for pod in (pod for name in self.names for pod in self._pods_on(name)):
            self._api.set_status(pod, unready())
        yield True
        pods = [pod for name in self.names for pod in self._evictable(name)]
        for pod in pods:
            self._api.delete(pod, grace_seconds=1)  # A quota counts the pod until then.
        yield True
        for pod in pods:
            if controller_of(pod).get("kind") == "StatefulSet" or (controller_of(pod) and self._holds_a_disk(pod)):
                self._api.delete(pod)

    def _holds_a_disk(self, pod):
        claims = f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims"
        sources = filter(None, (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", ())))
        modes = (self._api.get(f"{claims}/{each['claimName']}")["spec"]["accessModes"] for each in sources)
        return ["ReadWriteOnce"] in modes

    def _drain(self):
        """Where it hangs, go on with the nodes after that one, as kubectl does after its --timeout."""
        left = yield from self._run_kubectl(self.names, f"--selector={self.question.selector}")
        while left:
            left = yield from self._run_kubectl(left, *left)

    def _upgrade(self):
        """The surge joins first. Then each old node is drained and deleted, and the next new one joins."""
        surge = self.question.surge
        for node in self.nodes[:surge]:
            self._add_copy(node)
        for step, name in enumerate(self.names):
            yield True
            yield from self._run_kubectl([name], name)
            if self.blocked_by:
                return
            self._api.delete(self.nodes[step])
            for pod in self._pods_on(name):  # As the pod garbage collector does.
                with suppress(NotFound):
                    self._api.delete(pod)
            if step + surge < len(self.nodes):
                self._add_copy(self.nodes[step + surge])

    def _run_kubectl(self, names, *arguments):
        """Until it ends or hangs. Returns the nodes that it did not get to."""
        self._draining, self.hangs = names, False
        with self._log.open("w") as log:
            self._kubectl = subprocess.Popen(self._plane.kubectl(*DRAIN, *arguments), stdout=log, stderr=log)
        deadline = time.monotonic() + TIMEOUT
        while (status := self._kubectl.poll()) is None and not self.hangs:
            assert time.monotonic() < deadline, self._log.read_text()
            yield True
        self.close()
        left = self._unfinished()[1:] if self.hangs else []
        if status != 0:
            blockers = [
                (budget, self._refusal(pod))
                for name in names[: len(names) - len(left)]
                for pod in self._evictable(name)
                for budget in self._budgets_of(pod)
            ]
            assert blockers, self._log.read_text()
            self.blocked_by |= dict(blockers)
        return left

    def _unfinished(self):
        finished = {name for match in _NODE_FINISHED.findall(self._log.read_text()) for name in match}
        return [name for name in self._draining if name not in finished]

    def _refusal(self, pod):
        """Why the eviction API would refuse the pod now, or nothing."""
        eviction = m.manifest("policy/v1", "Eviction", pod["metadata"]["name"], deleteOptions={"dryRun": ["All"]})
        try:
            self._api.request("POST", f"{self._api.path(pod)}/eviction", eviction)
        except ApiError as error:
            if "disruption budget" in str(error) or "more than one PodDisruptionBudget" in str(error):
                return str(error).rpartition('"message":')[2]
            assert error.status in (404, 409), error
        return ""

    def _budgets_of(self, pod):
        namespace, labels = pod["metadata"]["namespace"], pod["metadata"]["labels"]
        for budget in self._api.items(f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"):
            if budget["spec"]["selector"].get("matchLabels", {}).items() <= labels.items():
                yield f"{namespace}/{budget['metadata']['name']}"

    def _pods_on(self, name):
        return self._api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")

    def _evictable(self, name):
        return [pod for pod in self._pods_on(name) if must_move(pod)]

    def _add_copy(self, node):
        old, name = node["metadata"]["name"], f"{node['metadata']['name']}-new"
        drivers = self._api.get(f"/apis/storage.k8s.io/v1/csinodes/{old}")["spec"]["drivers"]
        spec = {"drivers": [each | {"nodeID": name} for each in drivers]}
        self._api.create(m.manifest("storage.k8s.io/v1", "CSINode", name, spec=spec))
        # A cordon or a failure does not carry over to a new machine.
        taints = [each for each in node["spec"].get("taints", []) if not each["key"].startswith("node.kubernetes.io/")]
        labels = node["metadata"]["labels"] | {HOST: name}
        self._api.create(m.node(name, allocatable=node["status"]["allocatable"], labels=labels, taints=taints))
        # A DRA driver publishes the new machine's devices.
        slices = self._api.find(f"/apis/{d.API_VERSION}/resourceslices?fieldSelector=spec.nodeName={old}")
        for each in (slices or {}).get("items") or ():
            self._api.create(d.resource_slice(name, each["spec"]["devices"], each["spec"]["driver"]))


def controller_of(pod):
    return next(iter(pod["metadata"].get("ownerReferences", ())), {})


def must_move(pod):
    return controller_of(pod).get("kind") != "DaemonSet"
