"""The fields of the workload kinds, with their types. A test compares them with a real API server's.

A shape is a type, a list of one shape, a mapping of fields, or one of the markers below. `dict` takes any mapping.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Marker(Enum):
    QUANTITY = auto()
    INT_OR_TEXT = auto()


@dataclass(frozen=True, slots=True)
class MapOf:
    values: Any


@dataclass(frozen=True, slots=True)
class OneOf:
    """Text from a fixed set. Empty text is the same as none."""

    words: str


@dataclass(frozen=True, slots=True)
class Since:
    """A field that Kubernetes 1.29 does not have. Those that 1.34 lacks too are all given 35."""

    minor: int
    shape: Any


def _of(shape: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), shape)


_TEXTS, _LABELS, _AMOUNTS = [str], MapOf(str), MapOf(Marker.QUANTITY)
_NAMED = {"name": str}

METADATA = {
    **_of(str, "name generateName namespace uid resourceVersion selfLink creationTimestamp deletionTimestamp"),
    **_of(int, "generation deletionGracePeriodSeconds"),
    **_of(_LABELS, "labels annotations"),
    **_of([dict], "ownerReferences managedFields"),
    "finalizers": _TEXTS,
}

_REQUIREMENT = {"key": str, "operator": str, "values": _TEXTS}
_SELECTOR = {"matchLabels": _LABELS, "matchExpressions": [_REQUIREMENT]}
_NODE_TERM = _of([_REQUIREMENT], "matchExpressions matchFields")
_POD_TERM = {
    **_of(_SELECTOR, "labelSelector namespaceSelector"),
    **_of(_TEXTS, "namespaces matchLabelKeys mismatchLabelKeys"),
    "topologyKey": str,
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_AFFINITY = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
        PREFERRED: [{"weight": int, "preference": _NODE_TERM}],
    },
    **_of(
        {REQUIRED: [_POD_TERM], PREFERRED: [{"weight": int, "podAffinityTerm": _POD_TERM}]},
        "podAffinity podAntiAffinity",
    ),
}
_TOLERATION = {
    **_of(str, "key value operator"),
    "effect": OneOf("NoSchedule PreferNoSchedule NoExecute"),
    "tolerationSeconds": int,
}
_SPREAD = {
    **_of(int, "maxSkew minDomains"),
    **_of(OneOf("Honor Ignore"), "nodeAffinityPolicy nodeTaintsPolicy"),
    "topologyKey": str,
    "whenUnsatisfiable": OneOf("DoNotSchedule ScheduleAnyway"),
    "labelSelector": _SELECTOR,
    "matchLabelKeys": _TEXTS,
}

_RESOURCES = {**_of(_AMOUNTS, "requests limits"), "claims": [{"name": str, "request": Since(31, str)}]}
_KEY_REFERENCE = {**_of(str, "name key"), "optional": bool}
_ENV_SOURCE = {
    **_of(_KEY_REFERENCE, "configMapKeyRef secretKeyRef"),
    "fieldRef": _of(str, "apiVersion fieldPath"),
    "resourceFieldRef": {**_of(str, "containerName resource"), "divisor": Marker.QUANTITY},
    "fileKeyRef": Since(34, dict),
}
_HANDLERS = {
    "exec": {"command": _TEXTS},
    "httpGet": {
        **_of(str, "host path"),
        "port": Marker.INT_OR_TEXT,
        "protocol": Since(35, str),
        "scheme": OneOf("HTTP HTTPS"),
        "httpHeaders": [_of(str, "name value")],
    },
    "tcpSocket": {"host": str, "port": Marker.INT_OR_TEXT},
}
_PROBE = {
    **_HANDLERS,
    **_of(int, "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold"),
    "terminationGracePeriodSeconds": int,
    "grpc": {"port": int, "service": str, "mode": Since(35, str)},
}
_PROFILE = {"type": OneOf("RuntimeDefault Localhost Unconfined"), "localhostProfile": str}
_SECURITY = {
    **_of(int, "runAsUser runAsGroup"),
    "runAsNonRoot": bool,
    "seLinuxOptions": _of(str, "user role type level"),
    "windowsOptions": dict,
    "seccompProfile": _PROFILE,
    "appArmorProfile": Since(30, _PROFILE),
}
_CONTAINER = {
    **_of(str, "name image workingDir terminationMessagePath restartPolicy"),
    **_of(_TEXTS, "command args"),
    **_of(bool, "stdin stdinOnce tty"),
    **_of(_PROBE, "livenessProbe readinessProbe startupProbe"),
    "imagePullPolicy": OneOf("Always IfNotPresent Never"),
    "terminationMessagePolicy": OneOf("File FallbackToLogsOnError"),
    "ports": [{**_of(str, "name hostIP"), **_of(int, "containerPort hostPort"), "protocol": OneOf("TCP UDP SCTP")}],
    "env": [{**_of(str, "name value"), "valueFrom": _ENV_SOURCE}],
    "envFrom": [{"prefix": str, **_of({"name": str, "optional": bool}, "configMapRef secretRef")}],
    "resources": _RESOURCES,
    "resizePolicy": [_of(str, "resourceName restartPolicy")],
    "restartPolicyRules": Since(34, [dict]),
    "volumeMounts": [
        {
            **_of(str, "name mountPath subPath subPathExpr"),
            "readOnly": bool,
            "mountPropagation": OneOf("None HostToContainer Bidirectional"),
            "bindMountOptions": Since(35, _TEXTS),
            "recursiveReadOnly": Since(30, str),
        }
    ],
    "volumeDevices": [_of(str, "name devicePath")],
    "lifecycle": {**_of({**_HANDLERS, "sleep": {"seconds": int}}, "postStart preStop"), "stopSignal": Since(33, str)},
    "securityContext": {
        **_SECURITY,
        **_of(bool, "privileged allowPrivilegeEscalation readOnlyRootFilesystem"),
        "capabilities": _of(_TEXTS, "add drop"),
        "procMount": str,
    },
}

_CLAIM_SPEC = {
    **_of(str, "storageClassName volumeName volumeAttributesClassName"),
    **_of(dict, "dataSource dataSourceRef"),
    "accessModes": _TEXTS,
    "volumeMode": OneOf("Filesystem Block"),
    "resources": _of(_AMOUNTS, "requests limits"),
    "selector": _SELECTOR,
}
_DEFAULTS = {"defaultMode": int, "defaultUser": Since(35, int)}
_FILES = {**_DEFAULTS, "optional": bool, "items": [{**_of(str, "key path"), "mode": int, "user": Since(35, int)}]}
_VOLUME = {
    **_of(dict, "awsElasticBlockStore azureDisk azureFile cephfs cinder downwardAPI fc flexVolume flocker gitRepo"),
    **_of(dict, "gcePersistentDisk glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO"),
    **_of(dict, "storageos vsphereVolume"),
    "name": str,
    "configMap": {**_FILES, "name": str},
    "secret": {**_FILES, "secretName": str},
    "projected": {**_DEFAULTS, "sources": [dict]},
    "emptyDir": {"medium": str, "sizeLimit": Marker.QUANTITY, "mode": Since(35, int)},
    "hostPath": {
        "path": str,
        "type": OneOf("DirectoryOrCreate Directory FileOrCreate File Socket CharDevice BlockDevice"),
    },
    "nfs": {**_of(str, "server path"), "readOnly": bool},
    "csi": {**_of(str, "driver fsType"), "readOnly": bool, "volumeAttributes": _LABELS, "nodePublishSecretRef": _NAMED},
    "persistentVolumeClaim": {"claimName": str, "readOnly": bool},
    "ephemeral": {"volumeClaimTemplate": {"metadata": METADATA, "spec": _CLAIM_SPEC}},
    "image": Since(31, dict),
}

_POD_SPEC = {
    **_of([_CONTAINER], "containers initContainers"),
    **_of(str, "nodeName hostname subdomain serviceAccount serviceAccountName schedulerName"),
    **_of(str, "priorityClassName runtimeClassName"),
    **_of(int, "terminationGracePeriodSeconds activeDeadlineSeconds priority"),
    **_of(bool, "hostNetwork hostPID hostIPC hostUsers shareProcessNamespace automountServiceAccountToken"),
    **_of(bool, "enableServiceLinks setHostnameAsFQDN"),
    **_of([_NAMED], "imagePullSecrets schedulingGates"),
    **_of([dict], "ephemeralContainers resourceClaims"),
    "volumes": [_VOLUME],
    "restartPolicy": OneOf("Always OnFailure Never"),
    "dnsPolicy": OneOf("ClusterFirst ClusterFirstWithHostNet Default None"),
    "dnsConfig": {**_of(_TEXTS, "nameservers searches"), "options": [_of(str, "name value")]},
    "preemptionPolicy": OneOf("PreemptLowerPriority Never"),
    "nodeSelector": _LABELS,
    "affinity": _AFFINITY,
    "tolerations": [_TOLERATION],
    "topologySpreadConstraints": [_SPREAD],
    "overhead": _AMOUNTS,
    "resources": Since(32, _RESOURCES),
    "hostAliases": [{"ip": str, "hostnames": _TEXTS}],
    **_of(Since(35, dict), "workloadRef schedulingGroup"),
    "evictionResponders": Since(35, [dict]),
    "hostnameOverride": Since(34, str),
    "readinessGates": [{"conditionType": str}],
    "os": {"name": OneOf("linux windows")},
    "securityContext": {
        **_SECURITY,
        "fsGroup": int,
        "fsGroupChangePolicy": OneOf("OnRootMismatch Always"),
        "supplementalGroups": [int],
        "supplementalGroupsPolicy": Since(31, str),
        "seLinuxChangePolicy": Since(32, str),
        "sysctls": [_of(str, "name value")],
    },
}
TEMPLATE = {"metadata": METADATA, "spec": _POD_SPEC}

_CONTROLLER = {"selector": _SELECTOR, "template": TEMPLATE, "minReadySeconds": int}
_ROLLING = _of(Marker.INT_OR_TEXT, "maxSurge maxUnavailable")
_JOB_SPEC = {
    **_of(int, "parallelism completions activeDeadlineSeconds ttlSecondsAfterFinished"),
    **_of(int, "backoffLimit backoffLimitPerIndex maxFailedIndexes"),
    **_of(bool, "manualSelector suspend"),
    "selector": _SELECTOR,
    "template": TEMPLATE,
    "completionMode": OneOf("NonIndexed Indexed"),
    "podReplacementPolicy": OneOf("TerminatingOrFailed Failed"),
    "podFailurePolicy": dict,
    "successPolicy": Since(30, dict),
    "scheduling": Since(35, dict),
    "managedBy": Since(30, str),
}
_SPECS = {
    "Pod": _POD_SPEC,
    "ReplicationController": {**_CONTROLLER, "replicas": int, "selector": _LABELS},
    "ReplicaSet": {**_CONTROLLER, "replicas": int},
    "Deployment": {
        **_CONTROLLER,
        **_of(int, "replicas revisionHistoryLimit progressDeadlineSeconds"),
        "paused": bool,
        "strategy": {"type": OneOf("RollingUpdate Recreate"), "rollingUpdate": _ROLLING},
    },
    "StatefulSet": {
        **_CONTROLLER,
        **_of(int, "replicas revisionHistoryLimit"),
        "serviceName": str,
        "ordinals": {"start": int},
        "podManagementPolicy": OneOf("OrderedReady Parallel"),
        "persistentVolumeClaimRetentionPolicy": _of(OneOf("Retain Delete"), "whenDeleted whenScaled"),
        "updateStrategy": {
            "type": OneOf("RollingUpdate OnDelete"),
            "rollingUpdate": {"partition": int, "maxUnavailable": Marker.INT_OR_TEXT},
        },
        "volumeClaimTemplates": [
            {**_of(str, "apiVersion kind"), "metadata": METADATA, "spec": _CLAIM_SPEC, "status": dict}
        ],
    },
    "DaemonSet": {
        **_CONTROLLER,
        "revisionHistoryLimit": int,
        "updateStrategy": {"type": OneOf("RollingUpdate OnDelete"), "rollingUpdate": _ROLLING},
    },
    "PersistentVolumeClaim": _CLAIM_SPEC,
    "Job": _JOB_SPEC,
    "CronJob": {
        **_of(str, "schedule timeZone"),
        **_of(int, "startingDeadlineSeconds successfulJobsHistoryLimit failedJobsHistoryLimit"),
        "suspend": bool,
        "concurrencyPolicy": OneOf("Allow Forbid Replace"),
        "jobTemplate": {"metadata": METADATA, "spec": _JOB_SPEC},
    },
}
OBJECTS = {
    kind: {**_of(str, "apiVersion kind"), "metadata": METADATA, "spec": spec, "status": dict}
    for kind, spec in _SPECS.items()
}
