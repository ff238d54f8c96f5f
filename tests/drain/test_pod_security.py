"""A namespace's Pod Security level may be newer than its pods. Their replacements then meet it for the first time."""

import json
from datetime import timedelta

import msgspec
import pytest

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.controller import STATEFUL_SETS
from scheduling.kinds.namespace import ENFORCE_LABEL, Namespace
from scheduling.kinds.pod import pack_resources
from tests.drain.builders import app, ask, outcome
from tests.fit.builders import THEN, node

YES, OPEN, REFUSED = (True, "", ""), (None, "", ""), (False, "web:1:pod_security", "")
HOST_PATH = {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}
RESTRICTED = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {"name": "app", "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    ],
}
CLAIM = {"volumeClaimTemplates": [{"metadata": {"name": "logs"}}]}
CASES = {
    "a plain pod meets baseline": ("baseline", {}, {}, {}, YES),
    "a plain pod breaks restricted": ("restricted", {}, {}, {}, REFUSED),
    "a confined pod meets restricted": ("restricted", RESTRICTED, {}, {}, YES),
    "a host path": ("baseline", HOST_PATH, {}, {}, REFUSED),
    "a claim takes the host path's place": ("baseline", HOST_PATH, CLAIM, {}, YES),
    "an older template below the partition": ("baseline", {}, {}, {"partition": 2, "update_revision": "new"}, OPEN),
}


def drained(level, pod_spec, spec, fields, **running):
    template = {"spec": {"containers": [{"name": "app"}]} | pod_spec}
    stored = {"metadata": {"namespace": "default", "name": "web"}, "spec": {"template": template} | spec}
    decoded = STATEFUL_SETS.read(msgspec.Raw(json.dumps(stored)))[1]
    controller = {"packed_security": decoded.packed_security, "containers": decoded.containers} | fields
    namespace = Namespace(name="default", labels={ENFORCE_LABEL: level}, enforced_since=THEN + timedelta(days=1))
    web = app("web", "a b", kind="StatefulSet", controller=controller, fields=running)
    return outcome(ask([node("a"), node("b"), web], namespaces={"default": namespace}))


@pytest.mark.parametrize(("level", "pod_spec", "spec", "fields", "expected"), CASES.values(), ids=list(CASES))
def test_the_controllers_template_is_checked(level, pod_spec, spec, fields, expected):
    assert drained(level, pod_spec, spec, fields) == expected


INJECTED = {
    "a plain one meets baseline": ("baseline", {}, {}, YES),
    "one that sets up the network breaks baseline": ("baseline", {}, {"capabilities": {"add": ["NET_ADMIN"]}}, REFUSED),
    "a plain one breaks restricted": ("restricted", RESTRICTED, {}, REFUSED),
    "it inherits the pod's settings": ("restricted", RESTRICTED, RESTRICTED["containers"][0]["securityContext"], YES),
    "the template alone breaks the level": ("baseline", HOST_PATH, {}, REFUSED),
}


@pytest.mark.parametrize(("level", "pod_spec", "context", "expected"), INJECTED.values(), ids=list(INJECTED))
def test_an_injected_container_is_checked_as_it_runs(level, pod_spec, context, expected):
    spec = {"containers": [{"name": "app"}], "initContainers": [{"name": "mesh", "securityContext": context}]}
    packed = pack_resources(msgspec.convert(spec, PodSpec))

    assert drained(level, pod_spec, {}, {}, packed_resources=packed) == expected


def test_a_host_path_that_is_in_no_template_leaves_it_open():
    assert drained("baseline", {}, {}, {}, mounts_host_path=True) == OPEN
