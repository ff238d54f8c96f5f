"""Operators' workloads on a real API server that has minimal CRDs. Their pods are there, but none of them runs."""

import json

import pytest

from dashboard.demo import crds
from dashboard.demo import manifests as make
from scheduling.dry_run import with_dry_runs
from scheduling.manifests.sources import Source
from scheduling.manifests.workloads import read_manifest
from scheduling.simulator.queries.fit import fit
from tests.admission.real import context_of, usage_of
from tests.conftest import lend
from tests.fit.builders import request
from tests.manifests.operators import OPERATOR_PODS, SAMPLES

pytestmark = pytest.mark.real

# Its group is served all the same, for PyTorchJob.
NOT_SERVED = "MPIJob"


@pytest.fixture
def plane(lab):
    served = [manifest for name, (manifest, _) in SAMPLES.items() if name != NOT_SERVED]
    yield from lend(
        lab, "other", *(crds._definition(each["apiVersion"], each["kind"], "Namespaced", {}) for each in served)
    )


def test_fit_follows_what_is_served_and_what_exists(plane):
    plane.api.create(make.node("n", cpu="6"))
    assert fit(usage_of(plane), request(SAMPLES["JobSet"][0])).fits is None
    for each in (make.namespace("add-ons"), *OPERATOR_PODS):
        plane.api.create(each)
    usage = usage_of(plane)
    for name, (manifest, _) in SAMPLES.items():
        asked = with_dry_runs(context_of(plane), usage, read_manifest([Source(json.dumps(manifest).encode())]))
        assert {each.template.dry_run.outcome for each in asked.pod_sets} == {
            "failed" if name == NOT_SERVED else "admitted"
        }
        assert fit(usage, request(manifest)).fits is fit(usage, asked).fits is (name != NOT_SERVED), name

    manifest, roles = SAMPLES["JobSet"]
    stored = plane.api.create(manifest)
    count, _, labels = roles["workers"]
    for index in range(count):
        plane.api.create(make.pod(f"w-{index}", node="n", labels=labels, owner=stored, requests={"cpu": "1"}))
    usage = usage_of(plane)
    assert fit(usage, request(manifest)).fits is True
    assert fit(usage, request(manifest, on_top=True)).fits is False

    plane.api.set_status(stored, {"conditions": [make.condition("Failed", True)]})
    assert "It has failed already" in fit(usage_of(plane), request(manifest)).reasons[0]
