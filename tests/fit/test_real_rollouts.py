"""The table of updates, applied with kubectl under the real controllers and scheduler."""

import json
import subprocess
from copy import deepcopy

import pytest

from dashboard.demo import manifests as make
from scheduling.kube.config.kubeconfig import Catalog
from scheduling.one_off_poll import poll_fleet
from scheduling.simulator.queries.fit import fit
from tests.differential.plane import TIMEOUT, working_plane
from tests.fit.builders import HOST, ZONE, request
from tests.fit.rollout_cases import UPDATES

pytestmark = pytest.mark.real


def _in_its_own_place(manifest, place):
    """Each case has a namespace and three nodes."""
    manifest = deepcopy(manifest)
    manifest["metadata"]["namespace"] = place
    if "template" in manifest["spec"]:
        manifest["spec"]["template"]["spec"]["nodeSelector"] = {"place": place}
    return manifest


def _running(pods, place, case):
    image = case.after["spec"]["template"]["spec"]["containers"][0]["image"]
    own = [pod for pod in pods if pod["metadata"]["namespace"] == place and pod["status"]["phase"] == "Running"]
    return sum(case.old_pods_count or pod["spec"]["containers"][0]["image"] == image for pod in own)


def test_the_controllers_do_as_fit_says(tmp_path):
    cases = {f"case-{number}": case for number, case in enumerate(UPDATES.values())}
    with working_plane(tmp_path) as plane:
        for place, case in cases.items():
            plane.api.create(make.manifest("v1", "Namespace", place))
            plane.apply([_in_its_own_place(case.quota, place)] if case.quota else [])
            for zone in "abc":
                labels = {"place": place, ZONE: zone, HOST: f"{place}-{zone}"}
                plane.api.create(make.node(f"{place}-{zone}", cpu="4", memory="8Gi", labels=labels))
        plane.await_namespaces()
        plane.apply([_in_its_own_place(case.before, place) for place, case in cases.items()])
        plane.settle()
        (view,) = poll_fleet(Catalog([str(plane.kubeconfig())]).read().contexts.values(), TIMEOUT)
        updates = [_in_its_own_place(case.after, place) for place, case in cases.items()]
        answers = [fit(view.cluster_usage, request(each), advise=False) for each in updates]

        command, text = plane.kubectl("apply", "--filename=-"), "\n".join(map(json.dumps, updates))
        errors = subprocess.run(command, input=text, capture_output=True, text=True, timeout=TIMEOUT).stderr
        plane.settle()
        pods = plane.api.items("/api/v1/pods")

    expected = {name: (case.fits, case.replicas) for name, case in UPDATES.items()}
    assert {name: (each.fits, each.replicas) for name, each in zip(UPDATES, answers, strict=True)} == expected
    for name, (place, case), answer in zip(UPDATES, cases.items(), answers, strict=True):
        assert _running(pods, place, case) == case.replicas, name
        assert (f'Namespace: "{place}"' in errors) is ("cannot be changed" in "".join(answer.reasons)), name
