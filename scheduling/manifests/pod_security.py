"""Finds the rules of the Pod Security Standards that a pod template breaks, for every level and version at once."""

from collections.abc import Iterable, Iterator

from msgspec import field

from scheduling.kinds.common.podspec import Named, Port, Shape
from scheduling.manifests.documents import Field
from scheduling.rules.text import first_few
from scheduling.simulator.template import Violation

_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_RESTRICTED_VOLUMES = {
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected"),
    "secret",
}
_CONFINED = ("RuntimeDefault", "Localhost")
# These two give the minor version from which each value is allowed.
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": minor
    for minor, names in {
        0: ("ip_local_port_range", "tcp_syncookies", "ping_group_range", "ip_unprivileged_port_start"),
        27: ("ip_local_reserved_ports",),
        29: ("tcp_keepalive_time", "tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes"),
        32: ("tcp_rmem", "tcp_wmem"),
        37: ("tcp_slow_start_after_idle", "tcp_notsent_lowat"),
    }.items()
    for name in names
}
_USER_NAMESPACES_EXEMPT = 35
_WINDOWS_EXEMPT = 25


class _Profile(Shape, frozen=True):
    type: str = ""


class _SeLinux(_Profile, frozen=True):
    user: str = ""
    role: str = ""


class _Windows(Shape, frozen=True):
    host_process: bool = False


class _Capabilities(Shape, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class _Context(Shape, frozen=True):
    """A pod's or a container's `securityContext`."""

    privileged: bool = False
    allow_privilege_escalation: bool = True
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    proc_mount: str = "Default"
    capabilities: _Capabilities = _Capabilities()
    seccomp_profile: _Profile | None = None
    app_armor_profile: _Profile | None = None
    se_linux_options: _SeLinux = _SeLinux()
    windows_options: _Windows = _Windows()
    sysctls: tuple[Named, ...] = ()


class _Target(Shape, frozen=True):
    host: str = ""


class _Handler(Shape, frozen=True):
    http_get: _Target = _Target()
    tcp_socket: _Target = _Target()


class _Lifecycle(Shape, frozen=True):
    post_start: _Handler = _Handler()
    pre_stop: _Handler = _Handler()


class _Container(Named, frozen=True):
    security_context: _Context = _Context()
    ports: tuple[Port, ...] = ()
    liveness_probe: _Handler = _Handler()
    readiness_probe: _Handler = _Handler()
    startup_probe: _Handler = _Handler()
    lifecycle: _Lifecycle = _Lifecycle()

    @property
    def names_a_host(self) -> bool:
        probes = self.liveness_probe, self.readiness_probe, self.startup_probe
        handlers = *probes, self.lifecycle.post_start, self.lifecycle.pre_stop
        return any(each.http_get.host or each.tcp_socket.host for each in handlers)


class _Pod(Shape, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    security_context: _Context = _Context()
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    host_users: bool = True
    os: Named = Named()


def violations(template: Field, replaced_volumes: Iterable[str] = ()) -> tuple[Violation, ...]:
    """`replaced_volumes` are those in whose place a StatefulSet puts a claim."""
    pod = template["spec"].read(_Pod, _Pod())
    volumes = [each.mapping() for each in template["spec"]["volumes"] if each["name"].value not in replaced_volumes]
    sources = {key for volume in volumes for key, value in volume.items() if key != "name" and value is not None}
    annotations = template["metadata"]["annotations"].mapping()
    return (*_baseline(pod, sources), *_annotations(pod, annotations), *_restricted(pod, sources))


def _baseline(pod: _Pod, volume_sources: set[str]) -> Iterator[Violation]:
    containers = pod.init_containers + pod.containers
    own = [each.security_context for each in containers]
    every = [pod.security_context, *own]
    forbidden = {
        "hostNetwork": pod.host_network,
        "hostPID": pod.host_pid,
        "hostIPC": pod.host_ipc,
        "hostPort": any(port.host_port for each in containers for port in each.ports),
        "hostPath volume": "hostPath" in volume_sources,
        "privileged container": any(each.privileged for each in own),
        "hostProcess": any(each.windows_options.host_process for each in every),
        "unconfined appArmorProfile": any(_is_unconfined(each.app_armor_profile) for each in every),
        "SELinux user or role": any(each.se_linux_options.user or each.se_linux_options.role for each in every),
    }
    yield from (Violation(f"no {what}") for what, present in forbidden.items() if present)
    if added := {name for each in own for name in each.capabilities.add} - _BASELINE_CAPABILITIES:
        yield Violation(f"no added {first_few(name[:63] for name in added)}")
    if any(_is_unconfined(each.seccomp_profile) for each in every):
        yield Violation("no unconfined seccompProfile", since=19)
    if any(each.names_a_host for each in containers):
        yield Violation("no host in a probe or lifecycle hook", since=34)
    if any(each.proc_mount != "Default" for each in own):
        yield Violation("the default procMount", until=None if pod.host_users else _USER_NAMESPACES_EXEMPT)
        if not pod.host_users:
            yield Violation("the default procMount", restricted=True, since=_USER_NAMESPACES_EXEMPT)
    yield from _not_listed("SELinux type", (each.se_linux_options.type for each in every), _SELINUX_TYPES)
    yield from _not_listed("sysctl", (each.name for each in pod.security_context.sysctls), _SYSCTLS)


def _not_listed(what: str, values: Iterable[str], allowed_from: dict[str, int]) -> Iterator[Violation]:
    """One for each version that allows more, so that a template cannot make thousands."""
    by_version = {allowed_from.get(value): value for value in sorted(set(values), reverse=True)}
    return (Violation(f"no {what} {value[:63]}", until=minor) for minor, value in by_version.items() if minor != 0)


def _annotations(pod: _Pod, annotations: dict[str, object]) -> Iterator[Violation]:
    """The forerunners of `appArmorProfile` and `seccompProfile`."""

    def unconfined(keys: Iterable[str], *allowed: str) -> bool:
        values = (str(annotations[key]) for key in keys if key in annotations)
        return any(
            value not in ("runtime/default", *allowed) and not value.startswith("localhost/") for value in values
        )

    if unconfined(
        (key for key in annotations if key.startswith("container.apparmor.security.beta.kubernetes.io/")), ""
    ):
        yield Violation("no unconfined AppArmor annotation")
    seccomp = "seccomp.security.alpha.kubernetes.io"
    keys = [f"{seccomp}/pod", *(f"container.{seccomp}/{each.name}" for each in pod.init_containers + pod.containers)]
    if unconfined(keys, "docker/default"):
        yield Violation("no unconfined seccomp annotation", until=19)


def _restricted(pod: _Pod, volume_sources: set[str]) -> Iterator[Violation]:
    shared = pod.security_context
    own = {each.name[:63]: each.security_context for each in pod.init_containers + pod.containers}
    on_linux = _WINDOWS_EXEMPT if pod.os.name == "windows" else None
    as_host_user = None if pod.host_users else _USER_NAMESPACES_EXEMPT

    def broken(demand: str, by: Iterable[str], since: int, until: int | None) -> list[Violation]:
        names = first_few(by)
        return [Violation(f"{demand} ({names})", True, since, until)] if names else []

    escalating = (name for name, each in own.items() if each.allow_privilege_escalation)
    yield from broken("allowPrivilegeEscalation: false", escalating, 8, on_linux)
    keeping = (name for name, each in own.items() if "ALL" not in each.capabilities.drop)
    yield from broken("capabilities.drop: [ALL]", keeping, 22, on_linux)
    adding = (name for name, each in own.items() if set(each.capabilities.add) - {"NET_BIND_SERVICE"})
    yield from broken("no added capability but NET_BIND_SERVICE", adding, 22, on_linux)
    unfiltered = (name for name, each in own.items() if not (each.seccomp_profile or shared.seccomp_profile))
    yield from broken("seccompProfile.type: RuntimeDefault", unfiltered, 19, on_linux)
    every = {"the pod": shared} | own
    may_be_root = [name for name, each in every.items() if each.run_as_non_root is False]
    may_be_root += [name for name, each in own.items() if each.run_as_non_root is None and not shared.run_as_non_root]
    yield from broken("runAsNonRoot: true", may_be_root, 0, as_host_user)
    root = (name for name, each in every.items() if each.run_as_user == 0)
    yield from broken("a runAsUser other than 0", root, 23, as_host_user)
    if others := volume_sources - _RESTRICTED_VOLUMES - {"hostPath"}:
        yield Violation(f"no {first_few(name[:63] for name in others)} volume", restricted=True)


def _is_unconfined(profile: _Profile | None) -> bool:
    return profile is not None and profile.type not in _CONFINED
