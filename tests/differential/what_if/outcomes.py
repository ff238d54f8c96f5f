"""Compares the pods before an operation with those after it."""

from collections import Counter

from tests.differential.outcomes import describe
from tests.differential.what_if.operations import controller_of, must_move
from tests.differential.workloads import CLUSTER_LABEL


def outcome(operation, before, after):
    """It survives if no budget stopped kubectl, and each controller started a pod for each one that had to move."""
    displaced = [pod for pod in before if pod["spec"].get("nodeName") in operation.names and must_move(pod)]
    placed = {pod["metadata"]["uid"] for pod in before if "nodeName" in pod["spec"]}
    started = [
        pod
        for pod in after
        if pod["status"]["phase"] == "Running"
        and pod["spec"]["nodeName"] not in operation.names
        and pod["metadata"]["uid"] not in placed
    ]
    wanted = Counter(map(_place, filter(controller_of, displaced + _preempted(operation, before, after))))
    missing = wanted - Counter(map(_place, filter(controller_of, started)))
    namespaces = {pod["metadata"]["namespace"] for pod in displaced}
    return {
        "verdict": not missing and not operation.blocked_by,
        "displaced": len(displaced),
        "missing": dict(missing),
        "blocked_by": operation.blocked_by,
        "not_recreated": sorted(_key(pod) for pod in displaced if not controller_of(pod)),
        "before": sorted(describe(pod) for pod in before if pod["metadata"]["namespace"] in namespaces),
        "after": sorted(describe(pod) for pod in after if pod["metadata"]["namespace"] in namespaces),
    }


def _preempted(operation, before, after):
    """Those of this cluster that must run again, which a placeholder with a negative priority need not."""
    cluster, left = operation.nodes[0]["metadata"]["labels"][CLUSTER_LABEL], {pod["metadata"]["uid"] for pod in after}
    return [
        pod
        for pod in before
        if pod["spec"]["nodeSelector"][CLUSTER_LABEL] == cluster
        and pod["spec"].get("nodeName") not in (None, *operation.names)
        and pod["metadata"]["uid"] not in left
        and pod["spec"]["priority"] >= 0
    ]


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _place(pod):
    """What a pod shares with its replacement."""
    controller = controller_of(pod)
    return _key(pod) if controller["kind"] == "StatefulSet" else f"{pod['metadata']['namespace']}/{controller['name']}"
