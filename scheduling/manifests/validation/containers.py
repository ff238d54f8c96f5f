"""Checks one container: its name, image, ports, environment, mounts, probes, privileges and resources."""

import re
from collections.abc import Container, Iterator

from scheduling.kinds.common.quantities import nanos
from scheduling.manifests.documents import Field
from scheduling.manifests.validation.fields import check_range, check_unique, quantity, require
from scheduling.manifests.validation.names import DATA_KEY, DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY, PORT_NAME
from scheduling.manifests.validation.placement import bounded

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

_HANDLERS = ("exec", "httpGet", "tcpSocket")
_OWN_RESOURCE = re.compile(r"(?:requests|limits)\.(?:cpu|memory|ephemeral-storage|hugepages-.+)")
_FIELD_PATH = re.compile(
    r"metadata\.(?:name|namespace|uid|(?:labels|annotations)\['.+'\])"
    r"|spec\.(?:nodeName|host|serviceAccountName)|status\.(?:host|pod)IPs?"
)


def check_container(container: Field, volumes: Container[str]) -> None:
    require(container, "name", "image")
    DNS_LABEL.check(container["name"])
    _check_ports(container["ports"])
    _check_environment(container)
    _check_mounts(container, volumes)
    _check_probes(container)
    check_resources(container["resources"])
    security = container["securityContext"]
    check_identity(security)
    if security["privileged"].value and security["allowPrivilegeEscalation"].value is False:
        raise security["allowPrivilegeEscalation"].error("this cannot be false in a privileged container.")


def refused_by_older_releases(container: Field) -> Iterator[tuple[Field, int]]:
    """Each with the first minor version that takes it."""
    for variable in container["env"]:
        if not re.fullmatch(r"[-._a-zA-Z][-._a-zA-Z0-9]*", variable["name"].value):
            yield variable["name"], 32
    for hook in ("postStart", "preStop"):
        if sleep := container["lifecycle"][hook]["sleep"]:
            yield sleep, 30


def check_identity(security: Field) -> None:
    """The fields that the security contexts of a pod and a container share."""
    for key in ("runAsUser", "runAsGroup", "fsGroup"):
        check_range(security[key], 0)
    for profile in filter(None, (security["seccompProfile"], security["appArmorProfile"])):
        require(profile, "type")
        if (profile["type"].value == "Localhost") != bool(profile["localhostProfile"]):
            raise profile.error("the type Localhost needs a localhostProfile, and no other type takes one.")


def check_resources(resources: Field) -> None:
    requests, limits = bounded(resources["requests"]), bounded(resources["limits"])
    for amounts in (requests, limits):
        for name in amounts.mapping():
            LABEL_KEY.check(amounts[name], name)
            if "/" not in name and name not in ("cpu", "memory", "ephemeral-storage") and not _is_huge_pages(name):
                raise amounts[name].error("unknown resource. Use cpu, memory, or a full name such as nvidia.com/gpu.")
            if _is_extended(name) and quantity(amounts[name]) % nanos(1):
                raise amounts[name].error("this resource comes only in whole numbers.")
    for name in requests.mapping():
        request, limit = requests[name], limits[name]
        if limit and quantity(request) > quantity(limit):
            raise request.error(f"the request is above its limit of {limit.value}.")
        if (_is_extended(name) or _is_huge_pages(name)) and not (limit and quantity(request) == quantity(limit)):
            raise request.error("this resource cannot be overcommitted, so it needs a limit equal to its request.")
    names = requests.mapping().keys() | limits.mapping().keys()
    if any(map(_is_huge_pages, names)) and not names & {"cpu", "memory"}:
        raise resources.error("huge pages need a request or a limit for cpu or memory beside them.")


def check_one_of(field: Field, keys: tuple[str, ...]) -> None:
    if sum(key in field.mapping() for key in keys) != 1:
        raise field.error(f"this needs exactly one of {', '.join(keys)}.")


def check_inner_path(path: Field) -> None:
    if path.value and (path.value.startswith("/") or ".." in path.value.split("/")):
        raise path.error("this must be a relative path without `..`.")


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def _check_ports(ports: Field) -> None:
    check_unique([port["name"] for port in ports])
    for port in ports:
        require(port, "containerPort")
        PORT_NAME.check(port["name"])
        check_range(port["containerPort"], 1, 65535)
        check_range(port["hostPort"], 0, 65535)


def _check_environment(container: Field) -> None:
    for variable in container["env"]:
        require(variable, "name")
        if not re.fullmatch(r"[ -<>-~]+", variable["name"].value):
            raise variable["name"].error("a variable's name may have only printable ASCII characters other than `=`.")
        if source := variable["valueFrom"]:
            check_one_of(source, ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"))
            if variable["value"].value:
                raise source.error("a variable has either a value or a valueFrom.")
            for reference in filter(None, (source["configMapKeyRef"], source["secretKeyRef"])):
                require(reference, "name", "key")
                DNS_SUBDOMAIN.check(reference["name"])
                DATA_KEY.check(reference["key"])
            resource = source["resourceFieldRef"]["resource"]
            if source["resourceFieldRef"] and not _OWN_RESOURCE.fullmatch(resource.value or ""):
                raise resource.error("expected a request or a limit of the container, such as limits.cpu.")
            if source["fieldRef"] and not _FIELD_PATH.fullmatch(source["fieldRef"]["fieldPath"].value or ""):
                raise source["fieldRef"]["fieldPath"].error("a variable cannot take this field of the pod.")
    for source in container["envFrom"]:
        check_one_of(source, ("configMapRef", "secretRef"))
        reference = source["configMapRef"] or source["secretRef"]
        require(reference, "name")
        DNS_SUBDOMAIN.check(reference["name"], re.sub("-$", "a", reference["name"].value))  # It may be a prefix.


def _check_mounts(container: Field, volumes: Container[str]) -> None:
    mounts = list(container["volumeMounts"])
    for mount in (*mounts, *container["volumeDevices"]):
        require(mount, "name")
        if mount["name"].value not in volumes:
            raise mount["name"].error(f"the pod has no volume named {mount['name'].value[:63]!r}.")
    for mount in mounts:
        require(mount, "mountPath")
        check_inner_path(mount["subPath"])
        if mount["subPath"].value and mount["subPathExpr"].value:
            raise mount["subPathExpr"].error("a mount has either a subPath or a subPathExpr.")
        if mount["mountPropagation"].value == "Bidirectional" and not container["securityContext"]["privileged"].value:
            raise mount["mountPropagation"].error("Bidirectional needs a privileged container.")
    check_unique([mount["mountPath"] for mount in mounts])


def _check_probes(container: Field) -> None:
    for name in PROBES:
        if probe := container[name]:
            _check_handler(probe, (*_HANDLERS, "grpc"))
            for key, value in probe.mapping().items():
                if isinstance(value, int):
                    check_range(probe[key], 0)
            if name != "readinessProbe" and probe["successThreshold"].value not in (None, 0, 1):
                raise probe["successThreshold"].error("this must be 1, except in a readinessProbe.")
    for hook in filter(None, (container["lifecycle"]["postStart"], container["lifecycle"]["preStop"])):
        _check_handler(hook, (*_HANDLERS, "sleep"))


def _check_handler(handler: Field, kinds: tuple[str, ...]) -> None:
    check_one_of(handler, kinds)
    if handler["exec"]:
        require(handler["exec"], "command")
    for action in filter(None, (handler["httpGet"], handler["tcpSocket"], handler["grpc"])):
        require(action, "port")
        if isinstance(action["port"].value, str):
            PORT_NAME.check(action["port"])
        else:
            check_range(action["port"], 1, 65535)
