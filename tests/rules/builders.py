from datetime import UTC, datetime, timedelta

import msgspec

from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.node import Node, Taint
from scheduling.kinds.pod import PODS, Pod

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)


def node(name="n", ready="True", *, age=timedelta(days=1), taint=None, zone=None, gpus=0, conditions=None, **fields):
    return Node(
        name=name,
        uid=name,
        created=NOW - age,
        conditions=({"Ready": ready} if ready else {}) | (conditions or {}),
        taints=(Taint(taint, "", "NoSchedule"),) if taint else (),
        labels={"topology.kubernetes.io/zone": zone} if zone else {},
        allocatable={"cpu": 8000, "memory": 2**34, "pods": 110} | ({"nvidia.com/gpu": gpus} if gpus else {}),
        **fields,
    )


def nodes(count, ready="True", **fields):
    return [node(f"{ready}-{number}", ready, **fields) for number in range(count)]


def pods_in(*namespaces):
    return [Pod(namespace=namespace, name="web", created=NOW) for namespace in namespaces]


def stored(manifest, **metadata):
    """As the API server would hand it back."""
    given = {"uid": f"uid-{manifest['metadata']['name']}", "creationTimestamp": NOW.isoformat(), **metadata}
    return manifest | {"metadata": manifest["metadata"] | given}


def read(kind, manifest):
    return kind.read(msgspec.Raw(msgspec.json.encode(manifest)))[1]


def snapshot(nodes=(), pods=(), reservations=(), **kinds):
    slim_pods = filter(None, (read(PODS, each if "uid" in each["metadata"] else stored(each)) for each in pods))
    slim_reservations = {each["metadata"]["name"]: read(RESERVATIONS, each) for each in reservations or ()}
    return Snapshot(
        nodes={each.name: each for each in nodes},
        pods={f"{each.namespace}/{each.name}": each for each in slim_pods},
        reservations=None if reservations is None else slim_reservations,
        **kinds,
    )
