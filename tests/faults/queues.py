"""Kueue's objects in motion, as its controller and its users would change them."""

import itertools
from collections import Counter, deque

from dashboard.demo import kueue as k
from dashboard.demo import manifests as m

QUEUES, FLAVOR = ("vision", "speech"), "standard"


class Queues:
    def __init__(self, plane, random):
        self._plane, self._api, self._random = plane, plane.api, random
        self._numbers = itertools.count()
        self._waiting, self._admitted = deque(), deque()
        self._api.create(k.flavor(FLAVOR))
        self._queues = [self._api.create(k.cluster_queue(name, {FLAVOR: {"cpu": 50}})) for name in QUEUES]
        for name in QUEUES:
            self._api.create(k.local_queue(name))

    def change(self):
        if len(self._admitted) > 4:
            self._api.delete(self._admitted.popleft())
        elif len(self._waiting) > 4:
            self._admit(self._waiting.popleft())
        else:
            self._random.choice((self._submit, self._submit, self._change_queue))()

    def check(self, stack):
        """Against a fresh read, added up here."""
        fresh = {
            queue["metadata"]["name"]: Counter(
                quota=int(queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"]) * 1000,
                stopped=queue["spec"].get("stopPolicy") == "Hold",
            )
            for queue in self._api.items(f"/apis/{k.API_VERSION}/clusterqueues")
        }
        waiting = set()
        for workload in self._api.items(f"/apis/{k.API_VERSION}/workloads"):
            figures = fresh[workload["spec"]["queueName"]]
            if "admission" in workload.get("status", {}):
                figures.update(admitted=1, used=_pods(workload) * 1000)
            else:
                figures.update(waiting=1)
                waiting.add(workload["metadata"]["name"])
        rows = stack.list("queues", cluster=self._plane.name)
        assert sorted(row["name"] for row in rows) == sorted(fresh)
        for row in rows:
            (cpu,) = row["quotas"]
            shown = Counter(quota=cpu["quota"], used=cpu["used"], stopped=row["state"] == "stopped")
            shown.update(waiting=row["waiting"], admitted=row["admitted"])
            assert shown == fresh[row["name"]], row
            assert not row["stale"], row
        groups = stack.list("pending", cluster=self._plane.name, stage="queued")
        assert sorted(each["name"].rpartition("/")[2] for each in groups if each["queue"]) == sorted(waiting)

    def _submit(self):
        template = {"spec": {"containers": [m.container(requests={"cpu": "1"})]}}
        pod_set = {"name": "main", "count": self._random.randint(1, 9), "template": template}
        fields = {
            "metadata": {"namespace": "default"},
            "spec": {"queueName": self._random.choice(QUEUES), "podSets": [pod_set]},
            "status": k.waiting("insufficient unused quota for cpu"),
        }
        name = f"training-{next(self._numbers)}"
        self._waiting.append(self._api.create(m.manifest(k.API_VERSION, "Workload", name, **fields)))

    def _admit(self, workload):
        self._api.set_status(workload, k.admitted(workload["spec"]["queueName"], FLAVOR, {"cpu": str(_pods(workload))}))
        self._admitted.append(workload)

    def _change_queue(self):
        group = k.resource_group({FLAVOR: {"cpu": self._random.randint(10, 60)}})
        spec = {"resourceGroups": [group], "stopPolicy": self._random.choice(("None", "None", "Hold"))}
        self._api.patch(self._random.choice(self._queues), {"spec": spec})


def _pods(workload):
    return workload["spec"]["podSets"][0]["count"]
