"""Admission as fit answers it."""

import pytest

from dashboard.demo import manifests as make
from scheduling.simulator.queries.fit import fit
from tests.admission.builders import limit_range, namespace, quota, sized, usage_of
from tests.admission.random_pods import ENFORCE
from tests.admission.test_webhooks import URL, failure, hook, running
from tests.fit.builders import cpu, deployment, request

LIMITED = deployment(replicas=4, containers=[sized(requests={"cpu": "1"}, limits={"cpu": "2"})])
CASES = {
    "a quota of requests": ([quota({"requests.cpu": "3"}, {})], deployment(replicas=5, **cpu("1")), 3, "quota"),
    "a quota of limits": ([quota({"limits.cpu": "4"}, {})], LIMITED, 2, "quota"),
    "a default request": ([limit_range(defaultRequest={"cpu": "40"})], deployment(replicas=5), 2, "resources"),
    "a maximum": ([limit_range(max={"cpu": "1"})], LIMITED, 0, "limit_range"),
    "Pod Security": ([namespace({ENFORCE: "restricted"})], deployment(), 0, "pod_security"),
    "a missing class": ([], deployment(priorityClassName="high"), 0, "refused"),
    "a dead webhook": ([namespace(), hook(**URL), *failure()], deployment(), 0, "webhook"),
    "a sidecar": ([hook(**URL), *running("a", "proxy")], deployment(replicas=95, **cpu("1")), 90, "resources"),
}


@pytest.mark.parametrize(("objects", "manifest", "replicas", "cause"), CASES.values(), ids=list(CASES))
def test_it_turns_a_yes(objects, manifest, replicas, cause):
    answer = fit(usage_of(*objects), request(manifest))

    assert (answer.fits, answer.replicas, answer.workloads[0].stopped_by.cause) == (False, replicas, cause)


@pytest.mark.parametrize(("hard", "fits"), [("20Gi", True), ("19Gi", None)])
def test_a_claim_that_no_workload_uses_may_take_the_quota_first(hard, fits):
    volume = make.volume("v") | {"status": {"phase": "Available"}}
    manifests = make.claim("spare"), make.claim("used"), deployment(claims=["used"])

    answer = fit(usage_of(quota({"requests.storage": hard}, {}), volume), request(*manifests))

    assert answer.fits is fits
