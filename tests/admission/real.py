"""Asks a real API server, and asks the model about the same cluster."""

import json

from dashboard.demo import manifests as make
from dashboard.demo.api import ApiError
from dashboard.demo.plane import write_kubeconfig
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.rules.usage import compute_usage
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.state.cluster import ClusterState
from tests.support.reading import read_once, read_request
from tests.support.waiting import eventually


def context_of(plane, entry=None):
    return (
        Catalog([str(write_kubeconfig(plane.folder / "own-kubeconfig", [entry or plane]))]).read().contexts[plane.name]
    )


def usage_of(plane, entry=None):
    """Through the product's own read path."""
    observation = read_once(context_of(plane, entry))
    assert observation.snapshot, observation.problem
    return compute_usage(observation.snapshot)


def state_of(plane, entry=None):
    return ClusterState(usage_of(plane, entry))


def admitted(state, manifest):
    return admit(state, read_request(json.dumps(manifest).encode()).pod_sets[0])


def dry_run(plane, manifest):
    """The object as it would be stored, or the message that refuses it."""
    try:
        return plane.api.request("POST", f"{plane.api.collection(manifest)}?dryRun=All", manifest)
    except ApiError as error:
        return str(error)


def create_namespace(plane, name, labels=None, annotations=None):
    plane.api.create(make.manifest("v1", "Namespace", name, metadata={"labels": labels, "annotations": annotations}))
    eventually(lambda: plane.api.find(f"/api/v1/namespaces/{name}/serviceaccounts/default"))


def await_quotas(plane):
    def counted():
        quotas = plane.api.items("/api/v1/resourcequotas")
        return all(each["status"].get("used", {}).keys() == each["spec"]["hard"].keys() for each in quotas)

    eventually(counted)
