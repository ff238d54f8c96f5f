from scheduling.simulator.admission.steps import admit
from scheduling.simulator.state.cluster import ClusterState
from tests.fit.builders import apart, cluster_usage, deployment, term, workloads

STATE = ClusterState(cluster_usage())


def test_a_manifest_keeps_its_limits_and_admission_makes_them_the_missing_requests():
    resources = {"requests": {"cpu": "1"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    (written,) = workloads(deployment(containers=[{"name": "c", "image": "c", "resources": resources}]))

    before, after = (each.spec.containers[0].resources for each in (written, admit(STATE, written).pod_set))

    assert (before.requests, before.limits) == (resources["requests"], resources["limits"])
    assert (after.requests, after.limits) == ({"cpu": "1", "memory": "1Gi"}, resources["limits"])


def test_a_pod_that_was_admitted_passes_admission_unchanged():
    (written,) = workloads(deployment(**apart(term(matchLabelKeys=["pod-template-hash"]))))

    admitted = admit(STATE, written).pod_set

    assert admit(STATE, admitted).pod_set == admitted != written
