"""A hub and two clusters that never sit still. A pod's name says whether it may be deleted."""

import itertools
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dashboard.demo import manifests as m
from dashboard.demo.api import ApiError
from scheduling.kinds.member import TAINT_KEY
from tests.faults.false_alarms import BY_HAND, FalseAlarms
from tests.faults.queues import Queues
from tests.support.rig import make_orphan

ENFORCED, MANUAL, HUB = "cluster", "other", "hub"
MEMBERS = "/apis/cluster.karmada.io/v1alpha1/clusters"
FLAPPING = [f"flapping-{number}" for number in range(5)]
HELD = ["held-0", "held-1"]  # Well, and tainted only by holds.
PATCHED, PLANNED = "patched", "planned"  # Well, and tainted only by a window, or by planned holds.
STEADY = "steady"  # Well, and left alone.
TIMED = "timed"  # Fails just before we lose sight of it.
GUARDED = "guarded"  # A namespace that an override protects.
NODES = ["node-0", "node-1", "node-2"]
LOOKALIKES = ("claimed", "ownerless", "annotated", "awaited", "restoring", "guarded", "bound-late", "claimed-late")


class Fleet:
    def __init__(self, planes, proxies, random):
        self.planes, self.proxies = planes, proxies
        self.still = threading.Lock()  # Held to pause the churn.
        self.steady = threading.RLock()  # Held to change an object or restart a server, so that no change is in doubt.
        self.created = {}  # When each orphan was.
        self.removed = set()  # The pods that the churn has deleted, each with its cluster.
        self.foreign_taints = {
            name: [] for name in (*FLAPPING, *HELD, PATCHED, PLANNED, STEADY, TIMED, ENFORCED, MANUAL)
        }
        self._random = random
        self._numbers = itertools.count()
        self._lookalikes = itertools.cycle(LOOKALIKES)
        self._standing = {name: deque() for name in ("work", "lookalikes")}
        self._stopping = threading.Event()
        self._hub = planes[HUB].api

    def __enter__(self):
        for name, node in itertools.product((ENFORCED, MANUAL), NODES):
            self.planes[name].api.create(m.node(node, cpu="64"))
        for name in self.foreign_taints:
            self._hub.create(m.member("karmada", name))
            self.change_foreign_taints(name)
        for name in FLAPPING:
            self.proxies[HUB].before("PATCH", f"/{name}$", lambda name=name: self._race_for(name))
        self.new_orphan(MANUAL)
        self._false_alarms = FalseAlarms(self.planes[MANUAL])
        self.queues = [Queues(self.planes[name], self._random) for name in (ENFORCED, MANUAL)]
        self._pool = ThreadPoolExecutor(1)
        self._churning = self._pool.submit(self._churn)
        return self

    def __exit__(self, *exception):
        self.calm()
        self._pool.shutdown()

    def calm(self):
        self._stopping.set()
        self._churning.result()

    def check_churning(self):
        assert not self._churning.done(), self._churning.result()

    def new_orphan(self, cluster, kind="orphan", **options):
        name = f"{kind}-{next(self._numbers)}"
        with self.steady:
            self.created[f"{name}-0"] = time.time()
            return make_orphan(self.planes[cluster], name, **options)

    def orphans(self, cluster=ENFORCED):
        pods = self.planes[cluster].api.items("/api/v1/pods")
        return [pod for pod in pods if pod["metadata"]["name"].startswith("orphan-")]

    def set_well(self, member, well):
        with self.steady:
            self._hub.set_status(f"{MEMBERS}/{member}", m.member_status("karmada", well))

    def tainted(self):
        return {
            member["metadata"]["name"]
            for member in self._hub.items(MEMBERS)
            if any(taint["key"] == TAINT_KEY for taint in member["spec"].get("taints") or ())
        }

    def checked_member(self, name):
        with self.steady:
            member = self._hub.get(f"{MEMBERS}/{name}")
            found = [taint for taint in member["spec"].get("taints") or () if taint["key"] != TAINT_KEY]
            assert found == self.foreign_taints[name], f"A foreign taint of {name} was lost or changed"
            return member

    def change_foreign_taints(self, name):
        new = {"key": f"example.com/other-{next(self._numbers)}", "value": "theirs", "effect": "NoSchedule"}
        with self.steady:
            while True:
                member = self.checked_member(name)
                ours = [taint for taint in member["spec"].get("taints") or () if taint["key"] == TAINT_KEY]
                wanted = [*self.foreign_taints[name][-2:], new]
                version = {"resourceVersion": member["metadata"]["resourceVersion"]}
                try:
                    self._hub.patch(member, {"metadata": version, "spec": {"taints": ours + wanted}})
                except ApiError as error:
                    if error.status != 409:
                        raise
                else:
                    self.foreign_taints[name] = wanted
                    return

    def _race_for(self, name):
        """Another controller writes between our read and our write."""
        if self._random.random() < 0.4:
            self.change_foreign_taints(name)

    def _churn(self):
        changes = [self._run_work] * 4 + [self._resize_node, self._add_lookalike, self._flap, self._add_foreign_taint]
        changes += [self._false_alarms.renew_one, self._orphan_on_hub, *(each.change for each in self.queues)]
        while not self._stopping.wait(0.2):
            with self.still, self.steady:
                self._random.choice(changes)()
                if len(self.orphans()) < 3:  # More than the cap lets through.
                    self.new_orphan(ENFORCED)

    def _orphan_on_hub(self):
        """There no cap holds it back, but only a window or a planned override."""
        if not self.orphans(HUB):
            self.new_orphan(HUB)

    def _run_work(self):
        requests = {"cpu": f"{self._random.randint(1, 999)}m", "memory": f"{self._random.randint(1, 999)}Mi"}
        pod = m.pod(
            f"work-{next(self._numbers)}", node=self._random.choice(NODES), requests=requests, schedulerName=BY_HAND
        )
        self._add_pod("work", self._random.choice((ENFORCED, MANUAL)), pod)

    def _resize_node(self):
        api = self.planes[self._random.choice((ENFORCED, MANUAL))].api
        cpu = {"cpu": str(self._random.randint(32, 64))}
        api.set_status(f"/api/v1/nodes/{self._random.choice(NODES)}", {"allocatable": cpu})

    def _flap(self):
        self.set_well(self._random.choice(FLAPPING), self._random.random() < 0.35)

    def _add_foreign_taint(self):
        self.change_foreign_taints(self._random.choice(list(self.foreign_taints)))

    def _add_lookalike(self):
        api, proxy = self.planes[ENFORCED].api, self.proxies[ENFORCED]
        kind = next(self._lookalikes)
        name = f"{kind}-{next(self._numbers)}"
        claim, namespace = f"data-{name}-0", GUARDED if kind == "guarded" else "default"
        owner = None if kind == "ownerless" else api.create(m.statefulset(name, namespace=namespace))
        pod = m.pod(f"{name}-0", namespace=namespace, owner=owner, claims=[claim])
        match kind:
            case "claimed":
                api.create(m.claim(claim))
            case "awaited":
                api.create(m.volume(name, claim=claim))
            case "annotated":
                pod["metadata"]["annotations"] = {"schedwatch/protect": "true"}
            case "restoring":
                pod["metadata"]["labels"] = {"velero.io/restore-name": "nightly"}
            case "bound-late":
                proxy.before("DELETE", f"/{name}-0$", lambda: self._rescue(api.bind, pod, NODES[0]), times=1)
            case "claimed-late":
                proxy.before("GET", f"/statefulsets/{name}$", lambda: self._rescue(api.create, m.claim(claim)), times=1)
        self._add_pod("lookalikes", ENFORCED, pod)

    def _rescue(self, change, *arguments):
        with self.steady, suppress(ApiError):  # The churn may have removed the pod.
            change(*arguments)

    def _add_pod(self, group, cluster, pod):
        standing = self._standing[group]
        standing.append((cluster, self.planes[cluster].api.create(pod)))
        if len(standing) > 16:
            cluster, oldest = standing.popleft()
            api = self.planes[cluster].api
            assert api.find(oldest), f"{oldest['metadata']['name']} was deleted, and was no orphan"
            api.delete(oldest)
            self.removed.add((cluster, oldest["metadata"]["name"]))
