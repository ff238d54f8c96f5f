"""Checks a pod's spec as a whole: its containers together, its volumes and the names that it refers to."""

from collections.abc import Iterator, Sequence

from scheduling.manifests.documents import Field
from scheduling.manifests.validation.containers import (
    PROBES,
    check_container,
    check_identity,
    check_inner_path,
    check_resources,
)
from scheduling.manifests.validation.fields import check_choice, check_range, check_unique, quantity, require
from scheduling.manifests.validation.names import DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY
from scheduling.manifests.validation.placement import MAX_ENTRIES, bounded, check_placement

_REQUIRED_IN_VOLUMES = {
    "configMap": ("name",),
    "secret": ("secretName",),
    "persistentVolumeClaim": ("claimName",),
    "hostPath": ("path",),
    "nfs": ("server", "path"),
    "csi": ("driver",),
    "ephemeral": ("volumeClaimTemplate",),
}


def check_pod(spec: Field, claim_templates: Sequence[str] = ()) -> None:
    """For a spec whose field names and types have been checked."""
    if not spec["containers"].value:
        raise spec["containers"].error("a pod needs at least one container.")
    containers = [*bounded(spec["containers"]), *bounded(spec["initContainers"])]
    # A StatefulSet's claim template replaces the volume of its name.
    volumes = [volume for volume in spec["volumes"] if volume["name"].value not in claim_templates]
    check_unique([volume["name"] for volume in volumes])
    for volume in volumes:
        _check_volume(volume)
    names = {*claim_templates, *(volume["name"].value for volume in volumes)}
    for container in containers:
        check_container(container, names)
    check_unique([container["name"] for container in containers])
    _check_init_containers(spec)
    _check_host_ports(spec)
    _check_pod_resources(spec, containers)
    check_placement(spec)
    check_identity(spec["securityContext"])
    check_range(spec["activeDeadlineSeconds"], 1)
    for key in ("serviceAccountName", "priorityClassName", "runtimeClassName", "nodeName"):
        DNS_SUBDOMAIN.check(spec[key])
    for gate in bounded(spec["schedulingGates"]):
        LABEL_KEY.check(gate["name"], gate["name"].value or "")
    if spec["dnsPolicy"].value == "None":
        require(spec["dnsConfig"], "nameservers")
    if spec["shareProcessNamespace"].value and spec["hostPID"].value:
        raise spec["shareProcessNamespace"].error("this cannot be set together with hostPID.")


def refused_only_in_a_pod(spec: Field) -> Iterator[tuple[Field, str]]:
    """What the API server takes in a template, and refuses when the controller makes a pod of it."""
    for container in (*spec["containers"], *spec["initContainers"]):
        if container["image"].value != container["image"].value.strip():
            yield container["image"], "an image's name must not begin or end with a space."
        for port in container["ports"] if spec["hostNetwork"].value else ():
            if port["hostPort"].value not in (None, 0, port["containerPort"].value):
                yield port["hostPort"], "with hostNetwork, this must equal the containerPort."
    if spec["nodeName"].value and spec["schedulingGates"].value:
        yield spec["nodeName"], "a pod with scheduling gates cannot name its node."


def check_claim(spec: Field) -> None:
    require(spec, "accessModes")
    for mode in spec["accessModes"]:
        check_choice(mode, "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
    if len(modes := {mode.value for mode in spec["accessModes"]}) > 1 and "ReadWriteOncePod" in modes:
        raise spec["accessModes"].error("ReadWriteOncePod cannot stand beside another mode.")
    require(spec["resources"]["requests"], "storage")
    if not quantity(size := spec["resources"]["requests"]["storage"]):
        raise size.error("this must be above zero.")
    DNS_SUBDOMAIN.check(spec["storageClassName"])


def _check_volume(volume: Field) -> None:
    require(volume, "name")
    DNS_LABEL.check(volume["name"])
    sources = [key for key in volume.mapping() if key != "name"]
    if len(sources) > 1:
        raise volume[sources[1]].error(f"a volume has one source, and this one has {sources[0][:40]} already.")
    for key in sources:
        require(volume[key], *_REQUIRED_IN_VOLUMES.get(key, ()))
    for source in (volume["configMap"], volume["secret"], volume["projected"]):
        check_range(source["defaultMode"], 0, 0o777)
        for item in source["items"]:
            require(item, "key", "path")
            check_inner_path(item["path"])
            check_range(item["mode"], 0, 0o777)
    if volume["ephemeral"]:
        check_claim(volume["ephemeral"]["volumeClaimTemplate"]["spec"])


def _check_init_containers(spec: Field) -> None:
    for container in spec["initContainers"]:
        for key in (*PROBES, "lifecycle") if container["restartPolicy"].value != "Always" else ():
            if container[key]:
                raise container[key].error("an init container may have this only with restartPolicy: Always.")


def _check_host_ports(spec: Field) -> None:
    on_host = spec["hostNetwork"].value
    # Init containers run one after another, so each may use the ports again.
    for together in (list(spec["containers"]), *([each] for each in spec["initContainers"])):
        seen: set[tuple[object, ...]] = set()
        for port in (port for container in together for port in container["ports"]):
            if number := port["hostPort"].value:
                address = port["protocol"].value or "TCP", port["hostIP"].value or "", number
                if address in seen:
                    raise port["hostPort"].error(f"the host port {number} is used twice.")
                seen.add(address)
            elif on_host:
                seen.add((port.path,))
            if len(seen) > MAX_ENTRIES:
                raise port.error(f"there are more host ports than the limit of {MAX_ENTRIES}.")


def _check_pod_resources(spec: Field, containers: list[Field]) -> None:
    resources = spec["resources"]
    check_resources(resources)
    bounded(spec["overhead"])
    for amounts in (resources["requests"], resources["limits"]):
        for name in amounts.mapping():
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                raise amounts[name].error("a pod's own resources can be only cpu, memory and huge pages.")
    for name in resources["requests"].mapping():
        asked = (each["resources"]["requests"][name] for each in spec["containers"])
        if sum(map(quantity, filter(None, asked))) > quantity(resources["requests"][name]):
            raise resources["requests"][name].error("this is less than its containers request together.")
    claims = {claim["name"].read(str, "") for claim in bounded(spec["resourceClaims"])}
    for claim in (claim for container in containers for claim in container["resources"]["claims"]):
        if claim["name"].value not in claims:
            raise claim["name"].error("the pod's resourceClaims have none of this name.")
