"""Export, diff and apply, through the API, the pages and the command."""

import json
import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from playwright.sync_api import expect

from dashboard.accounts.models import User
from dashboard.services.fit import chosen_clusters, split_patterns
from scheduling.alerts import inputs
from scheduling.alerts.waiting import long_waits
from scheduling.groups import assign_groups
from scheduling.models import Cluster, Event, Override, PendingGroup, Policy
from tests.api import rows
from tests.pages import seed
from tests.pages.reading import row_ids, words
from tests.pages.site import LISTS, addresses
from tests.policy.files import ENFORCING, EXAMPLE, OBSERVING, PROD, apply, diff, modes, relabel
from tests.support.product import environment, schedwatch
from tests.support.rig import set_policy

pytestmark = pytest.mark.both_databases


@pytest.fixture
def fleet(db):
    hub = seed.cluster("hub")
    for name, env, region in (("prod-eu", "prod", "eu"), ("prod-us", "prod", "us"), ("dev-eu", "dev", "eu")):
        seed.member(hub, cluster := seed.cluster(name), labels={"env": env, "region": region})
        seed.fill(cluster, 1)
    assign_groups()


@pytest.fixture
def admin(db, client):
    client.force_login(User.objects.create_user("ana", role="admin"), "django.contrib.auth.backends.ModelBackend")
    return client


def test_a_diff_changes_nothing_and_an_apply_does_what_it_said_once(api, fleet):
    api.get("policy/")
    before = rows.everything()
    shown = api.send("POST", "policy/diff/", {"file": EXAMPLE})
    assert rows.everything() == before
    assert shown["begin_writing"] == ["prod-eu", "prod-us"]
    assert {"setting": "taint_after_seconds", "before": 180, "after": 60} in shown["clusters"][0]["changes"]

    assert api.send("POST", "policy/apply/", {"file": EXAMPLE, "digest": shown["digest"], "reason": "4f2a"}) == shown
    [cluster] = api.rows("clusters/", name="prod-eu")
    assert (cluster["group"], cluster["taint_mode"], cluster["policy"]["taint_after_seconds"]) == (
        "prod",
        "enforce",
        60,
    )
    assert Override.objects.filter(window="patching", cluster=cluster["id"]).exists()
    [event] = api.rows("history/", kind="policy")
    assert (event["actor"], event["reason"]) == ("admin", "4f2a")
    assert "+ - name: prod" in api.get(f"history/{event['id']}/")["diff"]

    applied = rows.everything()
    for text in (EXAMPLE, api.get("policy/export/")["file"]):
        assert api.send("POST", "policy/apply/", {"file": text})["changed"] is False
    assert rows.everything() == applied


def test_a_mistake_in_the_last_line_changes_nothing(api, fleet):
    api.get("policy/")
    before = rows.everything()
    refusal = api.send("POST", "policy/apply/", {"file": f"{EXAMPLE}  - {{channels: [pagr]}}"}, 400)
    assert refusal["errors"]["file"][0].startswith(f"Line {EXAMPLE.count(chr(10)) + 1}, routes[1].channels")
    assert rows.everything() == before


def test_a_failure_half_way_changes_nothing(fleet, monkeypatch):
    before = rows.everything()
    monkeypatch.setattr("dashboard.services.policy_file.applying.plan_windows", lambda now, released: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        apply(EXAMPLE)
    assert rows.everything() == before


def test_changes_that_are_no_longer_those_shown_are_refused(api, fleet):
    digest = diff(PROD).digest
    relabel("dev-eu", env="prod")
    assert api.refused("POST", "policy/apply/", {"file": PROD, "digest": digest}) == {"digest"}
    assert modes("prod-eu") == OBSERVING


def test_fleet_wide_settings_keep_their_values_and_thresholds_do_not(api):
    api.patch("policy/", {"poll_seconds": 5, "paused": True, "history_retention_days": 9, "min_ready_percent": 1})
    exported = api.get("policy/export/")["file"]
    assert ("min_ready_percent: 1\n" in exported, "paused" in exported) == (True, False)
    assert diff("{}").file == "  defaults:\n-   min_ready_percent: 1\n+   min_ready_percent: 50"
    apply("{}")
    kept = {"poll_seconds": 5, "paused": True, "history_retention_days": 9, "min_ready_percent": 50}
    assert kept.items() <= api.get("policy/").items()


def test_ending_a_pause_begins_writes_and_never_happens_at_start(fleet):
    apply(PROD)
    set_policy(paused=True)
    resuming = f"{PROD}\ndefaults: {{paused: false}}"
    assert not apply(resuming, keep_pause=True).changed
    assert apply(resuming).begin_writing == ["prod-eu", "prod-us"]
    assert (Policy.current().paused, Event.objects.filter(kind="resume").count()) == (False, 1)


def test_the_diff_tells_of_what_is_due_and_of_a_window_that_taints(fleet):
    Cluster.objects.filter(name="prod-eu").update(taint_due_since=timezone.now())
    assert "Its taint is due now." in diff(PROD).clusters[0].due_now
    apply(PROD)
    window = "\nwindows: [{name: w, cron: 0 2 * * *, minutes: 5, overrides: [%s]}]"
    assert diff(PROD + window % "silence").begin_writing == []
    assert diff(PROD + window % "taint").begin_writing == ["prod-eu", "prod-us"]


def test_the_deploy_gate_by_group_and_label(api, fleet):
    apply(EXAMPLE)
    assert api.names("clusters/", accepting_work=True, group="prod", label="region=eu") == ["prod-eu"]
    assert api.names("clusters/", label=["region in (eu,uk)", "env!=prod"]) == ["dev-eu"]
    assert api.names("clusters/", group=["prod", "dev"], label="region=eu") == ["prod-eu", "dev-eu"]
    for query in ({"group": "prd"}, {"group": "\0"}, {"label": "env:prod"}, {"label": ""}):
        assert api.refused("GET", "clusters/", **query) == set(query)


def test_every_list_takes_a_group_and_a_label(api, admin, fleet):
    apply(EXAMPLE)
    urls = addresses(Cluster.objects.get(name="prod-eu"))
    for name in LISTS:
        named = row_ids(admin.get(urls[name], {"cluster": "prod-eu"}))
        answer = admin.get(urls[name], {"group": "prod", "label": "region=eu"})
        assert (answer.status_code, row_ids(answer)) == (200, named), name
    Cluster.objects.filter(name="dev-eu").update(observed_at=None)
    nodes = api.get("nodes/", group="prod")
    assert ({each["cluster"] for each in nodes["results"]}, "stale_clusters" in nodes) == (
        {"prod-eu", "prod-us"},
        False,
    )


def test_fit_and_what_if_choose_by_group_and_label(api, fleet):
    apply(EXAMPLE)

    def chosen(text):
        return {each.name for each in Cluster.objects.filter(pk__in=chosen_clusters(split_patterns(text), "clusters"))}

    assert chosen("group:prod") == {"prod-eu", "prod-us"}
    assert chosen("hub, label:env=prod,region in (eu, uk)") == {"hub", "prod-eu"}
    asked = api.send("POST", "fit/", {"cpu": "1", "clusters": ["label:region=eu"]})
    assert {each["cluster"] for each in asked["results"]} == {"prod-eu", "dev-eu"}
    assert api.refused("POST", "what-if/", {"cluster": "prod-eu", "move_to": ["group:prd"]}) == {"move_to"}


def test_the_group_with_the_worst_cluster_heads_the_fleet(admin, fleet):
    apply(EXAMPLE)

    def headings():
        return re.findall(r'scope="rowgroup">(?:<a [^>]*>)?([\w ]+\w)', admin.get("/").text)

    assert headings() == ["prod", "dev", "In no group"]
    Cluster.objects.filter(name="dev-eu").update(judged_state="not_ready", taint_due_since=timezone.now())
    assert headings() == ["dev", "prod", "In no group"]
    assert "dev 0 of 1 cluster taking work" in words(admin.get("/"))


def test_a_clusters_page_says_where_each_value_comes_from(api, admin, fleet):
    apply(EXAMPLE.replace("windows:", "  - {name: hubs, policy: {max_tainted_percent: 10}}\nwindows:"))
    cluster = Cluster.objects.get(name="prod-eu")
    api.patch(f"clusters/{cluster.pk}/", {"cleanup_mode": "observe"})
    said = words(admin.get(f"/clusters/{cluster.pk}/"))
    for line in (
        "Taint mode enforce Group prod",
        "Cleanup mode observe Set for this cluster",
        "Taint after (seconds) 60 Group prod",
        "Untaint after (seconds) 120 Default",
        "Most members tainted (%) 10 Its hub, hub",
    ):
        assert line in said


def test_labels_and_confirming_through_the_api(api, fleet):
    apply(PROD)
    path = f"clusters/{Cluster.objects.get(name='dev-eu').pk}/"
    assert api.refused("PATCH", path, {"own_labels": {"env": "a b"}}) == {"own_labels"}
    moved = api.patch(path, {"own_labels": {"env": "prod"}})
    assert (moved["labels"], moved["group"]) == ({"env": "prod", "region": "eu"}, "prod")
    assert api.patch(path, moved) == moved
    assert (modes("dev-eu"), api.names("clusters/", unconfirmed=True)) == (OBSERVING, ["dev-eu"])
    api.send("POST", "clusters/modes/", {"clusters": ["dev-eu"], "taint_mode": "group", "cleanup_mode": "group"})
    assert (modes("dev-eu"), api.names("clusters/", unconfirmed=True)) == (ENFORCING, [])


def test_the_page_shows_the_changes_before_it_applies_them(admin, fleet):
    url = "/settings/groups/edit/"
    shown = admin.post(url, {"upload": SimpleUploadedFile("policy.yaml", PROD.encode("utf-16"))})
    assert ("Writes begin in 2 clusters" in words(shown), PROD in shown.text) == (True, True)
    form = {"apply": "true", "digest": re.search(r'name="digest" value="(\w+)"', shown.text)[1]}
    assert "no longer those that were shown" in words(admin.post(url, form | {"file": EXAMPLE}))
    assert modes("prod-eu") == OBSERVING
    assert admin.post(url, form | {"file": PROD}).url == "/settings/groups/"
    assert modes("prod-eu") == ENFORCING
    assert "These begin to write (2)" in words(admin.get(f"/history/{Event.objects.get(kind='policy').pk}/"))


def test_a_wait_is_too_long_by_its_clusters_own_threshold(fleet):
    apply("groups: [{name: dev, match: {names: [dev-*]}, policy: {waiting_after_seconds: 7200}}]")
    PendingGroup.objects.update(oldest=timezone.now() - timedelta(hours=1))
    assert {each.name for each in long_waits(inputs.fleet({}), timezone.now())} == {"prod-eu", "prod-us"}


@pytest.mark.real
def test_the_command_and_a_backup(tmp_path):
    env, file = environment(tmp_path / "data", CHANNEL_PAGER="json://127.0.0.1:9/"), tmp_path / "policy.yaml"
    file.write_text(EXAMPLE)
    shown = schedwatch("policy", "diff", file, "--json", "--exit-code", env=env)
    assert shown.returncode == 1, shown.stderr
    refused = schedwatch("policy", "apply", "-", input="groups: 1", env=env)
    assert (refused.returncode, "standard input: Line 1, groups: expected a list" in refused.stderr) == (2, True)
    applied = schedwatch("policy", "apply", file, "--digest", json.loads(shown.stdout)["digest"], env=env)
    assert applied.stdout.endswith("Applied.\n"), applied.stderr

    assert schedwatch("backup", tmp_path / "backup", env=env).returncode == 0
    restored = env | {"SCHEDWATCH_DATA_DIR": str(tmp_path / "restored")}
    assert schedwatch("restore", tmp_path / "backup", env=restored).returncode == 0
    file.write_text(schedwatch("policy", "export", env=restored).stdout)
    assert schedwatch("policy", "diff", file, "--exit-code", env=env).returncode == 0


@pytest.mark.real
def test_a_filter_by_label_survives_choosing_a_group(page, live_server, admin, fleet, settings):
    apply(EXAMPLE)
    session = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": session, "value": admin.cookies[session].value, "url": live_server.url}])
    page.goto(f"{live_server.url}/?label=region=eu")
    expect(page.locator("#count")).to_have_text("2 clusters")
    page.locator("#filter-group").select_option("prod")
    expect(page.locator("#count")).to_have_text("1 cluster")
