"""Finds the rules of the Pod Security Standards that a pod template breaks, for every level and version at once."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container, Profile, SecurityContext
from scheduling.kinds.common.security import SecuredContainer, SecuredPod, SecuredTemplate
from scheduling.rules.text import first_few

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
SAFE_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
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


class Violation(Struct, frozen=True, omit_defaults=True):
    """A rule of the Pod Security Standards that a template breaks."""

    demand: str  # Follows "requires".
    restricted: bool = False  # Then the baseline level lacks the rule.
    since: int = 0  # The first minor version in which it is broken.
    until: int | None = None  # The first in which it no longer is.

    def applies(self, level: str, minor: int) -> bool:
        in_level = level != "baseline" or not self.restricted
        return in_level and self.since <= minor and (self.until is None or minor < self.until)


def violations(template: SecuredTemplate, replaced_volumes: Collection[str] = ()) -> tuple[Violation, ...]:
    """`replaced_volumes` are those in whose place a StatefulSet puts a claim."""
    pod, sources = template.spec, template.volume_sources(replaced_volumes)
    return (*_baseline(pod, sources), *_annotations(pod, template.annotations), *_restricted(pod, sources))


def injected_violations(pod: SecuredPod, containers: Iterable[Container]) -> list[Violation]:
    """What those of the containers break that are not the template's own."""
    own = {each.name for each in pod.init_containers + pod.containers}
    injected = tuple(
        SecuredContainer(each.name, each.security_context or SecurityContext(), each.ports)
        for each in containers
        if each.name not in own
    )
    if not injected:
        return []
    empty = replace(pod, containers=(), init_containers=(), volumes=())
    anyway, found = (violations(SecuredTemplate(spec=replace(empty, containers=each))) for each in ((), injected))
    return [each for each in found if each not in anyway]


def _baseline(pod: SecuredPod, volume_sources: set[str]) -> Iterator[Violation]:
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
    yield from _not_listed("sysctl", (each.name for each in pod.security_context.sysctls), SAFE_SYSCTLS)


def _not_listed(what: str, values: Iterable[str], allowed_from: dict[str, int]) -> Iterator[Violation]:
    """One for each version that allows more, so that a template cannot make thousands."""
    by_version = {allowed_from.get(value): value for value in sorted(set(values), reverse=True)}
    return (Violation(f"no {what} {value[:63]}", until=minor) for minor, value in by_version.items() if minor != 0)


def _annotations(pod: SecuredPod, annotations: dict[str, object]) -> Iterator[Violation]:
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


def _restricted(pod: SecuredPod, volume_sources: set[str]) -> Iterator[Violation]:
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


def _is_unconfined(profile: Profile | None) -> bool:
    return profile is not None and profile.type not in _CONFINED
