"""From real clusters to a real webhook."""

import pytest
from playwright.sync_api import expect

from dashboard.demo import manifests as m
from scheduling.alerts import evaluate_alerts
from scheduling.models import Alert, Cluster
from tests.alerts.receivers import SECRET
from tests.support.rig import history, make_orphan, set_modes, set_policy
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def test_the_last_member_rule_alerts_once(rig, hub):
    hub.api.create(m.member("karmada", "only", ready=False))
    worker = rig(hub)
    worker.poll_until(lambda: Cluster.objects.filter(name="only").exists())
    set_modes("only", taint_mode="enforce")
    held = worker.await_action(capped=True)
    for _ in range(2):
        evaluate_alerts()
        worker.keep_trying()
    assert list(Alert.objects.values_list("kind", "path")) == [("capped", f"/history/{held.pk}/")]
    assert "last untainted member" in Alert.objects.get().reason


def test_a_cap_alerts_a_delete_is_a_notice_and_the_button_tests_each_channel(product, cluster, listen, page):
    pager, chat, broken = listen(), listen(), listen()
    broken.status = 500
    for ordinal in range(2):
        make_orphan(cluster, f"db{ordinal}")
    running = product(
        cluster, ALERT_URLS=f"{pager.patient_url} {broken.patient_url} {SECRET}", NOTICE_URLS=chat.patient_url
    )
    running.set_policy(max_deletes_per_hour=1)
    running.set_modes("cluster", cleanup_mode="enforce")

    (paged,), (noted,) = eventually(lambda: pager.taken), eventually(lambda: chat.taken)
    assert (paged["title"], noted["title"]) == ("A cap holds an action back: cluster", "Action done: cluster")
    (alert,) = running.list("alerts", kind="capped")
    assert alert["link"].startswith(f"{running.url}/history/")
    assert all(part in paged["message"] for part in (alert["reason"], f"event {alert['id']},", alert["link"]))

    page.goto(running.signin_link("operator"))
    for name in ("Incidents", "Alerts"):
        page.get_by_role("link", name=name, exact=True).click()
    page.get_by_role("link", name="Send a test").click()
    page.get_by_role("button", name="Send the test").click()
    expect(page.locator("#outcome .pill")).to_have_text(["Done", "Failed", "Failed", "Done"])
    expect(page.locator("#outcome")).to_contain_text("The service answered HTTP 500.")

    broken.status = 200
    eventually(lambda: [got for got in broken.taken if got == paged], timeout=180)  # Each refusal doubled the wait.
    shown = running.send("GET", "alerts/channels/")
    assert [each["scheme"] for each in shown["results"]] == ["json", "json", "", "json"]
    assert SECRET not in f"{shown} {running.list('alerts')} {page.content()} {running.child.output()}"


def test_a_cap_pages_nobody_about_a_cluster_that_is_only_observed(rig, hub):
    hub.api.create(m.member("karmada", "only", ready=False))
    make_orphan(hub)
    set_policy(max_deletes_per_hour=0)
    worker = rig(hub)
    worker.poll_until(lambda: len(history(outcome="skipped")) == 2)
    evaluate_alerts()
    assert not Alert.objects.exists()
