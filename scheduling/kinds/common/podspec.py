"""The parts of a pod that admission and the scheduler read, as Kubernetes gives them. Decoding skips the rest."""

from msgspec import Struct

from scheduling.kinds.common.quantities import Quantities

Labels = dict[str, str]


class Shape(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Base of the structs that decode from Kubernetes JSON. Instances are shared: never change their dicts."""


class Requirement(Shape, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Shape, frozen=True):
    match_labels: Labels | None = None
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Shape, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Shape, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


_TERMS = {name: f"{name}DuringSchedulingIgnoredDuringExecution" for name in ("required", "preferred")}


class PreferredNodeTerm(Shape, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Shape, frozen=True, rename=_TERMS):
    required: NodeSelector | None = None
    preferred: tuple[PreferredNodeTerm, ...] = ()


def pinned_to(node: str) -> NodeAffinity:
    """The affinity that the DaemonSet controller gives each of its pods."""
    return NodeAffinity(NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),)))


def is_pinned_to(affinity: NodeAffinity, node: str) -> bool:
    """What such a pod prefers does not matter."""
    return affinity.required == pinned_to(node).required


# In a bound pod, this stands for a pin to the node that it is on, so that a DaemonSet's pods can share one spec.
PINNED_TO_OWN_NODE = pinned_to("")


class PodAffinityTerm(Shape, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Shape, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Shape, frozen=True, rename=_TERMS):
    required: tuple[PodAffinityTerm, ...] = ()
    preferred: tuple[PreferredPodTerm, ...] = ()


class Affinity(Shape, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Toleration(Shape, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None  # How long it stays under a NoExecute taint. None is for ever.


class SpreadConstraint(Shape, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Port(Shape, frozen=True, rename={"host_port": "hostPort", "host_ip": "hostIP"}):
    host_port: int = 0
    host_ip: str = ""
    protocol: str = "TCP"


class Resources(Shape, frozen=True):
    requests: Quantities | None = None


class ResourceRequirements(Resources, frozen=True):
    limits: Quantities | None = None  # The scheduler does not read them, but admission does.


class RestartRule(Shape, frozen=True):
    action: str = ""


class Named(Shape, frozen=True):
    name: str = ""


class Profile(Shape, frozen=True):
    type: str = ""


class _SeLinux(Profile, frozen=True):
    user: str = ""
    role: str = ""


class _Windows(Shape, frozen=True):
    host_process: bool = False


class _Capabilities(Shape, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SecurityContext(Shape, frozen=True):
    """A pod's or a container's `securityContext`."""

    privileged: bool = False
    allow_privilege_escalation: bool = True
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    proc_mount: str = "Default"
    capabilities: _Capabilities = _Capabilities()
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None
    se_linux_options: _SeLinux = _SeLinux()
    windows_options: _Windows = _Windows()
    sysctls: tuple[Named, ...] = ()


class Container(Shape, frozen=True):
    name: str = ""
    resources: ResourceRequirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""  # "Always" makes an init container a sidecar.
    restart_policy_rules: tuple[RestartRule, ...] = ()
    security_context: SecurityContext | None = None  # An injected container is in no template.


class ContainerStatus(Shape, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class ClaimSource(Shape, frozen=True):
    claim_name: str = ""


class Present(Shape, frozen=True):
    """A field whose content does not matter, only that it is there."""


class DiskSources(Shape, frozen=True, kw_only=True):
    """The volume plugins, older than CSI, that attach a disk to a node."""

    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    fc: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    portworx_volume: Present | None = None
    rbd: Present | None = None
    vsphere_volume: Present | None = None

    @property
    def is_disk(self) -> bool:
        return any(getattr(self, name) is not None for name in DiskSources.__struct_fields__)


class PodVolume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    host_path: Present | None = None


class PodResourceClaim(Named, frozen=True):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Shape, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: Quantities | None = None
    volumes: tuple[PodVolume, ...] = ()
    node_selector: Labels | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""  # "Never", or it may preempt.
    service_account_name: str = ""
    active_deadline_seconds: int | None = None
    host_network: bool = False
    host_users: bool = True
    runtime_class_name: str = ""
    workload_ref: Present | None = None  # Its pod group, in Kubernetes 1.35.
    scheduling_group: Present | None = None  # The same, from 1.36.
