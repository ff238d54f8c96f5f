"""A namespace's Pod Security level may be newer than its pods. Their replacements then meet it for the first time."""

import json
from datetime import timedelta

import msgspec
import pytest

from scheduling.kinds.controller import STATEFUL_SETS
from scheduling.kinds.namespace import ENFORCE_LABEL, Namespace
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
    "an injected container is not in the template": ("baseline", {}, {}, {"containers": ("other",)}, OPEN),
    "the template alone breaks the level": ("baseline", HOST_PATH, {}, {"containers": ("other",)}, REFUSED),
    "an older template below the partition": ("baseline", {}, {}, {"partition": 2, "update_revision": "new"}, OPEN),
}


@pytest.mark.parametrize(("level", "pod_spec", "spec", "fields", "expected"), CASES.values(), ids=list(CASES))
def test_the_controllers_template_is_checked(level, pod_spec, spec, fields, expected):
    template = {"spec": {"containers": [{"name": "app"}]} | pod_spec}
    stored = {"metadata": {"namespace": "default", "name": "web"}, "spec": {"template": template} | spec}
    decoded = STATEFUL_SETS.read(msgspec.Raw(json.dumps(stored)))[1]
    controller = {"packed_security": decoded.packed_security, "containers": decoded.containers} | fields
    namespace = Namespace(name="default", labels={ENFORCE_LABEL: level}, enforced_since=THEN + timedelta(days=1))
    objects = [node("a"), node("b"), app("web", "a b", kind="StatefulSet", controller=controller)]

    assert outcome(ask(objects, namespaces={"default": namespace})) == expected
