"""Serves fleets that one real API server could not hold, from responses recorded on one.

Each cluster lives under a path prefix, serves every built-in kind over HTTP/2, and is made of renamed copies of the
recording. Its pods are a window that slides with the clock, so 1% of them come or go in each poll interval.
"""

import asyncio
import gc
import json
import re
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import msgspec

from benchmarks import http2
from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from dashboard.demo.processes import Child, free_port
from scheduling.kinds import CORE_KINDS
from scheduling.kube.resources import raise_open_file_limit
from tests.support.fill import fill
from tests.support.lab import Lab

NODES, PODS = 50, 1500  # In one copy.
POLL_SECONDS = 15
HEARTBEAT_SECONDS = 300  # How often a kubelet rewrites a status that has not changed.
OTHER_OBJECTS = 5  # Of each kind other than nodes, pods and reservations. They never change.
KOORDINATOR = "scheduling.koordinator.sh"
_EVERYTHING = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "nonResourceURLs": ["*"]}
_REVIEW = {"status": {"userInfo": {}, "resourceRules": [_EVERYTHING], "nonResourceRules": [_EVERYTHING]}}


@dataclass(frozen=True)
class Shape:
    clusters: int = 1
    copies: int = 1
    nodes: int = NODES  # In each copy. Fewer make a tiny cluster.
    all_different: bool = False
    pending_every: int = 0
    reservations: int = 0
    failing: int = 0  # So many clusters have no Ready node.


@contextmanager
def replayed(lab: Lab, folder: Path, shape: Shape) -> Iterator[tuple[Path, str]]:
    """Gives a kubeconfig for the fleet, and the server's URL."""
    recording = folder / "recording.json"
    plane = lab.plane("recorded")
    if not recording.exists():
        fill(plane, nodes=NODES, pods=PODS + PODS // 10)
        pods = plane.api.items("/api/v1/pods?fieldSelector=status.phase=Running")[:PODS]
        recording.write_bytes(msgspec.json.encode({"pods": pods, "nodes": plane.api.items("/api/v1/nodes")}))
    port = free_port()
    arguments = [recording, json.dumps(asdict(shape)), str(port), plane.identity.certificate, plane.identity.key]
    with Child([sys.executable, "-m", __name__, *arguments], log=folder / f"replay-{port}.log") as server:
        server.wait_until(lambda: "serving" in server.output())
        url = f"https://127.0.0.1:{port}"
        contexts = [Context(plane, name=f"cluster-{n}", server=f"{url}/{n}") for n in range(shape.clusters)]
        yield lab.kubeconfig(folder / f"replay-{port}.kubeconfig", contexts), url


class Fleet:
    def __init__(self, recording: Path, shape: Shape) -> None:
        recorded = json.loads(recording.read_bytes())
        self.shape = shape
        self.began = time.time()
        self.cordoned: set[int] = set()
        self.cordon_changed: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self.node_count, self.pod_count = shape.copies * shape.nodes, shape.copies * shape.nodes * PODS // NODES
        self._node = {each["metadata"]["name"]: each for each in recorded["nodes"]}
        self._pods = []
        for pod in recorded["pods"]:
            pod["metadata"] |= {"name": "@NAME", "uid": "@UID", "resourceVersion": "@VERSION"}
            pod["spec"]["nodeName"] = "@NODE"
            self._pods.append(msgspec.json.encode(pod))
        self._per_second = {"pods": self.pod_count / 100 / POLL_SECONDS, "nodes": self.node_count / HEARTBEAT_SECONDS}
        self.resources = defaultdict(list)  # By API version.
        for kind in CORE_KINDS:
            self.resources[kind.prefix.split("/", 2)[2]].append({"name": kind.plural})
        if shape.reservations:
            self.resources[f"{KOORDINATOR}/v1alpha1"].append({"name": "reservations"})

    def version(self, kind: str, cluster: int) -> int:
        return int(self._progress(kind, cluster))

    def seconds_to_change(self, kind: str, cluster: int) -> float:
        rate = self._per_second.get(kind)
        return (1 - self._progress(kind, cluster) % 1) / rate if rate else float("inf")

    def _progress(self, kind: str, cluster: int) -> float:
        """Each cluster changes at its own moments."""
        return (time.time() - self.began) * self._per_second.get(kind, 0) + cluster / self.shape.clusters

    def listed(self, kind: str, version: int) -> range:
        if kind == "pods":
            return range(version // 2, self.pod_count + (version + 1) // 2)
        return range({"nodes": self.node_count, "reservations": self.shape.reservations}.get(kind, OTHER_OBJECTS))

    def change(self, kind: str, cluster: int, version: int) -> tuple[str, bytes]:
        if kind == "nodes":
            return "MODIFIED", self.item(kind, cluster, version % self.node_count, version)
        window = self.listed(kind, version)
        verb, index = ("ADDED", window[-1]) if version % 2 else ("DELETED", window[0] - 1)
        return verb, self.item(kind, cluster, index, version)

    def item(self, kind: str, cluster: int, index: int, version: int) -> bytes:
        if kind == "pods":
            return self._pod(cluster, index, version)
        if kind == "nodes":
            item = self._node[f"node-{index % NODES}"] | {
                "spec": {"unschedulable": index == 0 and cluster in self.cordoned}
            }
            labels = item["metadata"]["labels"] | {"kubernetes.io/hostname": f"node-{index}"}
            own = {"name": f"node-{index}", "labels": labels}
            if cluster < self.shape.failing:
                item["status"] = item["status"] | {"conditions": [{"type": "Ready", "status": "Unknown"}]}
                own["creationTimestamp"] = "2020-01-01T00:00:00Z"  # A new node would count as starting.
        elif kind == "reservations":
            item, own = m.reservation(f"held-{index}", node=f"node-{index % self.node_count}"), {}
        else:
            item, own = _other(kind, f"{kind}-{index}"), {"creationTimestamp": "2020-01-01T00:00:00Z"}
        own |= {"uid": f"{kind}-{cluster}-{index}", "resourceVersion": str(version)}
        return msgspec.json.encode(item | {"metadata": item["metadata"] | own})

    def _pod(self, cluster: int, index: int, version: int) -> bytes:
        shape, (copy, place) = self.shape, divmod(index, PODS)
        text = self._pods[place]
        app = f"app-{cluster}-{index if shape.all_different else copy}-"
        node_name = f"node-{zlib.crc32(b'%d' % index) % self.node_count}"
        if shape.all_different:
            text = re.sub(rb'"memory":"[^"]*"', b'"memory":"%dKi"' % (100_000 + index), text)
        if shape.pending_every and index % shape.pending_every == 0:
            node_name, refused = "", b'"reason":"Unschedulable","status":"False","type":"PodScheduled"'
            text = re.sub(rb'"cpu":"[^"]*"', b'"cpu":"100"', text.replace(b'"Running"', b'"Pending"'))
            text = text.replace(b'"conditions":[', b'"conditions":[{%s},' % refused, 1)
        own = {"app-": app, "@NAME": f"{app}{place // 25}-5d9c7b6f48-{index}", "@NODE": node_name}
        own |= {"@UID": f"{cluster:08}-0000-4000-8000-{index:012}", "@VERSION": str(version)}
        for old, new in own.items():
            text = text.replace(old.encode(), new.encode())
        return text


def _other(kind: str, name: str) -> m.Json:
    if kind == "persistentvolumeclaims":
        return m.claim(name) | {"status": {"phase": "Bound"}}
    if kind == "persistentvolumes":
        return m.volume(name)
    has_its_pod = {"replicas": 1, "readyReplicas": 1, "active": 1}  # For the kinds that are controllers.
    return m.manifest("v1", kind, name, metadata={"labels": {"app": name}}, status=has_its_pod)


class Api:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    async def __call__(self, request: http2.Request) -> None:
        url = urlsplit(request.target)
        _, number, path = url.path.split("/", 2)
        cluster, kind, query = int(number), path.rpartition("/")[2], dict(parse_qsl(url.query))
        if "watch" in query:
            until = time.time() + int(query["timeoutSeconds"])
            await self._watch(request, kind, cluster, int(query["resourceVersion"]), until)
        elif "limit" in query:
            await request.send(msgspec.json.encode(self._list(kind, cluster, query)))
        else:
            await request.send(msgspec.json.encode(self._small(request.method, path, cluster)))

    def _small(self, method: str, path: str, cluster: int) -> object:
        fleet = self._fleet
        match path.split("/"):
            case ["cordon"]:
                fleet.cordoned ^= {cluster}
                fleet.cordon_changed[cluster].set()
                return "ok"
            case _ if method == "POST":
                return _REVIEW
            case ["readyz"]:
                return "ok"
            case ["version"]:
                return {"gitVersion": "v1.34.1"}
            case ["apis"]:
                versions = (version for version in fleet.resources if "/" in version)
                return {"groups": [{"name": v.split("/")[0], "versions": [{"groupVersion": v}]} for v in versions]}
            case [*_, "namespaces", "kube-system"]:
                return {"metadata": {"uid": f"cluster-{cluster}"}}
            case [*_, "leases", _]:
                return m.lease()
            case _:
                return {"resources": fleet.resources.get(path.partition("/")[2], [])}

    def _list(self, kind: str, cluster: int, query: dict[str, str]) -> object:
        fleet = self._fleet
        version, start = map(int, (query.get("continue") or f"{fleet.version(kind, cluster)} 0").split())
        whole, end = fleet.listed(kind, version), start + int(query["limit"])
        metadata = {"resourceVersion": str(version), "continue": f"{version} {end}" if end < len(whole) else ""}
        items = [msgspec.Raw(fleet.item(kind, cluster, index, version)) for index in whole[start:end]]
        return {"metadata": metadata, "items": items}

    async def _watch(self, request: http2.Request, kind: str, cluster: int, version: int, until: float) -> None:
        fleet = self._fleet
        woken = fleet.cordon_changed[cluster] if kind == "nodes" else asyncio.Event()
        while (left := until - time.time()) > 0:
            last, version = version, fleet.version(kind, cluster)
            changes = [fleet.change(kind, cluster, each) for each in range(last + 1, version + 1)]
            if woken.is_set():
                woken.clear()
                changes.append(("MODIFIED", fleet.item(kind, cluster, 0, version)))
            await request.send(b"".join(b'{"type":"%s","object":%s}\n' % (verb.encode(), it) for verb, it in changes))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, max(0.25, fleet.seconds_to_change(kind, cluster)))):
                    await woken.wait()


async def _serve(recording: str, shape: str, port: str, certificate: str, key: str) -> None:
    raise_open_file_limit()
    gc.set_threshold(100_000)  # A full collection walks every open watch.
    server = await http2.serve(Api(Fleet(Path(recording), Shape(**json.loads(shape)))), int(port), certificate, key)
    print("serving", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
