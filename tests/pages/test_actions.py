"""Each manual action in Chromium, from the click to its effect on a real API server."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from dashboard.demo import manifests as m
from scheduling.kinds.member import TAINT_KEY
from tests.support.product import LONG_LEASE
from tests.support.rig import make_orphan
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def console(product, page, cluster):
    """Starts the product and signs in. No poll is due for an hour, so only a click can cause a write."""

    def start(*others, role="operator", **modes):
        cluster.api.create(m.node("node-1"))
        running = product(cluster, *others, policy={"poll_seconds": 1})
        running.await_cluster("cluster", state="ready", hub="hub" if others else None)
        running.set_modes("cluster", **modes or {"taint_mode": "manual", "cleanup_mode": "manual"})
        running.await_polls("cluster")
        running.set_policy(poll_seconds=3600)
        page.goto(running.signin_link(role))
        page.goto(running.url)
        return running

    return start


def confirm(page, button, reason="Checking the runbook"):
    """Returns the outcome, once it is settled."""
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Reason").fill(reason)
    dialog.get_by_role("button", name=button).dblclick()
    outcome = page.locator("#outcome:not([hx-get])")
    expect(outcome).to_be_visible()
    said = " ".join(outcome.inner_text().split())
    page.keyboard.press("Escape")
    return said


def click(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_holding_the_taint_on_then_off_then_ending_the_hold(console, page, cluster, hub):
    theirs = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}
    member = hub.api.create(m.member("karmada", "cluster", taints=[theirs]))
    running = console(hub)

    def keys():
        return [taint["key"] for taint in hub.api.get(member)["spec"]["taints"]]

    row = page.get_by_role("row").filter(has=page.get_by_role("link", name="cluster", exact=True))
    row.get_by_role("link", name="Hold taint on").click()
    expect(page.get_by_role("dialog")).to_contain_text("Workloads that are already placed on the member stay")
    assert f"Done Put {TAINT_KEY}:NoSchedule on" in confirm(page, "Hold the taint on")
    assert keys() == ["dedicated", TAINT_KEY]
    expect(row).to_contain_text("Our taint: NoSchedule")
    assert [(each["actor"], each["outcome"]) for each in running.list("actions")] == [("operator", "done")]

    click(page, "cluster")
    click(page, "Hold taint off")
    assert "Work is still kept away by dedicated=gpu:NoSchedule" in confirm(page, "Hold the taint off")
    assert keys() == ["dedicated"]

    click(page, "Hold taint on")
    confirm(page, "Hold the taint on")
    assert keys() == ["dedicated", TAINT_KEY]
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Overrides").click()
    click(page, "End")
    assert f"Done Take {TAINT_KEY} off" in confirm(page, "End the override")
    assert keys() == ["dedicated"]
    expect(page.get_by_text("No override is in force")).to_be_visible()


def test_a_pause_holds_a_taint_back_until_writes_resume(console, page, hub):
    member = hub.api.create(m.member("karmada", "cluster"))
    console(hub)
    click(page, "cluster")
    click(page, "Pause writes")
    confirm(page, "Pause writes", "Hub upgrade")
    expect(page.locator("#paused")).to_contain_text("Paused by operator: Hub upgrade")

    click(page, "Hold taint on")
    assert "paused" in confirm(page, "Hold the taint on")
    assert not hub.api.get(member)["spec"].get("taints")

    click(page, "Resume writes")
    confirm(page, "Resume writes")
    expect(page.locator("#paused")).to_be_hidden()
    eventually(lambda: hub.api.get(member)["spec"].get("taints"))


def test_deleting_an_orphan_releasing_a_reservation_and_the_kept_manifest(console, page, cluster):
    pod = make_orphan(cluster)
    past = m.timestamp(datetime.now(UTC) - timedelta(hours=3))
    reservation = cluster.api.create(m.reservation("overdue", node="node-1", expires=past))
    running = console()
    page.goto(f"{running.url}/reservations/")
    click(page, "Release")
    assert confirm(page, "Release the reservation").startswith("Done")
    assert cluster.api.find(reservation) is None

    page.goto(f"{running.url}/findings/")
    click(page, "Delete now")
    assert confirm(page, "Delete the pod").startswith("Done")
    assert cluster.api.find(pod) is None
    assert len(running.list("actions")) == 2

    page.goto(f"{running.url}/history/?kind=delete_pod")
    click(page, "Delete pod default/db-0.")
    expect(page.locator("pre")).to_contain_text("claimName: data-db-0")


def test_a_delete_spares_the_successor_of_the_pod_that_was_seen(console, page, cluster):
    seen = make_orphan(cluster)
    running = console()
    page.goto(f"{running.url}/findings/")
    click(page, "Delete now")
    expect(page.get_by_role("dialog")).to_contain_text(seen["metadata"]["uid"])
    cluster.api.delete(seen)
    successor = make_orphan(cluster)
    assert confirm(page, "Delete the pod").startswith("Skipped")
    assert cluster.api.get(successor)["metadata"]["uid"] == successor["metadata"]["uid"]


def test_observe_mode_says_so_and_a_protection_outlasts_enforce(console, page, cluster):
    protected, other = make_orphan(cluster, "kept"), make_orphan(cluster, "other")
    running = console(role="admin", cleanup_mode="observe")
    page.goto(f"{running.url}/findings/?name=kept-0")
    click(page, "Delete now")
    assert "observe" in confirm(page, "Delete the pod")
    click(page, "Protect")
    expect(page.get_by_label("Name", exact=True)).to_have_value("kept-0")
    confirm(page, "Protect from cleanup")
    expect(page.get_by_text("admin protected it")).to_be_visible()

    click(page, "Settings")
    page.get_by_label("Clean up after").fill("0")
    page.get_by_label("Poll every").fill("1")
    page.get_by_role("button", name="Save policy").click()
    click(page, "Modes")
    click(page, "Change")
    page.get_by_role("group", name="Cleanup mode").get_by_label("enforce").check()
    confirm(page, "Save modes")
    eventually(lambda: cluster.api.find(other) is None)
    running.await_polls("cluster")
    assert cluster.api.find(protected)


def test_recalculating_silencing_and_a_hold_without_a_hub(console, page, cluster):
    running = console()
    click(page, "cluster")
    cluster.api.create(m.node("node-2"))

    def lists():
        return sum(each.verb == "list" and each.path == "/api/v1/nodes" for each in cluster.requests())

    before = lists()
    click(page, "Recalculate")
    assert "2 nodes" in confirm(page, "Recalculate now")
    eventually(lambda: lists() > before)
    expect(page.locator("#heat .heat a")).to_have_count(2)

    click(page, "Silence")
    confirm(page, "Silence alerts")
    assert [each["kind"] for each in running.list("overrides")] == ["silence"]

    click(page, "Hold taint on")
    expect(page.get_by_role("dialog")).to_contain_text("It belongs to no hub")
    assert "does not accept work" in confirm(page, "Hold the taint on")
    assert running.cluster("cluster")["accepting_work"] is False


def test_why_a_pod_is_pending_and_where_it_would_fit(product, page, cluster, other_cluster):
    cluster.api.create(m.node("small", cpu="2"))
    other_cluster.api.create(m.node("large", cpu="16"))
    cluster.start_scheduler()
    hungry = cluster.api.create(m.pod("hungry", requests={"cpu": "2300m"}))
    eventually(lambda: "Insufficient cpu" in str(cluster.api.get(hungry)["status"]))
    running = product(cluster, other_cluster, policy=LONG_LEASE)
    running.await_cluster("other", state="ready")
    eventually(lambda: running.list("pending", cause="resources"))
    page.goto(running.signin_link("viewer"))
    page.goto(f"{running.url}/pending/")
    page.get_by_role("link", name="hungry").click()
    expect(page.locator("#funnel")).to_contain_text("lacks 300m cpu")
    expect(page.locator("#group pre")).to_contain_text("Insufficient cpu")
    expect(page.locator("#elsewhere")).to_contain_text("1 of 1 cluster would take it")

    click(page, "Fit")
    page.get_by_label("CPU").fill("5")
    page.get_by_label("Memory").fill("1.5 Gi")
    page.get_by_label("Replicas").fill("4")
    page.get_by_role("button", name="Find room", exact=True).click()
    expect(page.locator("#answers [data-label=Pods]")).to_have_text(["3 of 4", "0 of 4"])

    manifest = "\ufeff# saved by an editor\nkind: Pod\napiVersion: v1\nmetadata: {name: a}\nspec:\n  containers:\n"
    page.get_by_label("Paste it").fill(manifest + "  - {name: a, image: a, resources: {limits: {cpu: 3}}}\n")
    page.get_by_role("button", name="Find room for the manifest").click()
    expect(page.locator("#answers [data-label=Pods]")).to_have_text(["1 of 1", "0 of 1"])
