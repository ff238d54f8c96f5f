"""One cluster's control plane: an API server and, on request, a scheduler and controllers."""

import base64
import json
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dashboard.demo import crds
from dashboard.demo.api import Api, Json
from dashboard.demo.certificates import KeyPair
from dashboard.demo.processes import Child, free_port, write_private
from dashboard.demo.programs import program

ADMIN = "admin"  # Sets the scene.
PRODUCT = "schedwatch"  # May do anything.
LIMITED = "limited"  # May do nothing until a role is bound to it.

# These need a controller or kubelet that the lab does not run, or a namespace to be made first.
DISABLED_ADMISSION = (
    "ServiceAccount",
    "TaintNodesByCondition",
    "StorageObjectInUseProtection",
    "NamespaceLifecycle",
    "PodSecurity",
)


@dataclass(frozen=True, slots=True)
class Context:
    """One kubeconfig context. By default it is named after its plane and connects straight to it."""

    plane: "ControlPlane"
    name: str | None = None
    user: str = PRODUCT
    server: str | None = None
    namespace: str = ""


def write_kubeconfig(path: Path, contexts: Sequence["Context | ControlPlane"]) -> Path:
    config: Json = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for entry in contexts:
        context = entry if isinstance(entry, Context) else Context(entry)
        plane = context.plane
        name = context.name or plane.name
        authority = base64.b64encode(plane.authority.read_bytes()).decode()
        cluster = {"server": context.server or plane.url, "certificate-authority-data": authority}
        config["clusters"].append({"name": name, "cluster": cluster})
        config["users"].append({"name": name, "user": {"token": plane.tokens[context.user]}})
        chosen = {"cluster": name, "user": name} | ({"namespace": context.namespace} if context.namespace else {})
        config["contexts"].append({"name": name, "context": chosen})
        config.setdefault("current-context", name)
    return write_private(path, json.dumps(config, indent=2))


class ControlPlane:
    """There is no kubelet: a node or pod has whatever status is written to it. A namespace need not exist."""

    # None of our own: inside a pod, these programs would otherwise turn to the surrounding cluster.
    environment: dict[str, str] = {}

    def __init__(
        self, name: str, folder: Path, *, etcd_url: str, authority: Path, identity: KeyPair, kubernetes: str
    ) -> None:
        folder.mkdir(mode=0o700)
        self.name = name
        self.kubernetes = kubernetes
        self.folder = folder
        self.authority = authority
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_urlsafe(24) for user in (ADMIN, PRODUCT, LIMITED)}
        self.api = Api(self.url, self.tokens[ADMIN], authority)
        self._etcd_url = etcd_url
        self.identity = identity
        self._children: dict[str, Child] = {}
        self._clients: dict[str, Api] = {}

    @property
    def running(self) -> bool:
        return self.runs("kube-apiserver")

    def start(self) -> None:
        """Start the API server, on the same port and with the same data as before."""
        self.launch()
        self._children["kube-apiserver"].wait_until(
            lambda: self.api.answers("/readyz") and self.api.answers("/api/v1/namespaces/kube-system")
        )

    def launch(self) -> None:
        """Begin what `start` waits for, so that several planes can come up together."""
        if self.running:
            return
        groups = {ADMIN: "system:masters", PRODUCT: "system:masters", LIMITED: LIMITED}
        tokens = "".join(f"{token},{user},{user},{groups[user]}\n" for user, token in self.tokens.items())
        self._spawn(
            "kube-apiserver",
            self.port,
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/16",
            f"--etcd-servers={self._etcd_url}",
            f"--etcd-prefix=/{self.name}",
            f"--etcd-cafile={self.authority}",
            f"--etcd-certfile={self.identity.certificate}",
            f"--etcd-keyfile={self.identity.key}",
            # It needs a newer etcd than conda-forge's: a watch with no resourceVersion would fail with 504.
            "--feature-gates=WatchList=false",
            f"--client-ca-file={self.authority}",
            f"--token-auth-file={write_private(self.folder / 'tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.identity.key}",
            f"--service-account-signing-key-file={self.identity.key}",
            f"--disable-admission-plugins={','.join(self.disabled_admission())}",
            *self.extra_apiserver_flags(),
        )

    def disabled_admission(self) -> Iterable[str]:
        return DISABLED_ADMISSION

    def extra_apiserver_flags(self) -> list[str]:
        return []

    def stop(self) -> None:
        """Kill the API server. Its data stays."""
        self._kill("kube-apiserver")
        self.api.disconnect()

    @property
    def minor(self) -> int:
        return int(self.kubernetes.removeprefix("1."))

    def start_scheduler(self, *flags: str, leader_elect: bool = False, config: Path | None = None) -> Child:
        """With `leader_elect` it renews the Lease kube-system/kube-scheduler every two seconds."""
        flag = f"--config={config}" if config else f"--leader-elect={leader_elect}"
        self._start_component("kube-scheduler", "/readyz" if self.minor >= 31 else "/healthz", flag, *flags)
        return self._children["kube-scheduler"]

    def stop_scheduler(self) -> None:
        self._kill("kube-scheduler")

    def start_controllers(self, *names: str, leader_elect: bool = False) -> None:
        """Run the named controllers of kube-controller-manager; by default only the StatefulSet one."""
        controllers = ",".join(names or ["statefulset"])
        self._start_component(
            "kube-controller-manager",
            "/healthz",
            f"--controllers={controllers}",
            f"--leader-elect={leader_elect}",
            f"--service-account-private-key-file={self.identity.key}",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",
        )

    def stop_controllers(self) -> None:
        self._kill("kube-controller-manager")

    def close(self) -> None:
        self.stop_controllers()
        self.stop_scheduler()
        self.stop()

    def install_crds(self, *definitions: Json) -> None:
        """Create the definitions that are missing, and wait until all are served."""
        for definition in definitions:
            if self.api.find(definition) is None:
                self.api.request("POST", self.api.collection(definition), definition)
        paths = [crds.collection_path(definition) for definition in definitions]
        discovery = [path.rpartition("/")[0] for path in paths]
        self._children["kube-apiserver"].wait_until(lambda: all(map(self.api.answers, discovery + paths)))

    def _start_component(self, name: str, health_path: str, *flags: str) -> None:
        self._kill(name)
        port = free_port()
        kubeconfig = write_kubeconfig(self.folder / "admin.kubeconfig", [Context(self, user=ADMIN)])
        child = self._spawn(
            name,
            port,
            f"--kubeconfig={kubeconfig}",
            f"--authorization-always-allow-paths={health_path},/metrics/resources",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            *flags,
        )
        client = self._clients[name] = Api(f"https://127.0.0.1:{port}", "", self.authority)
        child.wait_until(lambda: client.answers(health_path))

    def _spawn(self, name: str, port: int, *flags: str) -> Child:
        serving = [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.identity.certificate}",
            f"--tls-private-key-file={self.identity.key}",
            "--profiling=false",
        ]
        self._children[name] = Child(
            [program(name, self.kubernetes), *serving, *flags], log=self.folder / f"{name}.log", env=self.environment
        )
        return self._children[name]

    def runs(self, name: str) -> bool:
        return name in self._children and self._children[name].running

    def _kill(self, name: str) -> None:
        if child := self._children.pop(name, None):
            child.kill()
