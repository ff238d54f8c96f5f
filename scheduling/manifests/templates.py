"""Reads what admission needs of a workload beyond its pods' spec."""

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.security import SecuredTemplate
from scheduling.manifests.contents import ManifestObject
from scheduling.manifests.documents import Field
from scheduling.rules.pod_security import violations
from scheduling.simulator.template import QUEUE_GROUP, Template

# An annotation and its value, and how the names begin of the containers that it keeps out.
_OPT_OUTS = {("sidecar.istio.io/inject", "false"): "istio-", ("linkerd.io/inject", "disabled"): "linkerd-"}
_REFERENCES = {
    f"{prefix}{ending}": kind
    for prefix, kind in (("configMap", "ConfigMap"), ("secret", "Secret"))
    for ending in ("", "Ref", "KeyRef")
}
_POD_GROUP_ANNOTATIONS = ("scheduling.k8s.io/group-name", "gang.scheduling.koordinator.sh/name")


def template_of(item: ManifestObject) -> Field:
    """The metadata and spec of a workload's pods."""
    if item.part:
        return item.part.role.template
    spec = item.field["spec"]["jobTemplate"]["spec"] if item.kind == "CronJob" else item.field["spec"]
    return item.field if item.kind == "Pod" else item.referenced_template or spec["template"]


def read_template(item: ManifestObject, template: Field) -> Template:
    annotations = template["metadata"]["annotations"]
    claims = item.field["spec"]["volumeClaimTemplates"] if item.kind == "StatefulSet" else ()
    replaced = [each["metadata"]["name"].read(str, "") for each in claims]
    containers = (*template["spec"]["containers"], *template["spec"]["initContainers"])
    job = (item.field["spec"]["jobTemplate"] if item.kind == "CronJob" else item.field)["metadata"]
    keys = (*job["annotations"].mapping(), *annotations.mapping())
    secured = template.read(SecuredTemplate, SecuredTemplate())
    return Template(
        has_bind_mount_options=any(
            each["bindMountOptions"].value for one in containers for each in one["volumeMounts"]
        ),
        violations=violations(secured, replaced),
        secured_pod=replace(secured.spec, volumes=()),
        states_priority=bool(template["spec"]["priority"]),
        states_suspend=item.field["spec"]["suspend"].value is not None,
        workload_labels=item.field["metadata"]["labels"].read(Labels, {}),
        job_labels=job["labels"].read(Labels, {}) if item.kind == "CronJob" else {},
        queue_annotations=tuple(key for key in map(str, keys) if key.startswith(f"{QUEUE_GROUP}/")),
        declined_sidecars=tuple(prefix for (key, off), prefix in _OPT_OUTS.items() if annotations[key].value == off),
        in_pod_group=any(annotations[key] for key in _POD_GROUP_ANNOTATIONS),
    )


def needed_objects(spec: Field) -> list[str]:
    """The titles of the ConfigMaps and Secrets without which its containers do not start."""
    containers = [*spec["containers"], *spec["initContainers"]]
    sources = [each["valueFrom"] for container in containers for each in container["env"] if each["valueFrom"]]
    sources += [each for container in containers for each in container["envFrom"]]
    sources += [each for volume in spec["volumes"] for each in (volume, *volume["projected"]["sources"])]
    titles = {
        f"{kind}/{str(source[key]['name'].value or source[key]['secretName'].value)[:253]}"
        for source in sources
        for key in source.mapping()
        if (kind := _REFERENCES.get(key)) and source[key] and not source[key]["optional"].value
    }
    return sorted(titles)
