import re

import pytest

from scheduling.models import Action, Cluster, Event, Member, Override, Policy
from tests.pages import seed
from tests.pages.reading import words
from tests.pages.site import addresses


@pytest.fixture
def member(db):
    return seed.fleet(clusters=2)


@pytest.fixture
def urls(member):
    return addresses(member) | {"protect": f"/clusters/{member.pk}/override/protect/"}


def error_beside(response, field):
    return re.search(rf'id="id_{field}_error">([^<]*)', response.text)[1]


def form_values(response):
    return dict(re.findall(r'<input type="(?:number|hidden)" name="([^"]+)" value="([^"]*)"', response.text))


BAD = [
    *((name, {"reason": "  "}, "reason", "Say why") for name in ("override", "end_override", "delete", "pause")),
    ("recalculate", {"reason": "x" * 501}, "reason", "at most 500"),
    ("override", {"minutes": "-5"}, "minutes", "valid choice"),
    ("protect", {"namespace": "Shop Front"}, "namespace", "lower-case"),
    ("change_link", {"chosen_cluster": "999999", "chosen_effect": "NoSchedule"}, "chosen_cluster", "valid choice"),
    ("change_policy", {"poll_seconds": "soon"}, "poll_seconds", "whole number"),
    ("fit", {"cpu": "two", "replicas": 1}, "cpu", "is not a quantity"),
    ("fit", {"memory": "1 5Gi", "replicas": 1}, "memory", "is not a quantity"),
    ("fit", {"replicas": 0}, "replicas", "greater than or equal to 1"),
    ("fit", {"text": "kind: Pod\nspec: [\n"}, "text", "ine 3"),
]


@pytest.mark.parametrize(("name", "values", "field", "message"), BAD)
def test_bad_input_shows_beside_its_field_and_changes_nothing(admin, urls, name, values, field, message):
    before = Event.objects.count()
    response = admin.post(urls[name], {"reason": "Testing", "minutes": 60} | values)
    assert message in error_beside(response, field)
    assert Event.objects.count() == before


def test_a_policy_past_its_limits_is_refused(admin):
    response = admin.post("/settings/policy/", form_values(admin.get("/settings/")) | {"min_ready_percent": 101})
    assert "less than or equal to 100" in error_beside(response, "min_ready_percent")
    assert Policy.current().min_ready_percent == 50


def test_saving_the_policy_keeps_what_another_admin_changed_meanwhile(admin):
    seen = form_values(admin.get("/settings/"))
    Policy(pk=1, max_deletes_per_hour=0, paused=True).save()
    admin.post("/settings/policy/", seen | {"poll_seconds": 5})
    policy = Policy.current()
    assert (policy.poll_seconds, policy.max_deletes_per_hour, policy.paused) == (5, 0, True)


@pytest.mark.parametrize(("name", "model"), [("override", Override), ("delete", Action)])
def test_a_double_click_acts_once(operator, urls, name, model):
    before = model.objects.count()
    first, second = (operator.post(urls[name], {"reason": "Testing", "minutes": 60}) for _ in range(2))
    assert first.url == second.url
    assert model.objects.count() == before + 1


def test_a_delete_is_for_the_uid_that_was_seen(operator, member, urls):
    member.findings.update(uid="its-successor")
    operator.post(urls["delete"], {"reason": "Testing"})
    assert Action.objects.get(actor="operator").uid == "pod-uid-0"
    response = operator.post(urls["delete"].partition("&uid")[0], {"reason": "Testing"})
    assert (response.status_code, "no valid uid" in response.text) == (400, True)


@pytest.mark.parametrize("name", ["override", "delete"])
def test_a_dialog_says_when_the_mode_forbids_and_how_to_change_it(operator, urls, name):
    assert "is observe. An admin can set it to manual or enforce" in words(operator.get(urls[name]))


def test_modes_change_for_many_and_an_unpicked_mode_stays(admin, member):
    Cluster.objects.filter(pk=member.pk).update(cleanup_mode="manual")
    link = re.search(r'href="([^"]+)" data-dialog>Change all 2', admin.get("/settings/modes/?hub=member-hub").text)[1]
    link = link.replace("&amp;", "&")
    assert re.findall(r'name="(\w+)" value="\w+" checked', admin.get(link).text) == ["taint_mode"]
    admin.post(link, {"taint_mode": "enforce"})
    assert list(Cluster.objects.values_list("name", "taint_mode", "cleanup_mode")) == [
        ("member-0", "enforce", "manual"),
        ("member-1", "enforce", "observe"),
        ("member-hub", "observe", "observe"),
    ]


def test_a_link_and_its_effect_change(admin, member, urls):
    other = Cluster.objects.get(name="member-1")
    admin.post(urls["change_link"], {"chosen_cluster": other.pk, "chosen_effect": "NoExecute"})
    changed = Member.objects.get(name="member-0")
    assert (changed.chosen_cluster, changed.effect) == (other, "NoExecute")


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/clusters/{pk}/?range=decade", 400),
        ("/clusters/{pk}/override/explode/", 404),
        (f"/clusters/{10**30}/", 404),
        ("/settings/modes/change/?id=x", 400),
        (f"/settings/modes/change/?id={10**30}", 400),
        (f"/nodes/?page={10**30}", 200),
    ],
)
def test_odd_addresses(admin, member, url, status):
    assert admin.get(url.format(pk=member.pk)).status_code == status
