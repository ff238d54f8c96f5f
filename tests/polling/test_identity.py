"""A cluster is its uid: what people decided about it follows it, whatever its context is called."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.demo import manifests as m
from dashboard.demo.plane import Context
from dashboard.services.members import change_member
from dashboard.services.overrides import place_override
from scheduling.alerts import evaluate_alerts
from scheduling.models import Action, Alert, Cluster, Member, NotOwner, Override, StateChange
from scheduling.ownership.leases import preferred_owner
from scheduling.polling.identity import confirm_identity
from tests.support.rig import changes_sent, make_orphan, set_modes, set_policy, status
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.both_databases]

HOUR = timedelta(hours=1)
KINDS = {"taint", "protect", "silence"}


def uid_of(plane):
    return plane.api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]


def place(name, *kinds):
    for kind in kinds or KINDS:
        place_override(actor="operator", cluster=status(name), kind=kind, reason="x", expires_at=timezone.now() + HOUR)


def in_force(name):
    return set(status(name).overrides.in_force().values_list("kind", flat=True))


def names():
    return set(Cluster.objects.values_list("name", flat=True))


def linked():
    return {each.name: each.cluster_id for each in Member.objects.filter(hub__has_context=True)}


def modes(name):
    return Cluster.objects.values_list("taint_mode", "cleanup_mode").get(name=name)


class Site:
    """Workers whose kubeconfig changes. A cluster that is held must never be seen to accept work."""

    def __init__(self, rig, lab):
        self.rig, self.lab, self.workers = rig, lab, []

    def start(self, workers=("worker",), **planes):
        self.workers = [self.rig(*self._contexts(planes), name=name) for name in workers]
        self._settle(planes)

    def use(self, **planes):
        for worker in self.workers:
            self.lab.kubeconfig(worker.kubeconfig, self._contexts(planes))
        self._settle(planes)

    def poll_until(self, check):
        held = list(Override.objects.in_force().filter(kind="taint").values_list("cluster__uid", flat=True))
        open_to_work = []

        def checked():
            for worker in self.workers:
                worker.leases.heartbeat()
                for watch in list(worker.leases.sessions.values()):
                    worker.poll_one(watch)
                    rows = Cluster.objects.with_status().filter(uid__in=held, accepting_work=True)
                    open_to_work.extend(rows.exclude(uid=""))
            return check()

        eventually(checked)
        assert open_to_work == []

    def _contexts(self, planes):
        return [Context(plane, name=name) for name, plane in planes.items()]

    def _settle(self, planes):
        wanted = {name: uid_of(plane) for name, plane in planes.items()}
        rows = Cluster.objects.filter(has_context=True)
        self.poll_until(lambda: dict(rows.values_list("name", "uid")) == wanted)
        since = timezone.now()
        self.poll_until(lambda: rows.filter(observed_at__gte=since).count() == len(wanted))


@pytest.fixture
def site(rig, lab):
    return Site(rig, lab)


@pytest.fixture
def old(cluster):
    cluster.api.create(m.node("old"))
    return cluster


@pytest.fixture
def new(other_cluster):
    other_cluster.api.create(m.node("new"))
    return other_cluster


@pytest.fixture
def run_alerts(time_machine):
    def run(minutes):
        for _ in range(minutes * 3):
            Cluster.objects.exclude(judged_at=None).update(judged_at=timezone.now())
            evaluate_alerts()
            time_machine.shift(20)
        return list(Alert.objects.order_by("pk").values_list("kind", "cluster"))

    time_machine.move_to(timezone.now())
    return run


@pytest.mark.parametrize("workers", [("worker",), ("a", "b")])
@pytest.mark.parametrize("order", ["at once", "old name first", "new name first"])
def test_overrides_stay_with_a_cluster_whose_name_goes_to_another(site, old, new, order, workers):
    assert preferred_owner("prod", ("a", "b")) != preferred_owner("former", ("a", "b"))
    site.start(workers, prod=old)
    first = status("prod").pk
    place("prod")
    set_modes("prod", taint_mode="enforce", cleanup_mode="enforce")
    make_orphan(old), make_orphan(new)
    if order == "old name first":
        site.use(prod=new)
    elif order == "new name first":
        site.use(prod=old, former=old)
    site.use(prod=new, former=old)

    assert names() == {"prod", "former"}
    assert (status("former").pk, in_force("former"), status("former").accepting_work) == (first, KINDS, False)
    assert (in_force("prod"), status("prod").accepting_work) == (set(), True)
    assert modes("prod") == modes("former") == ("observe", "observe")
    assert "Protect from cleanup" in status("former").events.filter(kind="context").first().reason
    assert changes_sent(new) == []

    set_modes("former", cleanup_mode="enforce")
    site.poll_until(lambda: Action.objects.filter(cluster=first, outcome="skipped", reason__contains="protected"))
    assert changes_sent(old) == []


def test_a_cluster_that_loses_its_name_is_kept_under_another_and_can_have_it_back(site, old, new):
    site.start(prod=old)
    first = status("prod").pk
    place("prod")
    site.use(prod=new)
    kept = Cluster.objects.get(pk=first)
    assert (kept.name, kept.has_context) == (f"prod (until {kept.removed_at:%Y-%m-%d})", False)
    assert (in_force(kept.name), in_force("prod")) == (KINDS, set())
    assert kept.name in status("prod").notice

    site.use(prod=old)
    assert (status("prod").pk, in_force("prod"), Cluster.objects.count()) == (first, KINDS, 2)


@pytest.mark.parametrize("workers", [("worker",), ("a", "b")])
def test_two_names_are_swapped(site, old, new, workers):
    site.start(workers, prod=old, former=new)
    ids = status("prod").pk, status("former").pk
    place("prod")
    set_modes("prod", "former", taint_mode="enforce", cleanup_mode="enforce")
    make_orphan(old)
    site.use(prod=new, former=old)
    assert (names(), (status("former").pk, status("prod").pk)) == ({"prod", "former"}, ids)
    assert (in_force("former"), in_force("prod")) == (KINDS, set())
    assert modes("prod") == modes("former") == ("observe", "observe")
    assert changes_sent(old) == []


def test_a_renamed_cluster_keeps_its_id_its_due_taint_and_its_open_alert(site, old, run_alerts):
    old.api.set_status(m.node("old"), m.node_status("Unknown"))
    site.start(prod=old)
    first = status("prod").pk
    place("prod", "protect")
    assert run_alerts(4) == [("not_ready", first)]
    set_policy(taint_after_seconds=180)
    site.use(renamed=old)
    renamed = status("renamed")
    assert (names(), renamed.pk, renamed.accepting_work) == ({"renamed"}, first, False)
    assert in_force("renamed") == {"protect"}
    assert renamed.events.filter(summary="Renamed from prod to renamed.").exists()
    assert run_alerts(6) == [("not_ready", first)]


def test_a_new_name_for_a_held_cluster_accepts_no_work_before_its_uid_is_known(rig, lab, old, make_proxy):
    proxy = make_proxy(old)
    worker = rig(Context(old, name="prod", server=proxy.url))
    worker.poll()
    place("prod", "taint")
    set_policy(taint_after_seconds=180)
    proxy.answer("GET", "/readyz", status=500, body="[-]etcd failed: reason withheld\nreadyz check failed")
    lab.kubeconfig(worker.kubeconfig, [Context(old, name="renamed", server=proxy.url)])
    worker.load()
    renamed = worker.await_state("renamed", "not_ready")
    assert (renamed.uid, renamed.accepting_work) == ("", False)


def test_a_new_server_that_hides_its_uid_gets_what_holds_it_back(rig, lab, old, make_proxy):
    worker = rig(Context(old, name="prod"))
    worker.poll()
    first = status("prod").pk
    place("prod")
    set_modes("prod", cleanup_mode="enforce")
    proxy = make_proxy(old)
    proxy.answer("GET", "/namespaces/kube-system$", status=403)
    lab.kubeconfig(worker.kubeconfig, [Context(old, name="prod", server=proxy.url)])
    worker.poll_until(lambda: status("prod").server == proxy.url)
    assert (in_force("prod"), modes("prod")) == ({"taint", "protect"}, ("observe", "observe"))
    assert in_force(Cluster.objects.get(pk=first).name) == KINDS


@pytest.mark.parametrize("fate", ["removed", "re-pointed"])
def test_an_override_on_a_second_context_outlives_it(site, old, new, fate):
    site.start(prod=old, again=old)
    set_modes("prod", cleanup_mode="enforce")
    place("again", "protect", "silence")
    after = {"prod": old} if fate == "removed" else {"prod": old, "again": new}
    site.use(**after)
    assert (names(), in_force("prod")) == (set(after), {"protect", "silence"})
    assert modes("prod") == ("observe", "enforce")
    assert status("prod").events.filter(kind="override").count() == 2


def test_a_cluster_goes_on_under_its_second_context_with_that_ones_modes(site, old):
    site.start(prod=old, again=old)
    first = status("prod").pk
    set_modes("prod", taint_mode="enforce")
    set_modes("again", cleanup_mode="manual")
    place("prod")
    site.use(again=old)
    assert (names(), status("again").pk, in_force("again")) == ({"again"}, first, KINDS)
    assert modes("again") == ("observe", "manual")
    assert not status("again").events.filter(category="state", kind="unknown").exists()


def test_a_taint_that_only_the_second_context_saw_fall_due_stays_due(site, old):
    site.start(prod=old, again=old)
    set_policy(untaint_after_seconds=120)
    Cluster.objects.filter(name="again").update(taint_due_since=timezone.now())
    Cluster.objects.update(recovering_since=None)
    site.use(again=old)
    assert status("again").accepting_work is False


def test_contexts_that_leave_together_come_back_as_they_were(site, old, new):
    site.start(prod=old, again=old, other=new)
    set_modes("prod", cleanup_mode="enforce")
    before = list(Cluster.objects.values_list("pk", "name", "duplicate_of", "cleanup_mode"))
    site.use(other=new)
    site.use(prod=old, again=old, other=new)
    assert list(Cluster.objects.values_list("pk", "name", "duplicate_of", "cleanup_mode")) == before


def test_a_poll_through_the_old_context_cannot_speak_for_the_row_that_was_renamed(site, old, new):
    site.start(prod=old, again=old)
    (worker,), first = site.workers, status("prod").pk
    under_way = worker.watch("prod")
    assert under_way.begin_poll()
    site.lab.kubeconfig(worker.kubeconfig, [Context(old, name="again")])
    worker.poll(times=3)
    with pytest.raises(NotOwner):
        confirm_identity(first, "worker", uid_of(new), new.url)
    assert not under_way.end_poll()
    site.use(again=old)
    assert status("again").pk == first


def test_a_dead_name_from_an_earlier_release_is_merged_at_the_start(site, old):
    long_ago = timezone.now() - 24 * HOUR
    same = {"uid": uid_of(old), "server": old.url}
    dead = Cluster.objects.create(name="prod", has_context=False, removed_at=long_ago, taint_mode="enforce", **same)
    live = Cluster.objects.create(name="renamed", cleanup_mode="manual", **same)
    Override.objects.create(cluster=dead, kind="protect", expires_at=timezone.now() + HOUR)
    StateChange.record(dead, "degraded", "", long_ago)
    site.start(renamed=old)
    assert (names(), status("renamed").pk, in_force("renamed")) == ({"renamed"}, live.pk, {"protect"})
    assert modes("renamed") == ("observe", "manual")
    assert list(live.events.filter(category="state").values_list("kind", flat=True)) == ["ready", "degraded"]


@pytest.mark.parametrize("by", ["name", "admin"])
def test_a_hub_link_follows_the_cluster(site, old, new, hub, by):
    member = "prod" if by == "name" else "east"
    hub.api.create(m.member("clusternet", member))
    site.start(prod=old, hub=hub)
    first = status("prod").pk
    if by == "admin":
        change_member(Member.objects.get(), {"chosen_cluster": status("prod")}, actor="admin")
    site.use(prod=new, hub=hub)
    assert linked() == {member: first}
    site.use(prod=new, former=old, hub=hub)
    assert (linked(), status("former").hub_name, status("prod").hub_name) == ({member: first}, "hub", None)


@pytest.mark.parametrize("entry", ["address", "uid"])
def test_a_cluster_is_rebuilt_under_the_same_name_and_address(rig, old, hub, make_proxy, entry):
    proxy = make_proxy(old)
    hub.api.create(m.member("karmada", "prod", server=proxy.url, **({"id": uid_of(old)} if entry == "uid" else {})))
    worker = rig(Context(old, name="prod", server=proxy.url), hub)
    worker.poll(times=2)
    first = status("prod").pk
    place("prod", "protect")
    set_modes("prod", taint_mode="enforce")
    proxy.answer("GET", "/namespaces/kube-system$", status=200, body={"metadata": {"uid": "rebuilt"}})
    worker.poll_until(lambda: status("prod").uid == "rebuilt")
    worker.poll(times=2)
    assert (in_force("prod"), modes("prod")) == (set(), ("observe", "observe"))
    if entry == "uid":
        assert linked() == {"prod": first}
        hub.api.patch(m.member("karmada", "prod"), {"spec": {"id": "rebuilt"}})
    worker.poll_until(lambda: linked() == {"prod": status("prod").pk})
    assert Cluster.objects.get(pk=first).removed_at


@pytest.mark.parametrize("replaced", [False, True])
def test_a_hub_keeps_its_members_under_a_new_name(site, old, new, hub, replaced):
    for name in ("east", "b"):
        hub.api.create(m.member("karmada", name))
    site.start(prod=old, hub=hub)
    change_member(Member.objects.get(name="east"), {"chosen_cluster": status("prod")}, actor="admin")
    site.poll_until(lambda: linked()["east"] == status("prod").pk)
    set_modes("prod", "b", taint_mode="enforce")
    first, links = status("hub").pk, linked()
    site.use(prod=old, former=hub, **({"hub": new} if replaced else {}))
    assert (status("former").pk, linked(), status("b").state) == (first, links, "ready")
    assert Member.objects.get(name="east").chosen_cluster == status("prod")
    assert {modes(name)[0] for name in ("prod", "b")} == {"observe" if replaced else "enforce"}


def join_with_uid(hub, flavor, name, uid, **fields):
    member = m.member(flavor, name, **fields, **({"id": uid} if flavor == "karmada" else {}))
    if flavor == "ocm":
        member["status"]["clusterClaims"] = [{"name": "id.k8s.io", "value": uid}]
    hub.api.create(member)


@pytest.mark.parametrize("flavor", ["karmada", "ocm"])
def test_a_member_is_linked_by_its_uid_and_so_gets_the_taint(site, old, hub, flavor):
    join_with_uid(hub, flavor, "member1", uid_of(old), server="https://member1.example")
    hub.api.create(m.member(flavor, "b"))
    site.start(hub=hub, prod=old)
    site.poll_until(lambda: names() == {"hub", "prod", "b"} and Member.objects.filter(linked_by="uid").exists())
    set_modes("prod", taint_mode="enforce")
    old.api.set_status(m.node("old"), m.node_status(False))
    site.poll_until(lambda: status("prod").tainted)
    assert [path.rpartition("/")[2] for _, path, _ in changes_sent(hub)] == ["member1"]


def test_a_held_member_is_not_taken_for_a_new_context_of_its_name(site, old, new, hub):
    join_with_uid(hub, "karmada", "prod", uid_of(old))
    site.start(hub=hub)
    first = status("prod").pk
    place("prod", "taint")
    site.use(hub=hub, prod=new)
    assert (linked(), in_force("prod"), status("prod").accepting_work) == ({"prod": first}, set(), True)
    site.use(hub=hub, prod=new, real=old)
    assert (names(), status("real").pk, in_force("real")) == ({"hub", "prod", "real"}, first, {"taint"})


def test_a_member_without_a_context_merges_into_the_cluster_that_it_is_linked_to(site, old, hub, run_alerts):
    hub.api.create(m.member("karmada", "east", ready=False))
    old.api.set_status(m.node("old"), m.node_status("Unknown"))
    site.start(hub=hub)
    set_modes("east", taint_mode="manual")
    place("east", "protect")
    assert run_alerts(4) == [("not_ready", status("east").pk)]
    site.use(hub=hub, prod=old)
    change_member(Member.objects.get(), {"chosen_cluster": status("prod")}, actor="admin")
    site.poll_until(lambda: linked() == {"east": status("prod").pk})
    assert (names(), in_force("prod"), modes("prod")) == ({"hub", "prod"}, {"protect"}, ("observe", "observe"))
    assert run_alerts(6) == [("not_ready", status("prod").pk)]

    old.api.set_status(m.node("old"), m.node_status(True))
    site.poll_until(lambda: status("prod").state == "degraded")
    assert run_alerts(6)[1:] == [("recovered", status("prod").pk)]
