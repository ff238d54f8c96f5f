import json

import msgspec
import pytest

from scheduling.kinds.common.podspec import LabelSelector
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.controller import JOBS
from scheduling.kinds.namespace import ENFORCE_LABEL, NAMESPACES
from scheduling.kinds.pod import PODS
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS, DisruptionBudget
from scheduling.kube.store import Store
from scheduling.rules.findings.base import FindingInputs
from scheduling.rules.findings.budget_blocks_drain import RULE
from tests.drain.builders import budget, usage
from tests.fit.builders import THEN


def decoded(kind, metadata=None, **fields):
    metadata = {"namespace": "default", "name": "x"} | (metadata or {})
    return kind.read(msgspec.Raw(json.dumps({"metadata": metadata, **fields})))[1]


EVERYTHING = DisruptionBudget(
    namespace="default", name="all", selector=LabelSelector(), min_available=1, expected_pods=9
)
FAILED = {"conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}]}
FINDINGS = {
    "maxUnavailable 0": (
        [budget(max_unavailable=0, expected_pods=3)],
        "With maxUnavailable 0 it needs 3 Ready of the 3",
    ),
    "minAvailable as many as it has": ([budget(min_available=1, expected_pods=1)], "never allows"),
    "a share that rounds up to all": ([budget(min_available="67%", expected_pods=3)], "never allows"),
    "one that does not": ([budget(min_available="66%", expected_pods=3)], None),
    "used up for now": ([budget(max_unavailable=1, expected_pods=3, current_healthy=1)], None),
    "no pods": ([budget(max_unavailable=0)], None),
    "only pods without a controller": ([budget(max_unavailable=1, current_healthy=2)], "It expects no pods"),
    "a status from before an edit": ([budget(min_available=5, expected_pods=3, status_is_current=False)], None),
    "no count": ([decoded(DISRUPTION_BUDGETS, {"name": "web"}, status=FAILED)], "cannot find how many"),
    "within another": ([budget(max_unavailable=1, expected_pods=3), EVERYTHING], "also under all"),
}


@pytest.mark.parametrize(("budgets", "detail"), FINDINGS.values(), ids=list(FINDINGS))
def test_a_budget_that_can_never_allow_an_eviction_is_a_finding(budgets, detail):
    found = list(RULE.find(FindingInputs(usage(*budgets)), THEN))
    assert [(each.name, detail in each.detail) for each in found] == ([("web", True)] if detail else [])


def running(ready):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return decoded(PODS, spec={"nodeName": "a"}, status=status)


def test_a_probe_changes_readiness_and_nothing_else():
    store, key = Store(), "default/x"

    def snapshot():
        return Snapshot({}, store.contents().objects, not_ready=store.not_ready)

    store.replace({key: running(True)})
    first = snapshot()
    for ready in (False, True, False):
        store.apply(key, running(ready))
        assert (snapshot().is_ready(first.pods[key]), snapshot().is_same(first)) == (ready, True)
    for ready in (False, True):  # A list finds the pod as it is cached, or as it is not.
        store.replace({key: store.shared(key, running(ready))})
        assert (snapshot().is_ready(first.pods[key]), snapshot().is_same(first)) == (ready, True)
    store.apply(key, running(False))
    store.apply(key, None)
    assert not store.not_ready


def on_eviction(action):
    return {"podFailurePolicy": {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}}


@pytest.mark.parametrize(
    ("spec", "retries"),
    [({}, 5), ({"backoffLimit": 1}, 0), (on_eviction("Ignore"), None), (on_eviction("FailJob"), 0)],
)
def test_how_many_evictions_a_job_can_take(spec, retries):
    assert decoded(JOBS, spec=spec, status={"failed": 1}).retries == retries


def test_only_the_manager_of_its_label_dates_pod_security():
    def wrote(label, year):
        return {"time": f"{year}-01-01T00:00:00Z", "fieldsV1": {"f:metadata": {"f:labels": {f"f:{label}": {}}}}}

    namespace = decoded(NAMESPACES, {"managedFields": [wrote(ENFORCE_LABEL, 2030), wrote("team", 2031)]})
    assert namespace.enforced_since == THEN
