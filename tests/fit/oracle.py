"""The real kube-scheduler, made to say which nodes pass its filters.

It calls an extender with exactly those nodes. The extender notes them and, unless told to pick some, refuses them
all, so that the cluster is the same for every pod. In the same way it notes and refuses every plan for a preemption.
"""

import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dashboard.demo.plane import ADMIN, Context, write_kubeconfig
from scheduling.simulator.results import Cause
from tests.support.waiting import eventually

FRAGMENTS = {
    "were unschedulable": Cause.CORDON,
    "untolerated taint": Cause.TAINTS,
    "Pod's node affinity/selector": Cause.SELECTOR,
    "free ports": Cause.PORTS,
    "topology spread": Cause.SPREAD,
    "affinity rules": Cause.AFFINITY,
}


class Oracle:
    def __init__(self, plane, pick):
        self.plane = plane
        self.passing = {}  # By pod, from its first attempt.
        self.picked = {}
        self.victims = {}  # By pod and node: the uids of the victims, and how many violate a budget.
        self._pick = pick

    def preempt(self, question):
        plans = question["NodeNameToMetaVictims"]
        found = {node: ({pod["UID"] for pod in plan["Pods"]}, plan["NumPDBViolations"]) for node, plan in plans.items()}
        self.victims.setdefault(question["Pod"]["metadata"]["name"], found)
        return {"NodeNameToMetaVictims": {}}

    def filter(self, question):
        name, nodes = question["Pod"]["metadata"]["name"], sorted(question["NodeNames"])
        if name not in self.passing:
            self.picked[name] = self._pick(nodes)
            self.passing[name] = nodes
        chosen = self.picked[name]
        return {"NodeNames": chosen, "FailedAndUnresolvableNodes": {n: "noted" for n in nodes if n not in chosen}}

    def verdict(self, pod):
        """Like `verdicts`, for one stored pod."""
        condition = eventually(lambda: scheduled(self.plane.api.get(pod)), timeout=120, interval=0.02)
        return self.passing.get(pod["metadata"]["name"], []), condition.get("message", "")

    def verdicts(self, names):
        """Wait until each pod is bound or refused. Gives its passing nodes, and the scheduler's message."""

        def all_answered():
            found = {pod["metadata"]["name"]: scheduled(pod) for pod in self.plane.api.items("/api/v1/pods")}
            return all(found[name] for name in names) and found

        conditions = eventually(all_answered, timeout=120, interval=0.2)
        return {name: (self.passing.get(name, []), conditions[name].get("message", "")) for name in names}


def scheduled(pod):
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled"), None)


def removed_by_filter(message):
    """The message's node counts, for the filters that count a node once."""
    counts = Counter()
    for number, text in re.findall(r"(\d+) node\(s\) ([^,]+)", message.split(". ")[0]):
        counts.update({cause: int(number) for fragment, cause in FRAGMENTS.items() if fragment in text})
    return dict(counts)


@contextmanager
def asking_the_scheduler(plane, folder, pick=lambda nodes: []):
    """Start it once the cluster is complete: it reads everything before it judges a pod."""
    oracle = Oracle(plane, pick)

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = oracle.preempt if self.path == "/preempt" else oracle.filter
            body = json.dumps(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        kubeconfig = write_kubeconfig(folder / "scheduler.kubeconfig", [Context(plane, user=ADMIN)])
        extender = {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 500, "burst": 500},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "podInitialBackoffSeconds": 3600,  # One attempt for each pod.
            "podMaxBackoffSeconds": 3600,
            "extenders": [extender | {"nodeCacheCapable": True, "preemptVerb": "preempt", "httpTimeout": "60s"}],
        }
        (folder / "scheduler.json").write_text(json.dumps(config))
        plane.start_scheduler(config=folder / "scheduler.json")
        try:
            yield oracle
        finally:
            plane.stop_scheduler()
            server.shutdown()
