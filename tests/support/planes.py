"""Control planes are slow to start, so tests share them and each test gets one wiped."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml

from dashboard.demo import crds
from dashboard.demo.api import NotFound
from tests.support.waiting import eventually

UPSTREAM_SCHEMAS = Path(__file__).parents[3] / "shared" / "crds"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NOT_BUILT_IN = "?labelSelector=!kubernetes.io/bootstrapping"
COLLECTIONS = [
    *(f"/apis/admissionregistration.k8s.io/v1/{name}webhookconfigurations" for name in ("mutating", "validating")),
    "/apis/discovery.k8s.io/v1/endpointslices",
    "/apis/batch/v1/cronjobs",
    "/api/v1/events?fieldSelector=type=Warning,reason!=FailedScheduling",
    *(f"/apis/apps/v1/{name}" for name in ("statefulsets", "controllerrevisions", "deployments", "replicasets")),
    "/apis/apps/v1/daemonsets",
    "/apis/batch/v1/jobs",
    *(f"/api/v1/{name}" for name in ("pods", "nodes", "persistentvolumeclaims", "persistentvolumes")),
    *(f"/api/v1/{name}" for name in ("serviceaccounts", "secrets", "limitranges", "resourcequotas")),
    *(
        f"/apis/storage.k8s.io/v1/{name}"
        for name in ("storageclasses", "csinodes", "csidrivers", "csistoragecapacities")
    ),
    "/apis/policy/v1/poddisruptionbudgets",
    "/apis/node.k8s.io/v1/runtimeclasses",
    "/apis/scheduling.k8s.io/v1/priorityclasses"
    "?fieldSelector=metadata.name!=system-node-critical,metadata.name!=system-cluster-critical",
    "/apis/coordination.k8s.io/v1/leases?labelSelector=!apiserver.kubernetes.io/identity",
    *(
        f"/apis/rbac.authorization.k8s.io/v1/{name}{NOT_BUILT_IN}"
        for name in ("clusterrolebindings", "rolebindings", "clusterroles", "roles")
    ),
]
SYSTEM_NAMESPACES = "default,kube-system,kube-public,kube-node-lease"
OWN_NAMESPACES = f"/api/v1/namespaces?labelSelector=kubernetes.io/metadata.name+notin+({SYSTEM_NAMESPACES})"


@cache
def _upstream_definitions():
    documents = (yaml.safe_load(path.read_text()) for path in UPSTREAM_SCHEMAS.glob("*.yaml"))
    return {document["metadata"]["name"]: document for document in documents}


def strictest(definition):
    """The upstream schema for one of the project's definitions if it lies beside the project, else ours."""
    return _upstream_definitions().get(definition["metadata"]["name"], definition)


def clean_plane(lab, name, *definitions):
    """A running plane that serves exactly these definitions and holds nothing from earlier tests."""
    plane = lab.plane(name)
    plane.stop_scheduler()
    plane.stop_controllers()
    api = plane.api
    wanted = {definition["metadata"]["name"] for definition in definitions}
    for installed in api.items(DEFINITIONS):
        empty(api, crds.collection_path(installed))
        if installed["metadata"]["name"] not in wanted or "deletionTimestamp" in installed["metadata"]:
            api.delete(installed)
            eventually(lambda installed=installed: api.find(installed) is None)
    plane.install_crds(*map(strictest, definitions))
    eventually(lambda: _custom_groups(api) == {definition["spec"]["group"] for definition in definitions})
    for collection in COLLECTIONS:
        empty(api, collection)
    for namespace in api.items(OWN_NAMESPACES):
        api.delete(namespace)
        api.request("PUT", f"{api.path(namespace)}/finalize", {"metadata": {"name": namespace["metadata"]["name"]}})
    plane.audit.forget()
    return plane


def _custom_groups(api):
    """As /apis lists them, which trails the definitions. A cache learns from it what to watch."""
    names = (group["name"] for group in api.get("/apis")["groups"])
    return {name for name in names if "." in name and not name.endswith(".k8s.io")}


def empty(api, collection):
    _, mark, selector = collection.partition("?")
    items = api.items(collection)
    for item in items:
        if item["metadata"].get("finalizers"):
            with suppress(NotFound):
                api.patch(item, {"metadata": {"finalizers": None}})
    for path in {api.collection(item) for item in items}:
        api.delete(path + mark + selector)
