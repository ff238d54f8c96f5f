import os

import pytest

from dashboard.demo import lab
from dashboard.demo.programs import DEFAULT_KUBERNETES
from tests.support.lab import AuditedPlane

CONTROLLERS = ("resourcequota", "serviceaccount", "deployment", "replicaset")


class AdmittingPlane(AuditedPlane):
    def disabled_admission(self):
        return ["StorageObjectInUseProtection", "TaintNodesByCondition"]

    def extra_apiserver_flags(self):
        return [*super().extra_apiserver_flags(), "--allow-privileged", "--enable-admission-plugins=PodNodeSelector"]


class Lab(lab.Lab):
    plane_class = AdmittingPlane


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    """With the admission plugins that the other tests' planes lack. Each test keeps to namespaces of its own."""
    kubernetes = os.environ.get("SCHEDWATCH_TEST_KUBERNETES", DEFAULT_KUBERNETES)
    with Lab(tmp_path_factory.mktemp("admission"), kubernetes) as running:
        admitting = running.plane("admitting")
        admitting.start_controllers(*CONTROLLERS)
        yield admitting
