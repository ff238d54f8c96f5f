import pytest

from dashboard.demo.programs import DEFAULT_KUBERNETES
from tests.dra.random_devices import FEATURE_GATES
from tests.support.lab import AuditedPlane, Lab
from tests.support.planes import clean_plane, empty

_PLURALS = ("v1/resourceslices", "v1/resourceclaims", "v1/resourceclaimtemplates", "v1/deviceclasses")


class GatedPlane(AuditedPlane):
    """With the features that are on by default from 1.36, and every version of `resource.k8s.io`."""

    def extra_apiserver_flags(self):
        versions = ",".join(f"resource.k8s.io/{each}=true" for each in ("v1alpha3", "v1beta1", "v1beta2"))
        return [*super().extra_apiserver_flags(), FEATURE_GATES, f"--runtime-config={versions}"]

    def _start_component(self, name, health_path, *flags):
        super()._start_component(name, health_path, FEATURE_GATES, *flags)


class GatedLab(Lab):
    plane_class = GatedPlane


@pytest.fixture(scope="package")
def gated_lab(tmp_path_factory):
    with GatedLab(tmp_path_factory.mktemp("gated"), DEFAULT_KUBERNETES) as running:
        yield running


@pytest.fixture
def plane(gated_lab):
    """An empty plane named "devices"."""
    plane = clean_plane(gated_lab, "devices")
    for path in (*_PLURALS, "v1alpha3/devicetaintrules"):
        empty(plane.api, f"/apis/resource.k8s.io/{path}")
    yield plane
    plane.stop_scheduler()
    plane.stop_controllers()
