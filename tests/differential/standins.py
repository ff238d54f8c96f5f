"""What kubelets and a CSI provisioner would do. Pods start and stop on Ready nodes, and claims get volumes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import urllib3

from dashboard.demo import manifests as m
from dashboard.demo.api import NotFound
from dashboard.demo.plane import ADMIN

DISK, FILES = "disk.csi.example", "files.csi.example"  # Only a disk belongs to a zone.
ZONE = "topology.kubernetes.io/zone"


class Mirror:
    """The objects of one collection, kept by a watch."""

    def __init__(self, plane, path, on_change):
        self.objects = {}
        self._failure = None
        pool = urllib3.PoolManager(ca_certs=str(plane.authority), retries=False)
        headers = {"Authorization": f"Bearer {plane.tokens[ADMIN]}"}

        def follow():
            version = "0"
            while not self._failure:  # The server ends a watch that lags.
                url = f"{plane.url}{path}?watch=1&resourceVersion={version}"
                for line in pool.request("GET", url, headers=headers, preload_content=False):
                    event = msgspec.json.decode(line)
                    item = event["object"]
                    assert event["type"] != "ERROR", item
                    uid, version = item["metadata"]["uid"], item["metadata"]["resourceVersion"]
                    self.objects[uid] = item
                    if event["type"] == "DELETED":
                        del self.objects[uid]
                    on_change(item)

        def run():
            try:
                follow()
            except Exception as error:
                self._failure = error

        threading.Thread(target=run, daemon=True).start()

    def values(self):
        if self._failure:
            raise self._failure
        return list(self.objects.values())

    def close(self):
        self._failure = RuntimeError("The watch is closed.")


class StandIns:
    def __init__(self, plane):
        self.changes = 0  # To any pod, claim or node.
        self.last_change = ""
        self.history = {}  # Each state that a pod has had, in order: by its uid and state, its namespace.
        self.crashing = set()  # The namespace and `app` label of pods that never become Ready.
        self._api = plane.api
        self._done = set()  # The watch may not show yet what we did last time.
        self._mirrors = self._pods, self._claims, self._nodes = [
            Mirror(plane, f"/api/v1/{name}", self._changed) for name in ("pods", "persistentvolumeclaims", "nodes")
        ]

    def close(self):
        for mirror in self._mirrors:
            mirror.close()

    def act(self):
        """Do all that is due, and say whether there was anything."""
        nodes = {node["metadata"]["name"]: node for node in self._nodes.values()}
        due = [(action, item) for action, item in self._due(nodes) if self._first_time(action, item)]

        def do(action, item):
            with suppress(NotFound):
                action(item, nodes)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda pair: do(*pair), due))
        return bool(due)

    def end_job_backoffs(self):
        """A Job replaces a lost pod after 10 s or more. This skips the wait, and says whether there was one."""
        ended = [pod for pod in self._pods.values() if pod["status"]["phase"] == "Failed"]
        due = [pod for pod in ended if pod["metadata"].get("finalizers") and self._first_time(self._backdate, pod)]
        for pod in due:
            self._backdate(pod)
        return bool(due)

    def unbound(self):
        """How many pods kube-scheduler has to try."""
        specs = (pod["spec"] for pod in self._pods.values() if "deletionTimestamp" not in pod["metadata"])
        ours = (spec for spec in specs if spec["schedulerName"] == "default-scheduler")
        return sum(not (spec.get("nodeName") or spec.get("schedulingGates")) for spec in ours)

    def _due(self, nodes):
        ready = {name for name, node in nodes.items() if is_ready(node)}
        pods, claims = self._pods.values(), self._claims.values()
        disks = {_key(claim, claim["metadata"]["name"]) for claim in claims if _driver(claim) == DISK}
        started = (
            p for p in pods if p["status"]["phase"] == "Running" or ("_start", p["metadata"]["uid"]) in self._done
        )
        attached = {disk: pod["spec"]["nodeName"] for pod in started for disk in _claims_of(pod) & disks}
        for pod in pods:
            if pod["spec"].get("nodeName") in ready:
                if "deletionTimestamp" in pod["metadata"]:
                    yield self._stop, pod
                elif pod["status"]["phase"] == "Pending":
                    # A disk is attached to one node at a time, and a pod on another waits for it.
                    node = pod["spec"]["nodeName"]
                    if all(attached.setdefault(disk, node) == node for disk in _claims_of(pod) & disks):
                        yield self._start, pod
        for claim in claims:
            if _driver(claim) in (DISK, FILES) and not claim["spec"].get("volumeName"):
                yield self._provision, claim

    def _first_time(self, action, item):
        key = (action.__name__, item["metadata"]["uid"])
        new = key not in self._done
        self._done.add(key)
        return new

    def _changed(self, item):
        self.changes += 1
        if item["kind"] == "Pod":
            self.history[item["metadata"]["uid"], _state(item)] = item["metadata"]["namespace"]
        self.last_change = f"{item['kind']} {item['metadata'].get('namespace', '')}/{item['metadata']['name']}"

    def _start(self, pod, nodes):
        crashes = (pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get("app")) in self.crashing
        self._api.set_status(pod, m.pod_status() | {"startTime": m.timestamp()} | (unready() if crashes else {}))

    def _stop(self, pod, nodes):
        if pod["metadata"].get("finalizers"):  # It outlives the delete, and would keep its room unless it has ended.
            self._api.set_status(pod, {"phase": "Failed"})
        self._api.delete(pod)

    def _backdate(self, pod):
        ended = {"terminated": {"exitCode": 143, "finishedAt": "2020-01-01T00:00:00Z"}}
        statuses = [{"name": each["name"], "state": ended} for each in pod["spec"]["containers"]]
        with suppress(NotFound):
            self._api.set_status(pod, {"containerStatuses": statuses})

    def _provision(self, claim, nodes):
        metadata, spec = claim["metadata"], claim["spec"]
        driver = _driver(claim)
        name = f"{metadata['namespace']}-{metadata['uid']}"
        volume = m.volume(
            name,
            accessModes=spec["accessModes"],
            capacity=spec["resources"]["requests"],
            csi={"driver": driver, "volumeHandle": name},
            storageClassName=spec["storageClassName"],
            claimRef=m.reference(claim) | {"namespace": metadata["namespace"]},
        )
        if driver == DISK:
            zone = nodes[metadata["annotations"]["volume.kubernetes.io/selected-node"]]["metadata"]["labels"][ZONE]
            term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
            volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        self._api.create(volume)


def unready():
    """The status of a running pod whose probe fails."""
    return {"conditions": [m.condition("PodScheduled", True), m.condition("Ready", False, "ContainersNotReady")]}


def _state(pod):
    metadata, status = pod["metadata"], pod["status"]
    waits = " ".join(each.get("message", "") for each in status.get("conditions", []))
    where = pod["spec"].get("nodeName") or status.get("nominatedNodeName", waits.partition(" preemption:")[0])
    ending = {None: status["phase"], 0: "Gone"}.get(metadata.get("deletionGracePeriodSeconds"), "Terminating")
    return f"{metadata['name']} {ending} {'on' if 'nodeName' in pod['spec'] else 'waiting:'} {where}"


def _driver(claim):
    return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/storage-provisioner")


def _key(neighbour, name):
    return neighbour["metadata"]["namespace"], name


def _claims_of(pod):
    sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", ()))
    return {_key(pod, source["claimName"]) for source in sources if source}


def is_ready(node):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in node["status"]["conditions"])
