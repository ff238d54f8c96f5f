"""Builders of DRA objects. No driver runs, so its ResourceSlices are made by hand."""

from collections.abc import Sequence
from typing import Any

from dashboard.demo.api import Json
from dashboard.demo.manifests import manifest

API_VERSION = "resource.k8s.io/v1"
NVIDIA = "gpu.nvidia.com"
_TYPES = {bool: "bool", int: "int", str: "string"}


def device(name: str, memory: str | None = None, **attributes: Any) -> Json:
    """An attribute that is a dict, such as `{"version": "1.2.3"}`, stays as it is."""
    typed = {key: {_TYPES[type(each)]: each} if type(each) in _TYPES else each for key, each in attributes.items()}
    return {"name": name, "attributes": typed} | ({"capacity": {"memory": {"value": memory}}} if memory else {})


def gpus(count: int, product: str = "NVIDIA H100 80GB HBM3", memory: str = "80Gi", **attributes: Any) -> list[Json]:
    return [device(f"gpu-{n}", memory, type="gpu", productName=product, index=n, **attributes) for n in range(count)]


def resource_slice(node: str, devices: Sequence[Json], driver: str = NVIDIA, name: str = "", **spec: Any) -> Json:
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices), **spec}
    return manifest(API_VERSION, "ResourceSlice", name or f"{node}-{driver}", spec=spec)


def _selectors(expressions: Sequence[str]) -> list[Json]:
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name: str = NVIDIA, *expressions: str, **spec: Any) -> Json:
    """By default it selects the devices of the driver of its name."""
    selectors = _selectors(expressions or [f"device.driver == '{name}'"])
    return manifest(API_VERSION, "DeviceClass", name, spec={"selectors": selectors, **spec})


def wanted(count: int | None = 1, *expressions: str, of: str = NVIDIA, **fields: Any) -> Json:
    """What a request asks for. A count of None is all that match."""
    amount = {"count": count} if count else {"allocationMode": "All"}
    return {"deviceClassName": of, "selectors": _selectors(expressions), **amount, **fields}


def claim_spec(*requests: Json | list[Json], constraints: Sequence[Json] = ()) -> Json:
    """The requests are named r0, r1 and so on. A list is a first-available list, of s0, s1 and so on."""

    def written(request: Json | list[Json]) -> Json:
        if isinstance(request, dict):
            return {"exactly": request}
        return {"firstAvailable": [{"name": f"s{number}", **each} for number, each in enumerate(request)]}

    named = [{"name": f"r{number}", **written(each)} for number, each in enumerate(requests)]
    return {"devices": {"requests": named, "constraints": list(constraints)}}


def resource_claim(name: str, spec: Json, namespace: str = "default") -> Json:
    return manifest(API_VERSION, "ResourceClaim", name, metadata={"namespace": namespace}, spec=spec)


def claim_template(name: str, spec: Json, namespace: str = "default") -> Json:
    return manifest(API_VERSION, "ResourceClaimTemplate", name, metadata={"namespace": namespace}, spec={"spec": spec})


def claiming(*templates: str, shared: Sequence[str] = ()) -> Json:
    """The part of a pod's spec that names these templates and claims."""
    own = [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    return {"resourceClaims": own + [{"name": name, "resourceClaimName": name} for name in shared]}
