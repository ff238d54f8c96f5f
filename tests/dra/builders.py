"""Small clusters with devices, for table tests. DRA's objects are written as manifests."""

import json
from collections import defaultdict

import msgspec

from dashboard.demo import devices as d
from scheduling.integrations.dra import DRA
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.common.podspec import pinned_to
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.simulator.queries.fit import fit
from tests.fit import builders
from tests.fit.builders import node, request

KINDS = {kind.plural: kind for kind in (*DRA.kinds, RESOURCE_QUOTAS)}
GPU = f"device.attributes['{d.NVIDIA}']"
ONE_GPU = d.claim_template("gpu", d.claim_spec(d.wanted()))


def machine(name, count=2, cpu="8", **attributes):
    return [node(name, cpu=cpu), d.resource_slice(name, d.gpus(count, **attributes))]


def held(name, on, *numbers, by=(), own=True):
    """A claim that is allocated these GPUs. By default it was made for the pod of its name."""
    claim = d.resource_claim(name, d.claim_spec(d.wanted(len(numbers))))
    if own:
        claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": name, "uid": name, "controller": True}]
    results = [{"driver": d.NVIDIA, "pool": on, "device": n if isinstance(n, str) else f"gpu-{n}"} for n in numbers]
    allocation = {"devices": {"results": results}, "nodeSelector": msgspec.to_builtins(pinned_to(on).required)}
    consumers = [{"resource": "pods", "name": each} for each in by or [name]]
    return claim | {"status": {"allocation": allocation, "reservedFor": consumers}}


def cluster_usage(*objects, **overrides):
    """It has NVIDIA's class, and the template "gpu"."""
    kinds, cached, unreadable = defaultdict(dict), [], []
    for each in (d.device_class(), ONE_GPU, *objects):
        if not isinstance(each, dict):
            cached.append(each)
            continue
        kind = KINDS[each["kind"].lower().replace("class", "classe") + "s"]
        identity, item = kind.read(msgspec.Raw(json.dumps(each).encode()))
        if isinstance(item, Unreadable):
            unreadable.append(item)
        else:
            kinds[kind.name][identity.key] = item
    return builders.cluster_usage(
        *cached, **{"version": "v1.34.1", "unreadable": tuple(unreadable), **kinds, **overrides}
    )


def ask(objects, *manifests, **overrides):
    return fit(cluster_usage(*objects, **overrides), request(*manifests))
