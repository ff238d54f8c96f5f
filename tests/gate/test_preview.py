"""A preview must equal what the gate then does. Both run for real; only the API server is a stand-in."""

import json
import random
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.services.actions import request_delete
from dashboard.services.overrides import end_override, place_override
from scheduling.gate import Gate, carry_out_due, reconcile
from scheduling.gate.preview import preview_cleanups, preview_taints
from scheduling.installed import HUB_TYPES, MEMBER_KINDS
from scheduling.integrations.hubs.clusternet_subscriptions import SUBSCRIPTIONS
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds.member import TAINT_KEY
from scheduling.kinds.persistent_volume import VOLUMES
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import PODS
from scheduling.kinds.stateful_set import STATEFULSETS
from scheduling.kube.errors import Refused
from scheduling.models import Action, Cluster, Policy
from scheduling.rules.action_kinds import ACTION_KINDS
from tests.api.rows import add_action, add_cluster
from tests.pages.seed import override
from tests.support.rig import set_policy

pytestmark = pytest.mark.django_db

MODES = ("observe", "manual", "enforce", "enforce")
HOUR = timedelta(hours=1)
PROTECT = {"schedwatch/protect": "true"}


class ApiServer:
    """Gets, lists, patches and deletes. It has no versions, so nothing conflicts."""

    def __init__(self, may_write):
        self.objects, self.may_write, self.unlistable = {}, may_write, set()

    def put(self, kind, manifest):
        metadata = manifest["metadata"]
        metadata |= {"uid": metadata["name"], "resourceVersion": "1", "creationTimestamp": "2020-01-01T00:00:00Z"}
        self.objects[kind.path(metadata.get("namespace", ""), metadata["name"])] = kind, manifest
        return manifest

    def request(self, method, path, body=None, **_):
        if (method != "GET" and not self.may_write) or path in self.unlistable:
            raise Refused(403, "403 Forbidden")
        return json.dumps(self._answer(method, path, body)).encode()

    async def read(self, path, **_):
        return self.request("GET", path)

    read_packed = read

    async def unpack(self, packed):
        return packed

    def _answer(self, method, path, body):
        if path == "/apis":
            versions = [{"groupVersion": SUBSCRIPTIONS.prefix.removeprefix("/apis/")}]
            return {"groups": [{"name": "apps.clusternet.io", "versions": versions}]}
        if path == SUBSCRIPTIONS.prefix:
            return {"resources": [{"name": "subscriptions"}]}
        if path in [kind.path() for kind in (*MEMBER_KINDS.values(), SUBSCRIPTIONS, VOLUMES)]:
            items = [each for kind, each in self.objects.values() if kind.path() == path]
            return {"metadata": {"resourceVersion": "1"}, "items": items}
        if path not in self.objects:
            raise Refused(404, "404 Not Found", body=b'{"reason": "NotFound"}')
        if method == "PATCH":
            self.objects[path][1]["spec"] |= body["spec"]
        return (self.objects.pop(path) if method == "DELETE" else self.objects[path])[1]


@pytest.fixture(autouse=True)
def _still_time(time_machine, monkeypatch):
    time_machine.move_to(timezone.now(), tick=False)
    monkeypatch.setattr(reconcile, "_CLEANUP_SECONDS", 3600)
    monkeypatch.setattr("scheduling.gate.gate._CHECKS_LAST_SECONDS", 3600)


@contextmanager
def forgotten():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def target(pick, **fields):
    """The cluster that gets the writes, its API server and a function that runs a round of its gate."""
    api = ApiServer(may_write=pick.random() < 0.85)
    rights = {kind.right.format(flavor=flavor) for kind in ACTION_KINDS.values() for flavor in HUB_TYPES}
    access = {"features": [{"key": key, "on": api.may_write, "missing": ["write"]} for key in rights]}
    cluster = add_cluster("target", owner="worker", access=access, **fields)
    gate = Gate(cluster.pk, "worker", api)
    return cluster, api, lambda: carry_out_due(gate, Cluster.objects.get(pk=cluster.pk), Policy.current(), None)


def verdict(decision):
    return decision.outcome, decision.code or ""


def first_outcome(**fields):
    return Action.objects.filter(**fields).values_list("outcome", "code").last()


def random_member(pick, hub, api, flavor, number):
    ago = timezone.now() - timedelta(seconds=number + 1)
    state, clock = pick.choice(
        [
            ("ready", {"recovering_since": ago}),
            ("ready", {"recovering_since": ago, "taint_due_since": ago}),
            ("not_ready", {"failing_since": ago}),
            *[("not_ready", {"failing_since": ago - HOUR, "taint_due_since": ago})] * 2,
            ("unknown", {}),
        ]
    )
    cluster = add_cluster(f"m{number}", state, taint_mode=pick.choice(MODES), **clock)
    effects = list(HUB_TYPES[flavor].effects)
    taints = [{"key": TAINT_KEY, "value": "", "effect": pick.choice(effects[:2])}] * (pick.random() < 0.25)
    if taints:
        add_action(cluster, kind="taint", actor=pick.choice(["schedwatch", "operator"]))
    ours = bool(taints)
    if pick.random() < 0.2:
        taints.append({"key": HUB_TYPES[flavor].health_taints[0], "value": "", "effect": effects[1]})
    if pick.random() < 0.2:
        override(cluster, pick.choice(["taint", "untaint"]))
    namespace = api.put(MEMBER_KINDS[flavor], m.member(flavor, cluster.name, taints=taints))["metadata"].get(
        "namespace", ""
    )
    bound = [f"shop/{cluster}"] * (pick.random() < 0.2)
    if bound:
        spec, status = {"schedulingBySubGroup": True}, {"bindingClusters": [f"{namespace}/{cluster}"]}
        api.put(
            SUBSCRIPTIONS, {"metadata": {"namespace": "shop", "name": cluster.name}, "spec": spec, "status": status}
        )
    return hub.members.create(
        flavor=flavor,
        namespace=namespace,
        name=cluster.name,
        cluster=cluster,
        taints=taints,
        tainted=ours,
        subgroup_subscriptions=bound,
    )


def compare_taints(pick):
    set_policy(paused=pick.random() < 0.15, max_tainted_percent=pick.choice([0, 34, 60, 100]))
    unread = {"subscriptions": "403"} if pick.random() < 0.3 else {}
    hub, api, run = target(pick, unread=unread, members_read_at=timezone.now() if pick.random() < 0.9 else None)
    api.unlistable = {SUBSCRIPTIONS.path()} if unread else set()
    flavor = pick.choice(list(HUB_TYPES))
    members = [random_member(pick, hub, api, flavor, number) for number in range(pick.randint(1, 5))]
    chosen, hold = pick.choice(members).cluster, pick.choice(["taint", "untaint", None])
    previews = preview_taints([hub.pk], Policy.current(), {chosen.pk: hold})

    if hold:
        place_override(actor="operator", cluster=chosen, kind=hold, reason="r", expires_at=timezone.now() + HOUR)
    elif held := chosen.overrides.first():
        end_override(held, actor="operator")
    run()
    due = {each.member.name for each in previews.values() if each.at is None}
    assert set(Action.objects.filter(target=hub).values_list("name", flat=True)) == due
    for each in sorted(previews.values(), key=lambda each: (each.at is not None, each.effect is None, each.at)):
        if each.at:
            Cluster.objects.filter(name=each.member.name).update(taint_due_since=each.at if each.effect else None)
            run()
        assert first_outcome(target=hub, name=each.member.name) == verdict(each.decision), each
        yield verdict(each.decision)


def random_finding(pick, cluster, api, name):
    metadata = {"finalizers": ["example.com/hold"]} if pick.random() < 0.15 else {}
    annotated = pick.random() < 0.1
    metadata |= {"annotations": PROTECT} if annotated else {}
    if pick.random() < 0.2:
        subject, manifest = "reservation", api.put(RESERVATIONS, m.reservation(name, node="n1", phase="Failed"))
    else:
        owner = api.put(STATEFULSETS, m.statefulset(name, updateStrategy={"type": "OnDelete"}))
        owner["status"] = {"updateRevision": "new" if pick.random() < 0.2 else "old"}
        owner["metadata"]["annotations"] = PROTECT if pick.random() < 0.1 else {}
        labels = {"controller-revision-hash": "old"} | ({"velero.io/restore-name": "r"} if pick.random() < 0.1 else {})
        subject = "pod"
        manifest = api.put(PODS, m.pod(f"{name}-0", owner=owner, claims=[f"data-{name}-0"], labels=labels))
        if pick.random() < 0.05:
            api.put(CLAIMS, m.claim(f"data-{name}-0"))
    manifest["metadata"] |= metadata
    who = {field: manifest["metadata"].get(field, "") for field in ("namespace", "name", "uid")}
    if pick.random() < 0.15:
        override(cluster, "protect", name=name)
    for _ in range(pick.choice([0, 0, 0, 0, 1, 3])):
        add_action(cluster, name=who["name"], sent_at=timezone.now() - timedelta(minutes=pick.choice([5, 5, 5, 90])))
    return cluster.findings.create(subject=subject, deletable=True, protected=annotated, detail="Stuck.", **who)


def compare_deletes(pick):
    set_policy(paused=pick.random() < 0.15, max_deletes_per_hour=pick.choice([0, 2, 4, 20, 20]))
    cluster, api, run = target(pick, cleanup_mode=pick.choice(MODES))
    for number in range(pick.randint(1, 4)):
        random_finding(pick, cluster, api, f"db{number}")
    run()
    new = {"pk__gt": max(Action.objects.values_list("pk", flat=True), default=0)}
    if pick.random() < 0.3:
        if pick.random() < 0.2:
            Cluster.objects.update(checks=[{"name": "API server", "code": "readyz_fails", "detail": "It fails."}])
        finding = pick.choice(list(cluster.findings.all()))
        expected = verdict(preview_cleanups([finding], Policy.current())[finding.pk].on_request)
        who = {"namespace": finding.namespace, "name": finding.name, "kind": f"delete_{finding.subject}"}
        request_delete(actor="operator", cluster=cluster, reason="r", **who)
        run()
        assert first_outcome(**new) == expected
        yield expected
        return
    findings = list(cluster.findings.all())
    previews = preview_cleanups(findings, Policy.current())
    set_policy(cleanup_after_seconds=0)
    run()
    for finding in findings:
        expected = (automatic := previews[finding.pk].automatic) and verdict(automatic)
        assert first_outcome(**new, name=finding.name) == expected, finding
        yield expected


EITHER = {("done", ""), ("would", "mode"), ("skipped", "paused"), ("failed", "forbidden")}
SKIPS = {
    compare_taints: "taint_cap last_member closed_by_hub subgroup_subscription subscriptions_unreadable",
    compare_deletes: "delete_cap protected annotated restoring new_revision came_back claim_exists cannot_see",
}


@pytest.mark.parametrize("compare", SKIPS)
@pytest.mark.slow
def test_the_preview_equals_the_gates_outcome(compare):
    seen = Counter()
    for seed in range(150):
        with forgotten():
            seen.update(compare(random.Random(seed)))
    assert EITHER | {("skipped", code) for code in SKIPS[compare].split()} <= seen.keys()


def test_an_unknown_kind_is_authorised_by_nothing():
    cluster, api, run = target(random.Random(1), taint_mode="enforce", cleanup_mode="enforce")
    api.put(PODS, m.pod("db-9"))
    add_action(cluster, "pending", kind="drain", actor="operator")
    run()
    assert (first_outcome(), len(api.objects)) == (("skipped", "unknown_kind"), 1)
